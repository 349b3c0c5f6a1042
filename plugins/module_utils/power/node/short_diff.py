"""The diffs of a host's files in short. The guard's source alone would take thousands of lines for each host."""

from __future__ import annotations

# The key and the rule for sudo are this short, and they are what a reader must see.
_QUOTED_LINES = 2
# The programs are longer than this, and the settings are not.
_COMPARED_LINES = 60


def short_diff(diffs: list[dict[str, str]]) -> list[dict[str, str]]:
    lines, updates = [], []
    for diff in diffs:
        name = diff["after_header"]
        content = [line for line in diff["after"].splitlines() if not line.startswith(("mode ", "#"))]
        if not diff["after"]:
            lines.append(f"- {name}")
        elif not diff["before"]:
            lines.append(f"+ {name}")
            lines += [f"    {line}" for line in content if len(content) <= _QUOTED_LINES]
        elif len(content) > _COMPARED_LINES:
            lines.append(f"~ {name}")
        else:
            updates.append(diff)
    return [{"prepared": "\n".join(lines) + "\n"}, *updates] if lines else updates
