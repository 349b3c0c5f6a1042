import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.action import validated
from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import (
    ROLES,
    refuse_disagreement,
    refuse_typos,
    role_options,
)
from lab.host import CHECKOUT


def test_site_runs_every_role():
    play = yaml.safe_load((CHECKOUT / "playbooks/site.yml").read_text())[-1]
    assert [entry["role"] for entry in play["roles"]] == [f"metalwake.k8s.{role}" for role in ROLES[1:]]
    assert set(ROLES) == {folder.name for folder in (CHECKOUT / "roles").iterdir()}


@pytest.mark.parametrize("role", ROLES)
def test_defaults_and_argument_spec_agree(role):
    defaults = yaml.safe_load((CHECKOUT / "roles" / role / "defaults/main.yml").read_text())
    options = role_options(role)
    assert defaults == {name: o.get("default") for name, o in options.items() if "default" in o or name in defaults}
    assert role == "metalwake" or defaults[f"{role}_enabled"] is True


def test_text_from_a_survey_is_converted():
    given = {"descheduler_enabled": "false", "descheduler_max_restarts": "7", "descheduler_rules": "taints,restarts"}
    values = validated(role_options("descheduler"), given)
    assert [values[name] for name in given] == [False, 7, ["taints", "restarts"]]
    with pytest.raises(MetalwakeError, match="descheduler_max_restarts"):
        validated(role_options("descheduler"), {"descheduler_max_restarts": "many"})


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("deschedular_enabled", "descheduler_enabled"),
        ("autoscaler_enable", "autoscaler_enabled"),
        ("gpu_shared_across_max_pod", "gpu_shared_across_max_pods"),
        ("metalwake_name_space", "metalwake_namespace"),
    ],
)
def test_a_typo_is_named(typo, meant):
    with pytest.raises(MetalwakeError, match=f"{typo} .did you mean {meant}"):
        refuse_typos(["ansible_host", typo])


def test_other_projects_variables_are_no_typos():
    assert refuse_typos(["dns_autoscaler_enabled", "metallb_namespace", "nvidia_gpu_nodes"]) == []
    assert len(refuse_typos(["discovery_timeout", "power_state"])) == 2


def test_a_setting_of_the_whole_cluster_cannot_differ_by_host():
    refuse_disagreement({"a": {"gpu_shared_across_max_pods": 2, "power_mac": "00:00:5e:00:53:01"}, "b": {}})
    with pytest.raises(MetalwakeError, match="descheduler_enabled differs between the hosts a and b"):
        refuse_disagreement({"a": {}, "b": {"descheduler_enabled": False}})


def test_a_name_that_only_starts_like_ours_gets_a_warning():
    names = ["descheduler_excluded_namespaces", "gpu_shared_max_pods", "metalwake_kube_context"]
    assert [warning.split()[4].rstrip(",") for warning in refuse_typos([*names, "descheduler_enabled", "x"])] == names
