"""The XID classes, which the health daemon and NVIDIA's device plugin must both follow."""

from __future__ import annotations

from collections.abc import Mapping

from ....module_utils.cluster.client import Object
from ....module_utils.gpu_health.xids import XidClass, harmless_codes, parse_overrides

# Whatever else the plugin is told, it ignores these unless they are switched on by number.
_IGNORED_BY_PLUGIN = (13, 31, 43, 45, 68, 109)


def read_xid_classes(variable: Object) -> dict[int, XidClass]:
    return parse_overrides(f"{code}={name}" for code, name in variable.items())


def plugin_environment(overrides: Mapping[int, XidClass]) -> dict[str, str]:
    """The plugin withdraws a GPU, until it restarts, after every XID that it was not told to ignore."""
    harmless = harmless_codes(overrides)
    return {
        # To the plugin, 0 means all of them.
        "DP_DISABLE_HEALTHCHECKS": ",".join(str(code) for code in harmless if code > 0),
        "DP_ENABLE_HEALTHCHECKS": ",".join(str(code) for code in _IGNORED_BY_PLUGIN if code not in harmless),
    }
