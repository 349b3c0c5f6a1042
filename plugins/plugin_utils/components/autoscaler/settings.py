"""The `autoscaler_*` variables."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ....module_utils.cluster.client import Object
from ....module_utils.week import check_window, minutes_in, weekdays_in, zone_named
from ... import forms
from ...options import ComponentSettings, option

_UP_TO_A_YEAR = forms.seconds(1, 365 * 86400)


def _test_pod(pod: Object) -> Object:
    """The API server checks the rest."""
    if not pod:
        return pod
    spec, metadata = pod.get("spec"), pod.get("metadata") or {}
    is_pod = (pod.get("apiVersion", "v1"), pod.get("kind", "Pod")) == ("v1", "Pod")
    if not (is_pod and isinstance(spec, dict) and isinstance(metadata, dict) and spec.get("containers")):
        raise forms.Unfit("It takes one Pod's manifest, as in {spec: {containers: [{name: test, image: IMAGE}]}}.")
    namespace = metadata.get("namespace") or ""
    if not isinstance(namespace, str) or (namespace and not re.fullmatch(forms.NAMESPACE.pattern, namespace)):
        raise forms.Unfit(f"Its metadata.namespace takes {forms.NAMESPACE.what}.")
    if spec.get("nodeName"):
        raise forms.Unfit("Remove its spec.nodeName: the test pod always runs on the machine that was repaired.")
    if spec.get("restartPolicy") == "Always":
        raise forms.Unfit("Remove its spec.restartPolicy: the test passes when the pod has ended with success.")
    return pod


def _readable_by(read: Callable[[Any], object]) -> forms.Form:
    def form(value: object) -> object:
        try:
            read(value)
        except ValueError as error:
            raise forms.Unfit(f"{error}{'' if str(error).endswith('?') else '.'}") from None
        return value

    return form


def _check_windows(windows: list[Object]) -> None:
    for number, window in enumerate(windows, 1):
        sizes = {key: size for key in ("min_size", "max_size", "spare") if (size := window.get(key)) is not None}
        try:
            if None in (window.get("start", ""), window.get("end", "")):
                raise ValueError("Its start or end is empty. Write a time, or leave the key out")
            check_window(window.get("start", "00:00"), sizes)
        except ValueError as error:
            raise ValueError(f"Entry {number}: {error}") from None


@dataclass(frozen=True, kw_only=True)
class WindowSettings:
    days: list[str] | None = option(
        "The days on which the window opens, as in C(mon-fri) or C([sat, sun]). By default every day.",
        default=None,
        form=_readable_by(weekdays_in),
    )
    start: str = option("When the window opens, by the 24-hour clock.", default="00:00", form=_readable_by(minutes_in))
    end: str = option(
        "When the window closes. If this time is not after C(start), the window closes on the next day.",
        default="24:00",
        form=_readable_by(minutes_in),
    )
    min_size: int | None = option("Replaces the group's minimum.", default=None, form=forms.COUNT)
    max_size: int | None = option(
        "Replaces the group's maximum. With 0, the autoscaler wakes none of its machines, but people still can. "
        "Running work is not stopped.",
        default=None,
        form=forms.COUNT,
    )
    spare: int | None = option("Replaces the group's number of spares.", default=None, form=forms.COUNT)


@dataclass(frozen=True, kw_only=True)
class ScheduleSettings:
    time_zone: str = option("The zone of the windows' times, such as C(Europe/Berlin).", form=_readable_by(zone_named))
    windows: list[WindowSettings] = option(
        "Where windows overlap and set the same size, the later in the list wins.", form=_readable_by(_check_windows)
    )


@dataclass(frozen=True, kw_only=True)
class GroupSettings:
    """One entry of `autoscaler_groups`."""

    name: str = option("An automatic group's name, as the run prints it, or a new one.")
    hosts: list[str] | None = option(
        "The inventory hosts to put in the group. They should have the same size, devices, labels and taints.",
        default=None,
        form=forms.NAME,
    )
    min_size: int | None = option(
        "How many of its machines always stay on. By default none.", default=None, form=forms.COUNT
    )
    max_size: int | None = option("How many may be on at once. By default all.", default=None, form=forms.COUNT)
    spare: int | None = option(
        "How many idle machines stay on beyond those in use, within its maximum. By default none.",
        default=None,
        form=forms.COUNT,
    )
    schedule: ScheduleSettings | None = option("Other sizes for some hours of the week.", default=None)
    priority: int | None = option(
        "When several groups fit a pod, the one with the highest priority wakes first. By default 20, or 10 for a "
        "group with GPUs.",
        default=None,
        form=forms.Number(least=-math.inf),
    )
    unneeded_time: int | None = option(
        "Replaces O(autoscaler_unneeded_time) for this group.", default=None, form=forms.seconds(1)
    )


@dataclass(frozen=True, kw_only=True)
class AutoscalerSettings(ComponentSettings):
    """Let idle machines sleep until a pod needs them, and repair those that fail.

    Runs Cluster Autoscaler with Metalwake as its cloud provider, for the hosts that the power role enrolled. Where
    no host sleeps, or another Cluster Autoscaler runs, the service runs alone for the hosts of the repair group.
    """

    role = "autoscaler"

    enabled: bool = option(
        "Whether to run the autoscaler. Switching it off removes it, but only when no machine is asleep.", default=True
    )
    image: str = option(
        "A Cluster Autoscaler image to run instead of the one pinned for the cluster's version.",
        default="",
        form=forms.IMAGE,
    )
    dry_run: bool = option(
        "Only say, in Events and the log, what would be woken and powered off. No pod is evicted.", default=False
    )
    groups: list[GroupSettings] = option(
        "Overrides for the node groups. Without any, machines that are alike are grouped automatically.", default=[]
    )
    idle_watts: float = option(
        "Set on a host. The watts that it draws when on and idle, used to estimate the energy saved.",
        default=0,
        per_host=True,
        form=forms.Number("a number of watts", whole=False),
    )
    scan_interval: int = option(
        "Seconds between Cluster Autoscaler's scans of the cluster. A new pending pod starts a scan at once.",
        default=10,
        form=forms.seconds(1),
    )
    wake_delay: int = option(
        "Seconds for which a pod must be pending before Cluster Autoscaler wakes a machine for it.",
        "Raise it if pods often wait a moment for the GPU of a pod that is ending.",
        default=0,
        form=forms.SECONDS,
    )
    unneeded_time: int = option(
        "Seconds that a machine must be unneeded before it is drained and powered off.",
        default=1200,
        form=forms.seconds(1),
    )
    delay_after_add: int = option(
        "Seconds after a wake, or after the autoscaler's pod starts, during which no machine is powered off.",
        default=600,
        form=forms.SECONDS,
    )
    provision_time: int = option(
        "Seconds after which Cluster Autoscaler gives up on a wake. Leave room for a second machine's boot.",
        default=1500,
        form=forms.seconds(1),
    )
    utilization_threshold: float = option(
        "When pods request less than this share of a machine's CPU and memory, or of its GPUs, they may be moved to "
        "other machines.",
        default=0.5,
        form=forms.FRACTION,
    )
    extra_args: list[str] = option(
        "More flags for Cluster Autoscaler. They override the flags that Metalwake sets.", default=[], form=forms.flags
    )
    boot_timeout: int = option(
        "Seconds from the first wake to a Ready Node, after which the machine is quarantined, which means not woken "
        "for a while.",
        default=600,
        form=forms.STEP_SECONDS,
    )
    device_timeout: int = option(
        "Seconds to wait for a Ready Node's GPUs and other devices to appear. After that, the Node takes pods without "
        "them.",
        default=120,
        form=forms.STEP_SECONDS,
    )
    drain_timeout: int = option(
        "Seconds to wait for a drained machine's last pods and volumes to go. If any are left after that, the machine "
        "stays on.",
        default=120,
        form=forms.STEP_SECONDS,
    )
    power_off_timeout: int = option(
        "Seconds to wait for a machine to power off. If it is still on after that, this is reported and it is used "
        "again.",
        default=300,
        form=forms.STEP_SECONDS,
    )
    hold_recheck: int = option(
        "Seconds between checks of what keeps a machine awake.", default=60, form=forms.STEP_SECONDS
    )
    refusal_pause: int = option(
        "Seconds before a machine is drained again, after a drain that left it on. The wait doubles each time.",
        default=600,
        form=forms.STEP_SECONDS,
    )
    quarantine_time: int = option(
        "Seconds for which a machine that did not boot is not woken. The wait doubles with each failed boot.",
        default=1800,
        form=forms.STEP_SECONDS,
    )
    stagger: float = option(
        "Seconds between waking one machine and the next, to limit the inrush current.",
        default=0,
        form=forms.seconds(0, 3600, whole=False),
    )
    wake_for_rollouts: bool = option(
        "Whether to wake the machines that hold up the rollout of a DaemonSet.", default=True
    )
    rollout_time: int = option(
        "For how many seconds after a DaemonSet changes its rollout may wake machines and keep them on.",
        default=1800,
        form=forms.STEP_SECONDS,
    )
    certificate_life: int = option(
        "How many seconds a kubelet's client certificate is assumed to be valid, until a renewal shows its real "
        "lifetime. By default a year.",
        "A sleeping machine is woken in time to renew its certificate. Set 0 to turn this off.",
        default=365 * 86400,
        form=forms.seconds(0, 100 * 365 * 86400),
    )
    repair_dry_run: bool = option("Only say, in Events and the log, what would be repaired.", default=False)
    repair_at_once: int = option(
        "How many machines of the whole fleet may be in repair, or starting for a rollout, at a time.",
        default=1,
        form=forms.Number(least=1),
    )
    repair_attempts: int = option(
        "How many reboots and power cycles a machine gets within O(autoscaler_repair_window). After that, it is left "
        "for a person to fix.",
        default=2,
        form=forms.Number(least=1, most=10),
    )
    repair_window: int = option(
        "Seconds for which a repair attempt counts against O(autoscaler_repair_attempts). By default three days.",
        default=3 * 86400,
        form=_UP_TO_A_YEAR,
    )
    repair_max_failing: float = option(
        "No repair starts while more than this share of the machines that are on have failed. A single failed machine "
        "can always be repaired.",
        default=0.4,
        form=forms.FRACTION,
    )
    repair_unreachable_time: int = option(
        "Seconds for which a Node must not be Ready before its machine is repaired.",
        default=600,
        form=forms.STEP_SECONDS,
    )
    repair_verify_timeout: int = option(
        "Seconds for a restarted machine to become healthy once it is Ready, and the same time again for the test pod "
        "to finish.",
        default=600,
        form=forms.STEP_SECONDS,
    )
    repair_settle_time: int = option(
        "Seconds for which a restarted machine must stay healthy before it takes pods.",
        default=120,
        form=forms.STEP_SECONDS,
    )
    repair_probation_time: int = option(
        "If a fault returns within this many seconds after a repair, the repair goes on with its next step instead of "
        "starting over.",
        default=3600,
        form=_UP_TO_A_YEAR,
    )
    repair_test_pod: Object = option(
        "The manifest of a Pod that must succeed on a restarted machine before the machine takes other pods.",
        "The service may then create and delete pods in that Pod's namespace, by default C(metalwake_namespace).",
        "C(metalwake_namespace) admits privileged pods, so it is safer to name a namespace that does not.",
        default={},
        form=_test_pod,
    )
    repair_cut_power: bool = option(
        "Set on a host. Whether a repair may cut its power when it hangs. It needs a BMC, or a C(force_off) command.",
        default=False,
        per_host=True,
    )
    repair_out_of_service_taint: bool = option(
        "Set on a host. Whether a repair may set C(node.kubernetes.io/out-of-service) while it is off, which "
        "force-deletes its pods and detaches their volumes. It needs a BMC, or a C(status) command.",
        default=False,
        per_host=True,
    )
    node_selector: Object = option(
        "Labels of the nodes that may run the pod. By default, the always-on nodes on the subnet of the machines that "
        "may sleep. The pod never runs on a machine that may sleep or be repaired.",
        default={},
        form=forms.labels,
    )
    metrics_port: int = option("The host port of the service's metrics.", default=8087, form=forms.PORT)
    health_port: int = option(
        "The port, on the host's loopback, of Cluster Autoscaler's health check and metrics.",
        default=8085,
        form=forms.PORT,
    )
    resources: Object = option(
        "Cluster Autoscaler's requests and limits.",
        default={"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "1Gi"}},
        form=forms.resources,
    )
    provider_resources: Object = option(
        "Requests and limits of the autoscaler service, which switches the machines.",
        default={"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}},
        form=forms.resources,
    )
