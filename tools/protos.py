"""Generate the message classes of every .proto file. With --check, fail if the committed ones differ."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.host import CHECKOUT


def generate(proto: Path) -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--python_out={scratch}", f"--pyi_out={scratch}"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, proto.name], cwd=proto.parent, check=True
        )
        return {proto.with_name(made.name): made.read_bytes() for made in Path(scratch).iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for proto in sorted([*CHECKOUT.glob("services/**/*.proto"), *CHECKOUT.glob("lab/**/*.proto")]):
        for path, content in generate(proto).items():
            if path.exists() and path.read_bytes() == content:
                continue
            if check:
                sys.exit(f"{path.relative_to(CHECKOUT)} does not match {proto.name}. Run `make protos`.")
            path.write_bytes(content)


if __name__ == "__main__":
    main()
