# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `removal_check` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.components.metalwake import confirm_cluster
from ..plugin_utils.components.registry import COMPONENTS
from ..plugin_utils.options import ComponentSettings
from ..plugin_utils.power.stranding import leaving_nodes, refuse_stranding
from ..plugin_utils.site_action import SiteAction


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {"leave_unreached": {"type": "bool", "default": False}}

    def execute(self) -> dict[str, Any]:
        site = self.site()
        confirm_cluster(site)
        switched = (one.settings for one in COMPONENTS.values() if issubclass(one.settings, ComponentSettings))
        if forced_on := [f"{settings.role}_enabled" for settings in switched if self.settings(settings).enabled]:
            raise MetalwakeError(
                f"Extra variables keep components on: {', '.join(forced_on)}. Run again without those variables."
            )
        # Checked before we advise waking the hosts that were not reached. The autoscaler role deals with sleeping
        # machines.
        refuse_stranding(site, leaving_nodes(site.nodes, keep={node["metadata"]["name"] for node in site.nodes}))
        unreached = [machine.host or machine.name for machine in site.machines if not machine.reached]
        if unreached and not (self.arguments["leave_unreached"] or self.check_mode):
            raise MetalwakeError(
                f"These hosts were not reached, so Metalwake's files would remain on them: {', '.join(unreached)}. "
                "Nothing was removed. Wake them and run without --limit, or accept that with -e "
                "uninstall_leave_unreached=true."
            )
        return {}
