"""Write docs/variables.md from the roles' argument specs. With --check, fail if the committed page differs."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import ROLES, is_per_host
from lab.host import CHECKOUT

PAGE = CHECKOUT / "docs/variables.md"
_HEAD = """\
# Variables

`make docs` writes this page from the roles' argument specs. Set variables for the group `all`, or with `-e`.
Those marked *per host* may differ between hosts. Each role's name is also its tag in `site.yml`.
"""


def _text(description: str | list[str]) -> str:
    joined = description if isinstance(description, str) else " ".join(description)
    return re.sub(r"\b[CVEMO]\(([^)]*)\)", r"`\1`", joined).replace("|", r"\|")


def _rows(options: Mapping[str, Any], parent: str = "") -> Iterator[str]:
    for name, option in options.items():
        default = "required" if option.get("required") else ""
        if "default" in option:
            default = f"`{json.dumps(option['default'])}`"
        choices = f" One of `{'`, `'.join(map(str, option['choices']))}`." if "choices" in option else ""
        scope = " *Per host.*" if is_per_host(parent + name) else ""
        yield f"| `{parent}{name}` | {option['type']} | {default} | {_text(option['description'])}{choices}{scope} |"
        yield from _rows(option.get("options", {}), f"{parent}{name}.")


def render() -> str:
    lines = [_HEAD]
    for role in ROLES:
        specs = yaml.safe_load((CHECKOUT / "roles" / role / "meta/argument_specs.yml").read_bytes())
        spec = specs["argument_specs"]["main"]
        lines += [f"## {role}", "", _text(spec["description"]), ""]
        lines += ["| Variable | Type | Default | Meaning |", "|---|---|---|---|", *_rows(spec["options"]), ""]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(render())
    elif PAGE.read_text() != render():
        sys.exit(f"{PAGE.relative_to(CHECKOUT)} does not match the argument specs. Run `make docs`.")


if __name__ == "__main__":
    main()
