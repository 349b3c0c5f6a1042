"""Which machine a Node is. Its name is only a hint: a machine that is renamed leaves its old Node behind."""

from __future__ import annotations

from typing import NamedTuple

from ..power.identity import is_unique_uuid
from .client import Object
from .nodes import internal_address


class Identity(NamedTuple):
    machine_id: str = ""
    system_uuid: str = ""
    address: str = ""

    def difference(self, node: Identity) -> str:
        """The first ID that both know and that differs. Clones share a machine ID, so every known ID must agree."""
        differing = (
            f"its {what} is {ours}, the Node's {theirs}" for what, ours, theirs in self._ids(node) if ours != theirs
        )
        return next(differing, "")

    def is_same_machine(self, node: Identity) -> bool:
        if not self._ids(node) or self.difference(node):
            return False
        # Boards without a UUID of their own, started from copies of one disk, differ in nothing but their address. On
        # such boards, the kubelet reports the machine ID as the UUID.
        has_own_uuid = all(
            is_unique_uuid(one.system_uuid) and one.system_uuid != one.machine_id for one in (self, node)
        )
        return has_own_uuid or not (self.address and node.address) or self.address == node.address

    def lookup_keys(self) -> list[str]:
        """Two identities of one machine have at least one of these in common."""
        return [text.lower() for text in {self.machine_id, self.system_uuid} if text]

    def _ids(self, node: Identity) -> list[tuple[str, str, str]]:
        pairs = (("machine ID", self.machine_id, node.machine_id), ("system UUID", self.system_uuid, node.system_uuid))
        return [(what, ours.lower(), theirs.lower()) for what, ours, theirs in pairs if ours and theirs]


def identity_of(node: Object) -> Identity:
    info = node.get("status", {}).get("nodeInfo", {})
    return Identity(info.get("machineID", ""), info.get("systemUUID", ""), internal_address(node) or "")


def boot_id_of(node: Object) -> str:
    return str(node.get("status", {}).get("nodeInfo", {}).get("bootID", ""))
