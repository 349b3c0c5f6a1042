"""Inventory files that Ansible read only in part. It warns, keeps the hosts above the mistake, and drops the rest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ansible.inventory.manager import InventoryManager
from ansible.utils.path import unfrackpath

from ..module_utils.errors import MetalwakeError


def refuse_half_read(inventory: InventoryManager, sources: Sequence[str]) -> None:
    """The part that was dropped may hold a dry-run setting, or the group that keeps a machine on."""
    files = {str(host.vars.get("inventory_file")) for host in inventory.hosts.values()}
    for file in sorted(files - set(inventory._inventory.processed_sources)):
        # An inventory that was exported from another may carry that one's inventory_file.
        if any(Path(file).is_relative_to(unfrackpath(source, follow=False)) for source in sources):
            raise MetalwakeError(
                f"Ansible could read only a part of the inventory {file}, so groups or variables may be missing. "
                "Correct the mistake that its warnings above name."
            )
