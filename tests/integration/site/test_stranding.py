"""What would leave a sleeping machine with nothing to wake it, through site.yml on a real API server."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, DEPLOYMENT, NODE, SECRET
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.run_lease import LEASE
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.formats import encode
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase, Power, PowerState, Record
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.power import PASSWORDS_SECRET
from lab.playbooks import play
from lab.simulated_site import simulated_site

HOME = names.DEFAULT_NAMESPACE
BMC = {"power_ipmi": {"host": "127.0.0.1", "port": 1, "user": "u", "password": "secret"}}
ASLEEP = Record(phase=Phase.ASLEEP, power=Power(PowerState.OFF), managed=True)
ON = Record(phase=Phase.ON, power=Power(PowerState.ON), managed=True, in_service=True, hold="a login")


def change_inventory(site, change):
    inventory = json.loads(site.original)
    inventory["simulated"]["hosts"]["host1"] |= BMC
    change(inventory)
    (site.folder / "inventory.json").write_text(json.dumps(inventory))


def mark(site, name, record, *, ready, **annotations):
    taints = [] if ready else [{"key": names.AUTOSCALER_HARD_TAINT, "effect": "NoSchedule"}]
    metadata = {"annotations": {names.POWER_STATE_ANNOTATION: encode(record), **annotations}}
    site.cluster.patch(NODE, name, {"metadata": metadata, "spec": {"taints": taints}})
    status = {"conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}]}
    site.cluster.patch(NODE, name, {"status": status}, subresource="status")


def versions(site):
    found = [
        *site.cluster.list(NODE),
        *(obj for kind in (CONFIG_MAP, SECRET, DEPLOYMENT, LEASE) for obj in site.cluster.list(kind, HOME)),
    ]
    return {(obj["kind"], obj["metadata"]["name"]): obj["metadata"]["resourceVersion"] for obj in found}


@pytest.fixture(scope="module")
def site():
    """host1 has a BMC and sleeps. host2 is on."""
    with simulated_site(3) as site:
        site.original = (site.folder / "inventory.json").read_text()
        change_inventory(site, lambda inventory: None)
        site.install("--tags", "power,autoscaler")
        mark(site, "host1", ASLEEP, ready=False)
        yield site


def without_host1(*groups):
    return lambda inventory: [inventory[group]["hosts"].pop("host1") for group in groups]


def with_variable(**variables):
    return lambda inventory: inventory["simulated"]["vars"].update(variables)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (without_host1("may_sleep"), []),
        (without_host1("may_sleep"), ["--tags", "power"]),
        (without_host1("may_sleep", "simulated"), []),
        (with_variable(power_enabled=False), []),
        (with_variable(autoscaler_enabled=False), []),
        (with_variable(discovery_enabled=False), []),
        (with_variable(power_control_plane_groups=["may_sleep"]), []),
    ],
    ids=["leaves may_sleep", "by tag", "leaves the inventory", "power", "autoscaler", "discovery", "control plane"],
)
def test_it_is_refused_before_the_first_write(site, change, options):
    change_inventory(site, change)
    before = versions(site)
    assert "take host1 out of the autoscaler while asleep" in play(*options, env=site.environment, succeeds=False)
    assert versions(site) == before


def test_a_sleepers_old_password_stays_while_the_service_may_still_need_it(site):
    change_inventory(site, lambda inventory: inventory["simulated"]["hosts"]["host1"].pop("power_ipmi"))
    play("--tags", "power", env=site.environment)
    assert list(site.cluster.get(SECRET, PASSWORDS_SECRET, HOME)["data"]) == ["host1.bmc-password"]


def test_a_run_that_fails_while_a_machine_leaves_stops_no_service_and_the_next_run_finishes(site):
    change_inventory(site, lambda inventory: inventory["may_sleep"]["hosts"].pop("host2"))
    mark(site, "host2", ON, ready=True, **{names.STAYS_AWAKE_ANNOTATION: "a login", names.SCALE_DOWN_DISABLED: "true"})
    refused = json.dumps({"autoscaler_resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}})
    assert "refuses Deployment" in play("--tags", "autoscaler", "-e", refused, env=site.environment, succeeds=False)
    assert site.cluster.get(DEPLOYMENT, names.AUTOSCALER_APP, HOME)["spec"]["replicas"] == 1
    # The service that still runs may put it to sleep after all.
    mark(site, "host2", ASLEEP, ready=False)
    assert "take host2 out" in play("--tags", "autoscaler", env=site.environment, succeeds=False)
    mark(site, "host2", ON, ready=True)
    site.install("--tags", "autoscaler")
    metadata = site.cluster.get(NODE, "host2")["metadata"]
    assert (metadata.get("annotations", {}), names.GROUP_LABEL in metadata["labels"]) == ({}, False)
