"""The `power_*` variables, which the role and the modules `wake` and `shutdown` read."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils.cluster.client import Object
from ...module_utils.power.holds import HoldKind
from ...module_utils.power.node.work_rules import WorkRules
from .. import forms
from ..options import ComponentSettings, option


@dataclass(frozen=True, kw_only=True)
class IpmiSettings:
    host: str = option("The BMC's address.", form=forms.ADDRESS)
    port: int = option("Its UDP port.", default=623, form=forms.PORT)
    user: str = option("A user with at least operator rights.")
    password: str = option("Its password. It is stored in a Secret.", form=forms.password, secret=True)
    verify_identity: bool = option("Refuse a BMC that reports another system UUID than the host's.", default=True)


@dataclass(frozen=True, kw_only=True)
class RedfishSettings:
    url: str = option("The BMC's address with no path, such as C(https://bmc1.example.net).", form=forms.BMC_URL)
    user: str = option("A user who may reset the system.")
    password: str = option("Its password. It is stored in a Secret.", form=forms.password, secret=True)
    system: str = option(
        "The Redfish Id of the system. Needed only if the BMC has several systems and their UUIDs do not tell them "
        "apart.",
        default="",
    )
    ca_certificate: str = option(
        "PEM text of the authority that signed the BMC's certificate, or of a self-signed one.",
        default="",
        form=forms.certificates,
    )
    verify_certificate: bool = option("When false, any certificate is accepted, and so is plain HTTP.", default=True)
    verify_identity: bool = option("Refuse a BMC that reports another system UUID than the host's.", default=True)


@dataclass(frozen=True, kw_only=True)
class CommandSettings:
    power_on: list[str] = option(
        "Switches the host on. It is repeated until the host is up, so it must not toggle.", default=[], command=True
    )
    power_off: list[str] = option(
        "Shuts the host down cleanly. Without it, that is done over SSH.", default=[], command=True
    )
    force_off: list[str] = option(
        "Cuts the power. Only M(metalwake.k8s.shutdown) and repair run it, and only when asked to.",
        default=[],
        command=True,
    )
    status: list[str] = option("Prints C(on) or C(off).", default=[], command=True)
    environment: Object = option(
        "Environment variables for all four commands. They are stored in a Secret, so tokens belong here.",
        default={},
        form=forms.exact_environment,
        secret=True,
    )
    timeout: int = option("Seconds that each command may take.", default=60, form=forms.seconds(1, 3600))


@dataclass(frozen=True, kw_only=True)
class PowerSettings(ComponentSettings):
    """Prepare the machines that may sleep or be repaired to be switched off and on.

    On each host of the sleep group or the repair group, arms Wake-on-LAN and installs a key that can only power the
    host off and, in the repair group, reboot it. Removes both from every other host.

    All but O(power_enabled) may differ by host. Set them in the inventory, where the modules M(metalwake.k8s.wake) and
    M(metalwake.k8s.shutdown) find them too.
    """

    role = "power"

    enabled: bool = option(
        "When false, the power-off key, its guard program and the systemd unit that arms Wake-on-LAN are removed.",
        default=True,
    )
    control_plane_groups: list[str] = option(
        "Inventory groups whose hosts never sleep and are never repaired, whatever the labels on their Nodes.",
        default=["etcd", "kube_control_plane", "server"],
        per_host=True,
        form=forms.NAME,
    )
    ignore_holds: list[HoldKind] = option(
        "Holds to ignore on this host. A hold is a reason to keep a machine on, such as a login or a running job.",
        default=[],
        per_host=True,
    )
    ignore_users: list[str] = option(
        "Users whose programs never cause the holds C(job) and C(load). C(*) stands for any text.",
        default=[],
        per_host=True,
        form=forms.Matching(r"[^\s,]+( [^\s,]+)*", "one user's name, with no commas in it"),
    )
    ignore_commands: list[str] = option(
        "Programs and scripts that never cause the holds C(job) and C(load). This includes anything that they start.",
        "Write each name as the hold's reason shows it, such as C(htop) or C(monitor.py). C(*) stands for any text.",
        default=[],
        per_host=True,
        form=forms.Matching(r"[^/,]+", "one program's name as the hold's reason shows it, without its folder"),
    )
    load_cores: float = option(
        "The host stays on while programs outside pods use this many CPU cores.",
        default=WorkRules().load_cores,
        per_host=True,
        form=forms.Number("a number of cores", 0.01, 4096, whole=False),
    )
    load_seconds: int = option(
        "For how many seconds CPU use and users' services are watched before they count as busy.",
        default=WorkRules().load_seconds,
        per_host=True,
        # The autoscaler waits 20 seconds for the guard's answer.
        form=forms.seconds(1, 10),
    )
    keep_awake_limit: int = option(
        "The most seconds that a user can ask for with C(metalwake-keep-awake). With 0 that command is not installed.",
        default=WorkRules().keep_awake_limit,
        per_host=True,
        form=forms.seconds(0, 366 * 86400),
    )
    mac: object = option(
        "The MAC address to wake, in quotes, or a list of them. By default, those of all connected cards that wake on "
        "a magic packet.",
        "A card named here is trusted to wake the machine even if its driver does not say so.",
        default="",
        per_host=True,
    )
    broadcast: str = option(
        "Where magic packets go. By default, the broadcast address of each card's subnet.",
        default="",
        per_host=True,
        form=forms.ADDRESS,
    )
    port: int = option("The UDP port of magic packets.", default=9, per_host=True, form=forms.PORT)
    source: str = option(
        "The source address of magic packets, for a sender that has several addresses.",
        default="",
        per_host=True,
        form=forms.ADDRESS,
    )
    secure_on: object = option(
        "The SecureOn password that the card has been given, in quotes and written like a MAC address.",
        default="",
        per_host=True,
        secret=True,
    )
    ssh_host: str = option(
        "Where the autoscaler reaches the host's sshd. By default, the Node's internal address.",
        default="",
        per_host=True,
        form=forms.ADDRESS,
    )
    ssh_port: int = option(
        "The port of the host's sshd. By default C(ansible_port), else 22.",
        default=0,
        per_host=True,
        form=forms.Number("a port", 0, 65535),
    )
    ssh_user: str = option(
        "The account that gets the power-off key. By default, the one that Ansible first logged in as.",
        default="",
        per_host=True,
    )
    off_command: list[str] = option(
        "What the host runs, as root, to power itself off.",
        default=["systemctl", "poweroff"],
        per_host=True,
        command=True,
    )
    reboot_command: list[str] = option(
        "What a host of the repair group runs, as root, to reboot itself.",
        default=["systemctl", "reboot"],
        per_host=True,
        command=True,
    )
    ipmi: IpmiSettings | None = option(
        "Switch the host through its BMC, with IPMI over LAN.", default=None, per_host=True
    )
    redfish: RedfishSettings | None = option(
        "Switch the host through its BMC, with Redfish.", default=None, per_host=True
    )
    command: CommandSettings | None = option(
        "Switch the host with programs of your own, each an argument list that runs with no shell.",
        "The modules run them on the controller, and the autoscaler in its pod.",
        default=None,
        per_host=True,
    )
