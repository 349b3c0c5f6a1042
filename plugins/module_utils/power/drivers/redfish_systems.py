"""Which of a BMC's systems is the machine. The others are GPU baseboards, DPUs, or other machines in its chassis."""

from __future__ import annotations

from typing import NamedTuple

from ..errors import PowerError, Refused
from ..identity import uuids_match
from .redfish_client import Document, RedfishClient, object_at, objects_in

_SYSTEMS = "/redfish/v1/Systems"
_MOST_PAGES = 100


class System(NamedTuple):
    link: str
    document: Document
    has_siblings: bool = False

    @property
    def uuid(self) -> str:
        return str(self.document.get("UUID") or "")

    @property
    def state(self) -> str:
        return str(self.document.get("PowerState")).strip().lower()

    @property
    def reset_action(self) -> Document:
        return object_at(self.document, "Actions", "#ComputerSystem.Reset")


def id_in(link: str) -> str:
    return link.rstrip("/").rpartition("/")[2]


def named_system(client: RedfishClient, system_id: str) -> System:
    link = f"{_SYSTEMS}/{system_id}"
    return System(link, client.get(link))


def find_system(client: RedfishClient, system_uuid: str) -> System:
    """If there are several systems, only one with the machine's UUID counts.

    One with no UUID may be another machine's GPU baseboard.
    """
    links = _member_links(client)
    if not links:
        raise Refused(f"the BMC at {client.url} lists no system. If it has just started, try again in a few minutes")
    if len(links) == 1:
        return System(links[0], client.get(links[0]))
    systems, failures = [], []
    for link in links:
        try:
            systems.append(System(link, client.get(link), has_siblings=True))
        except PowerError as error:
            failures.append(error)
    ours = [system for system in systems if uuids_match(system.uuid, system_uuid)]
    if len(ours) > 1:
        ours = [system for system in ours if system.reset_action]
    if len(ours) == 1:
        return ours[0]
    if failures:
        raise failures[0]
    listed = ", ".join(f"{id_in(system.link)} ({system.uuid or 'no UUID'})" for system in systems)
    raise Refused(
        f"cannot tell which system of {client.url} is this machine ({system_uuid or 'no UUID'}). It has {listed}. "
        "Check the BMC's address, or give the right Id as `system`"
    )


def _member_links(client: RedfishClient) -> list[str]:
    links: list[str] = []
    pages = [_SYSTEMS]
    while len(pages) <= _MOST_PAGES:
        page = client.get(pages[-1])
        links += [str(member["@odata.id"]) for member in objects_in(page, "Members") if member.get("@odata.id")]
        following = page.get("Members@odata.nextLink") or page.get("@odata.nextLink")
        if not following or following in pages:
            return list({link.rstrip("/"): link for link in links}.values())
        pages.append(str(following))
    raise Refused(
        f"the BMC at {client.url} sends a list of systems that never ends: give this machine's Id as `system`"
    )
