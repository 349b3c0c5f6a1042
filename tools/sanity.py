"""Run the ansible-test sanity tests that need no network, and the docs lint, on the collection as it ships."""

from __future__ import annotations

import sys
import tarfile
import tempfile
from pathlib import Path

from lab import packages
from lab.host import CHECKOUT, LONG_COMMAND, run_to_end

# The others first download a pip bootstrap script.
_OFFLINE_TESTS = (
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception"),
    *("no-illegal-filenames", "no-smart-quotes", "pslint", "replace-urlopen", "shebang", "shellcheck", "symlinks"),
    *("use-argspec-type-path", "use-compat-six"),
)


def main() -> None:
    try:
        packages.require("shellcheck")
    except packages.Unavailable as error:
        print(f"Left out: shellcheck. {error}")
    with tempfile.TemporaryDirectory() as scratch:
        # ansible-test insists on this path.
        collection = Path(scratch, "ansible_collections/metalwake/k8s")
        build = ["ansible-galaxy", "collection", "build", "--output-path", scratch]
        run_to_end(build, LONG_COMMAND, cwd=CHECKOUT).check_returncode()
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extraction_filter = lambda member, path: member
            archive.extractall(collection)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        sanity = ["ansible-test", "sanity", "--python", python, *(f"--test={name}" for name in _OFFLINE_TESTS)]
        for command in (sanity, ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "."]):
            if status := run_to_end(command, LONG_COMMAND, cwd=collection).returncode:
                sys.exit(status)


if __name__ == "__main__":
    main()
