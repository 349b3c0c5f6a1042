"""A stand-in for Intel's GPU plugin, which finds its cards in the same sysfs files."""

from __future__ import annotations

import argparse
import re
from collections import defaultdict
from pathlib import Path

from lab.stand_ins.device_plugin.server import Resource, serve


def drm_cards(vendor: str) -> dict[Path, list[str]]:
    """Each card of a PCI vendor, with its device files."""
    cards = (card for card in Path("/sys/class/drm").glob("card*") if re.fullmatch(r"card\d+", card.name))
    return {
        card: [f"/dev/dri/{node.name}" for node in (card / "device/drm").iterdir()]
        for card in cards
        if (card / "device/vendor").read_text().strip() == vendor
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("-shared-dev-num", type=int, default=1)
    parser.add_argument("-allocation-policy", choices=["none", "balanced", "packed"])
    parser.add_argument("-enable-monitoring", action="store_true")
    parser.add_argument("-v")
    options = parser.parse_args()
    offers: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for card, files in drm_cards("0x8086").items():
        driver = (card / "device/driver").readlink().name
        offers[driver].update({f"{card.name}-{share}": files for share in range(options.shared_dev_num)})
        if options.enable_monitoring:
            offers[f"{driver}_monitoring"].setdefault("all", []).extend(files)
    serve([Resource(f"gpu.intel.com/{name}", devices) for name, devices in offers.items()])


if __name__ == "__main__":
    main()
