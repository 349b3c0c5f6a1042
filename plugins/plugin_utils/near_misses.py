"""Variable names that look like typos of ours.

Ansible would ignore such a variable without a word, and the default would be used.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping

from ..module_utils.errors import MetalwakeError

_LIKENESS = 0.9
# One letter turns a shorter word into another real one: tower_port, cpu_exporter_port, intel_npu_plugin_image.
_LONG_WORD = 6


def squashed(name: str) -> str:
    """The same for dry_run, DRY-RUN and dryRun."""
    return re.sub(r"[-_.]", "", name).lower()


def names_used_by(variables: Mapping[str, object], ours: Collection[str]) -> set[str]:
    """The words in the templates of our variables. A variable that ours use is not a typo, whatever its name."""
    return {word for name in ours if name in variables for word in _template_words(variables[name])}


def _template_words(value: object) -> list[str]:
    if isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        return [word for item in items for word in _template_words(item)]
    return re.findall(r"\w+", value) if isinstance(value, str) and re.search("{[{%]", value) else []


def refuse_near_misses(names: Iterable[str], known: Collection[str], prefixes: Collection[str]) -> list[str]:
    """Refuse what can only be a typo, and return warnings for what may also be another project's variable."""
    by_letters = {squashed(name): name for name in known}
    typos, warnings = [], []
    for name in sorted(name for name in names if name not in known and not name.startswith(("_", "ansible_"))):
        letters = squashed(name)
        same = by_letters.get(letters) or by_letters.get(letters.removeprefix("metalwake"))
        # A whole word more, as in dns_autoscaler_enabled, makes it another project's variable.
        alike = [one for one in by_letters if one[0] == letters[:1] and abs(len(one) - len(letters)) <= 2]
        close = [by_letters[one] for one in difflib.get_close_matches(letters, alike, n=1, cutoff=_LIKENESS)]
        if same or (close and _has_prefix_of(name, close[0], prefixes)):
            typos.append(f"{name} (did you mean {same or close[0]}?)")
        elif close or name.lower().startswith(tuple(prefixes)):
            cure = f"Did you mean {close[0]}?" if close else "See docs/variables.md."
            warnings.append(f"Metalwake has no variable {name}, so it has no effect here. {cure}")
    if typos:
        raise MetalwakeError(f"Unknown variable: {', '.join(typos)}. Rename or remove it.")
    return warnings


def _has_prefix_of(name: str, ours: str, prefixes: Collection[str]) -> bool:
    """Whether the name starts as `ours` does, except perhaps for a typo in a long word."""
    prefix = next((one for one in prefixes if ours.startswith(one)), "")
    pairs = zip(prefix.split("_")[:-1], name.lower().split("_"), strict=False)
    has_slip = all(word == typed or (len(word) >= _LONG_WORD and word[0] == typed[:1]) for word, typed in pairs)
    return squashed(name).startswith(squashed(prefix)) or has_slip
