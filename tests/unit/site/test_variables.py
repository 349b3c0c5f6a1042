from dataclasses import dataclass
from typing import Literal

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.options import ComponentSettings, argument_spec, option
from ansible_collections.metalwake.k8s.plugins.plugin_utils.read_settings import read_settings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import refuse_disagreement, refuse_typos
from lab.host import CHECKOUT
from tests.support import make_machine, role_settings

SWITCHED = [role for role in COMPONENTS if role != "metalwake"]


@dataclass(frozen=True, kw_only=True)
class Wheel:
    name: str = option("Its name.")
    size: int | None = option("Its size.", default=None)


@dataclass(frozen=True, kw_only=True)
class ToySettings(ComponentSettings):
    role = "toy"

    colours: list[Literal["red", "blue"]] = option("One.", "Two.", default=["red"])
    wheels: list[Wheel] = option("Its wheels.", default=[Wheel(name="front")])
    spare: Wheel | None = option("A spare.", default=None)
    speed: float = option("Its speed.", default=1, per_host=True, shared_name="any_speed")


def last_play(playbook):
    return yaml.safe_load((CHECKOUT / "playbooks" / playbook).read_text())[-1]


def test_site_runs_every_role():
    imported = [task.get("ansible.builtin.import_role") for task in last_play("site.yml")["tasks"]]
    assert [role["name"] for role in imported if role] == [f"metalwake.k8s.{role}" for role in SWITCHED]
    assert set(COMPONENTS) == {folder.name for folder in (CHECKOUT / "roles").iterdir()}


def test_uninstall_switches_every_role_off_and_runs_them_in_reverse():
    play = last_play("uninstall.yml")
    switches = play["pre_tasks"][0]["ansible.builtin.set_fact"]
    assert switches == {"metalwake_wake_sleepers": True, **{f"{role}_enabled": False for role in SWITCHED}}
    assert play["roles"] == [f"metalwake.k8s.{role}" for role in reversed(SWITCHED)]


@pytest.mark.parametrize("role", COMPONENTS)
def test_the_defaults_file_gives_the_declared_defaults(role):
    defaults = yaml.safe_load((CHECKOUT / "roles" / role / "defaults/main.yml").read_text())
    settings = COMPONENTS[role].settings
    assert read_settings(settings, defaults.get) == settings()
    assert role == "metalwake" or defaults[f"{role}_enabled"] is True


def test_a_declaration_becomes_an_argument_spec():
    usual = {"context": {"form": None, "secret": False, "command": False}}
    wheel = {
        "name": {"description": "Its name.", "type": "str", "required": True, **usual},
        "size": {"description": "Its size.", "type": "int", **usual},
    }
    spec = argument_spec(ToySettings)
    assert list(spec) == ["toy_enabled", "toy_colours", "toy_wheels", "toy_spare", "any_speed"]
    assert spec["toy_colours"] == {
        "description": ["One.", "Two."],
        "type": "list",
        "elements": "str",
        "choices": ["red", "blue"],
        "default": ["red"],
        **usual,
    }
    assert (spec["toy_wheels"]["default"], spec["toy_wheels"]["options"]) == ([{"name": "front"}], wheel)
    assert spec["toy_spare"] == {"description": "A spare.", "type": "dict", "options": wheel, **usual}


def test_sub_options_are_checked_and_become_their_class():
    settings = read_settings(ToySettings, {"toy_spare": {"name": "x", "size": "3"}}.get)
    assert (settings.wheels, settings.spare) == ([Wheel(name="front")], Wheel(name="x", size=3))
    with pytest.raises(MetalwakeError, match=r"toy_wheels, entry 1, .* needs a value for name"):
        read_settings(ToySettings, {"toy_wheels": [{"size": 3}]}.get)


def test_a_machine_has_its_own_per_host_values_and_never_the_first_hosts():
    first_hosts = ToySettings(colours=["blue"], speed=9)
    fast = make_machine("a", variables={"any_speed": "2.5", "toy_colours": "not read"})
    assert fast.settings(first_hosts) == ToySettings(colours=["blue"], speed=2.5)
    assert make_machine("b").settings(first_hosts).speed == 1
    with pytest.raises(MetalwakeError, match=r"of c: .*any_speed"):
        make_machine("c", variables={"any_speed": "fast"}).settings(first_hosts)


def test_text_from_a_survey_is_converted():
    settings = role_settings("descheduler", enabled="false", max_restarts="7", rules="taints,restarts")
    assert (settings.enabled, settings.max_restarts, settings.rules) == (False, 7, ["taints", "restarts"])
    with pytest.raises(MetalwakeError, match="descheduler_max_restarts"):
        role_settings("descheduler", max_restarts="many")


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("deschedular_enabled", "descheduler_enabled"),
        ("autoscaler_enable", "autoscaler_enabled"),
        ("gpu_shared_across_max_pod", "gpu_shared_across_max_pods"),
        ("metalwake_name_space", "metalwake_namespace"),
        ("AUTOSCALER_DRY_RUN", "autoscaler_dry_run"),
        ("autoscalerDryRun", "autoscaler_dry_run"),
        ("autoscaler-dry-run", "autoscaler_dry_run"),
        ("metalwake_autoscaler_dry_run", "autoscaler_dry_run"),
        ("power_ignore_hold", "power_ignore_holds"),
    ],
)
def test_a_typo_is_named(typo, meant):
    with pytest.raises(MetalwakeError, match=f"{typo} .did you mean {meant}"):
        refuse_typos(["ansible_host", typo])


def test_other_projects_variables_are_no_typos():
    assert refuse_typos(["dns_autoscaler_enabled", "metallb_namespace", "nvidia_gpu_nodes"]) == []
    assert refuse_typos(["namespace", "kubeconfig", "dry_run", "tower_port", "cpu_exporter_port", "power"]) == []
    assert len(refuse_typos(["discovery_timeout", "power_state", "intel_npu_plugin_image"])) == 3


def test_a_setting_of_the_whole_cluster_cannot_differ_by_host():
    refuse_disagreement({"a": {"gpu_shared_across_max_pods": 2, "power_mac": "00:00:5e:00:53:01"}.get, "b": {}.get})
    with pytest.raises(MetalwakeError, match="descheduler_enabled differs between the hosts a and b"):
        refuse_disagreement({"a": {}.get, "b": {"descheduler_enabled": False}.get})


def test_a_name_that_only_starts_like_ours_gets_a_warning():
    names = ["descheduler_excluded_namespaces", "gpu_shared_max_pods", "metalwake_kube_context"]
    assert [warning.split()[4].rstrip(",") for warning in refuse_typos([*names, "descheduler_enabled", "x"])] == names
