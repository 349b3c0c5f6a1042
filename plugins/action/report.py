# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `report` module, which runs on the controller."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, ClassVar

from ..module_utils.errors import MetalwakeError
from ..module_utils.history.timeline import read_history
from ..plugin_utils.fleet.view import view_fleet
from ..plugin_utils.forms import FILE_PATH
from ..plugin_utils.report.page import Tariff, render
from ..plugin_utils.report.price import PRICE
from ..plugin_utils.site_action import SiteAction


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "path": {"type": "path", "default": "metalwake-report.html", "context": {"form": FILE_PATH}},
        "price": {"type": "float", "context": {"form": PRICE}},
        "currency": {"type": "str", "default": ""},
    }

    def execute(self) -> dict[str, Any]:
        path, site, now = Path(self.arguments["path"]).absolute(), self.site(), time.time()
        tariff = Tariff(self.arguments["price"], self.arguments["currency"])
        page = render(view_fleet(site, now), read_history(site.cluster, site.namespace, now), tariff)
        try:
            if not self.check_mode:
                path.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise MetalwakeError(
                f"Cannot write the report to {path}: {error.strerror}. Name a file in a folder that you may write to."
            ) from error
        return {"changed": True, "path": str(path)}
