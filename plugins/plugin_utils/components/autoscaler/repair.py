"""The part of the service's config and rights that repair adds."""

from __future__ import annotations

from collections.abc import Mapping

from ....module_utils.cluster.client import NAMESPACE, POD, ApiError, Object
from ....module_utils.errors import MetalwakeError
from ....module_utils.history import config_maps as history
from ....module_utils.names import AUTOSCALER_APP
from ....module_utils.power.config import PowerConfig
from ...listing import some
from ...manifests import binding, manifest, rule
from ...power.settings import describe_power, machine_settings, runs_control_plane, to_be_repaired, wake_macs
from ...site import Site, SiteMachine
from ..gpu_health.access import history_access
from ..gpu_health.expectations import optional_devices
from .groups import Devices
from .settings import AutoscalerSettings

_TEST_POD_ROLE = f"{AUTOSCALER_APP}-test-pod"
_NEEDS = {
    "autoscaler_repair_cut_power": "nothing can cut its power and switch it on again. Give it power_ipmi, "
    "power_redfish, or a power_command with force_off and power_on",
    "autoscaler_repair_out_of_service_taint": "nothing can tell that it is off. Give it power_ipmi, power_redfish, "
    "or a power_command with status",
}


def refuse_unworkable(site: Site, settings: AutoscalerSettings) -> None:
    """Refuse repair settings that cannot work.

    This uses only the inventory, so that it can come before the first write.
    """
    machines = [one for one in site.machines if to_be_repaired(one) and not runs_control_plane(one)]
    for machine in machines:
        own = machine_settings(machine)
        power, _secrets = describe_power(machine.name, own, machine.hardware, wake_macs(own, machine.hardware))
        for variable in _unworkable(machine.settings(settings), power):
            raise MetalwakeError(
                f"{variable} is set for {machine.host}, but {_NEEDS[variable]}. Or unset the variable for that host."
            )
    if machines and settings.repair_test_pod:
        _check_test_pod(site, _test_pod(site, settings))


def consent(
    machine: SiteMachine, settings: AutoscalerSettings, power: PowerConfig, devices: Devices, warnings: list[str]
) -> Object:
    """What a repair may do to this machine. An opt-in has no effect while the host's BMC or card fails its check."""
    own = machine.settings(settings)
    lapsed = _unworkable(own, power)
    warnings += [f"{name} has no effect on {machine.host} while it cannot be power-cycled." for name in lapsed]
    optional = optional_devices(machine, devices)
    return {
        "cutPower": own.repair_cut_power and "autoscaler_repair_cut_power" not in lapsed,
        "outOfServiceTaint": own.repair_out_of_service_taint and power.tells_power_state,
        **({"optionalDevices": optional} if optional else {}),
    }


def limits(site: Site, settings: AutoscalerSettings) -> Object:
    return {
        "dryRun": settings.repair_dry_run,
        "atOnce": settings.repair_at_once,
        "attempts": settings.repair_attempts,
        "window": settings.repair_window,
        "maxFailing": settings.repair_max_failing,
        "unreachable": settings.repair_unreachable_time,
        "verify": settings.repair_verify_timeout,
        "settle": settings.repair_settle_time,
        "probation": settings.repair_probation_time,
        **({"testPod": _test_pod(site, settings)} if settings.repair_test_pod else {}),
    }


def repair_access(site: Site, settings: AutoscalerSettings) -> list[Object]:
    """The rights that repair needs beyond those for a drain, which the service has anyway."""
    objects = history_access(site, AUTOSCALER_APP, history.NAMES)
    if not settings.repair_test_pod:
        return objects
    role = manifest(
        "rbac.authorization.k8s.io/v1", "Role", _TEST_POD_ROLE, rules=[rule("", "pods", "get create delete")]
    )
    for obj in (role, binding(site, _TEST_POD_ROLE, "Role", _TEST_POD_ROLE, AUTOSCALER_APP)):
        obj["metadata"]["namespace"] = _test_pod(site, settings)["metadata"]["namespace"]
        objects.append(obj)
    return objects


def describe_repairs(power: Mapping[str, PowerConfig]) -> str:
    def ways(config: PowerConfig) -> str:
        return ", ".join(["reboot"] * config.can_reboot + ["power cycle"] * config.can_power_cycle)

    return f"May be repaired: {some([f'{name} ({ways(config)})' for name, config in power.items()])}"


def _unworkable(own: AutoscalerSettings, power: PowerConfig) -> list[str]:
    lacking = (
        own.repair_cut_power and not (power.can_cut_power and power.can_power_on),
        own.repair_out_of_service_taint and not power.tells_power_state,
    )
    return [variable for variable, lacks in zip(_NEEDS, lacking, strict=True) if lacks]


def _test_pod(site: Site, settings: AutoscalerSettings) -> Object:
    metadata = settings.repair_test_pod.get("metadata") or {}
    namespace = metadata.get("namespace") or site.namespace
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        **settings.repair_test_pod,
        "metadata": {**metadata, "namespace": namespace},
    }


def _check_test_pod(site: Site, pod: Object) -> None:
    """Check the test pod now.

    A mistake would otherwise show only after a reboot, and leave a repaired machine out of service.
    """
    namespace = pod["metadata"]["namespace"]
    exists = site.cluster.get(NAMESPACE, namespace) is not None
    if not exists and namespace != site.namespace:
        raise MetalwakeError(f"autoscaler_repair_test_pod names the namespace {namespace}. Create it, or name another.")
    trial = {
        **pod,
        "metadata": {**pod["metadata"], "name": _TEST_POD_ROLE, "namespace": namespace if exists else "default"},
    }
    try:
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        site.cluster.request("POST", POD.path(namespace=trial["metadata"]["namespace"]), query=query, body=trial)
    except ApiError as error:
        # Other refusals may be temporary: this run may still create the pod's runtime class, and `default` has policies
        # of its own.
        refused_there = exists and (error.status in (400, 422) or "violates PodSecurity" in str(error))
        if refused_there or "cannot be handled as a Pod" in str(error):
            raise MetalwakeError(f"Correct autoscaler_repair_test_pod. The API server says: {error}") from error
