# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs `wake` on the controller."""

from __future__ import annotations

from ..plugin_utils.power.wake import Wake


class ActionModule(Wake):
    pass
