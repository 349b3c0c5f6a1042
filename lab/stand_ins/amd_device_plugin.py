"""A stand-in for AMD's device plugin. Like the real one, it offers nothing without /sys/class/kfd."""

from __future__ import annotations

import argparse
from pathlib import Path

from lab.stand_ins.device_plugin.server import Resource, serve
from lab.stand_ins.intel_gpu_plugin import drm_cards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for flag in ("-pulse", "-resource_naming_strategy", "-logtostderr", "-stderrthreshold", "-v"):
        parser.add_argument(flag)
    parser.parse_args()
    cards = {(card / "device").resolve().name: ["/dev/kfd", *files] for card, files in drm_cards("0x1002").items()}
    serve([Resource("amd.com/gpu", cards)] if Path("/sys/class/kfd").exists() else [])


if __name__ == "__main__":
    main()
