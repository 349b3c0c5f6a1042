"""What users of the release have written into their inventories, playbooks and command lines still means the same."""

import pytest

from tests.released import surface
from tests.released.surface import broken, load

ROLES, MODULES, PLAYBOOKS, FLAGS = (load(f"surface/{name}") for name in ("roles", "modules", "playbooks", "flags"))


@pytest.mark.parametrize("role", ROLES["roles"])
def test_role_variables(role):
    assert broken(ROLES["roles"][role], surface.role(role)) == []


def test_module_options_and_return_values_as_documented():
    assert broken(MODULES["documented"], surface.documented("module", MODULES["documented"])) == []


def test_module_options_as_accepted(tmp_path):
    assert broken(MODULES["accepted"], surface.accepted(MODULES["accepted"], tmp_path)) == []


def test_action_groups():
    assert broken(MODULES["action_groups"], surface.action_groups()) == []


def test_the_filter():
    assert broken(MODULES["filters"], surface.documented("filter", MODULES["filters"])) == []
    assert broken(MODULES["downloads"], surface.downloads()) == []


def test_playbooks_and_their_tags():
    assert broken(PLAYBOOKS["tags"], surface.tags(PLAYBOOKS["tags"])) == []


def test_what_the_status_playbook_hands_to_awx():
    assert broken(PLAYBOOKS["awx_artifacts"], surface.awx_artifacts()) == []


@pytest.mark.parametrize("playbook", PLAYBOOKS["variables"])
def test_variables_that_only_a_playbook_has(playbook):
    assert broken(PLAYBOOKS["variables"][playbook], surface.playbook_variables(playbook)) == []


@pytest.mark.parametrize("case", FLAGS)
def test_flags_with_their_defaults_and_environment_variables(case, tmp_path):
    released = FLAGS[case]
    assert broken(released["flags"], surface.flags(released["program"], tmp_path, **released["environment"])) == []


@pytest.mark.parametrize(
    ("change", "complaints"),
    [
        ({"new": {"required": False}}, 0),
        ({"old": {"default": ["a"], "choices": ["a", "b", "c"], "aliases": ["new"]}}, 0),
        ({"new": {"required": True}}, 1),
        ({"old": {"default": ["a", "b"], "choices": ["a", "b"]}}, 1),
        ({"old": {"default": ["a"], "choices": ["a"]}}, 1),
        ({"old": {}}, 2),
        ({"free": {"choices": ["a"]}}, 1),
    ],
)
def test_the_comparison_allows_only_additions(change, complaints):
    options = {"old": {"default": ["a"], "choices": ["a", "b"]}, "free": {"choices": []}}
    assert len(broken({"options": options}, {"options": options | change})) == complaints
