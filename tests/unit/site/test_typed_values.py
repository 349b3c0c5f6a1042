"""A value is read as it was meant, or refused with the fix. The first tests go over every declared option."""

import json
import re

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.command_line import (
    refuse_dropped_words,
    refuse_false_dry_run,
    refuse_ignored_target,
    refuse_mistyped_extras,
    targeted_hosts,
)
from ansible_collections.metalwake.k8s.plugins.plugin_utils.forms import Number, duration
from ansible_collections.metalwake.k8s.plugins.plugin_utils.spelling import as_typed
from ansible_collections.metalwake.k8s.plugins.plugin_utils.validation import validated
from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import (
    all_options,
    nested_variables,
    refuse_mistyped_groups,
    refuse_typos,
    spec_of,
    unused_names,
)

GROUPS = {"all": ["gpu1", "gpu2", "intel1"], "gpus": ["gpu1", "gpu2"], "empty": []}


def options(*types):
    """Every variable and sub-option of these types, as a spec of its own."""
    variables = {name: spec_of(name) for name in all_options()}
    below = {f"{name}_{key}": one for name, spec in variables.items() for key, one in spec.get("options", {}).items()}
    found = {name: spec for name, spec in (variables | below).items() if spec["type"] in types}
    assert found
    return found.items()


def read(name, value, spec=None):
    return validated({name: spec or spec_of(name)}, {name: value})[name]


@pytest.fixture
def from_file(tmp_path):
    def from_file(name, typed, text="# Ünïcode\nother: 7\nNAME: VALUE # 9\n", suffix="yml"):
        path = tmp_path / f"variables.{suffix}"
        path.write_text(text.replace("NAME", name).replace("VALUE", typed))
        if suffix == "ini":
            variables = InventoryManager(DataLoader(), [str(path)]).get_host("a").vars
        else:
            variables = DataLoader().load_from_file(str(path), trusted_as_template=True)
        value = Templar(variables=variables).template(variables[name])
        return read(name, as_typed(value, spec_of(name), lambda _path: path.read_text().splitlines()))

    return from_file


def test_the_times_of_a_schedule_need_no_quotes(from_file):
    windows = "[{start: 8:00, end: 18:00, spare: 1}, {start: 22:30, end: 06:00:00, max_size: 0}]"
    (group,) = from_file("autoscaler_groups", f"[{{name: g, schedule: {{time_zone: UTC, windows: {windows}}}}}]")
    times = [(window["start"], window["end"]) for window in group["schedule"]["windows"]]
    assert times == [("8:00", "18:00"), ("22:30", "06:00:00")]


def test_every_number_has_limits_and_takes_no_unit():
    for name, spec in options("int", "float"):
        form = spec["context"]["form"]
        assert isinstance(form, Number), name
        assert read(name, "1", spec) == 1
        for typed in ("5m", "50%", "1,000", "nan", "inf", "", True, [1], *([-1] if form.least >= 0 else [])):
            with pytest.raises(MetalwakeError, match=f"^{name} is .* It takes {form}"):
                read(name, typed, spec)


def test_every_list_may_be_text():
    for name, spec in options("list"):
        if spec["elements"] == "str" and "choices" not in spec:
            meant = ["--a", "--b"] if name.endswith("_args") else ["a", "b"]
            for shape in ("A,B", "A, B", "[A, B]", "['A','B']", ' ["A", "B"] ', "A,B,"):
                assert read(name, shape.replace("A", meant[0]).replace("B", meant[1]), spec) == meant, name
        for typed in ("[a,", "a, b]", {"a": None}, ["a", None]):
            with pytest.raises(MetalwakeError, match=f"^{name} is "):
                read(name, typed, spec)


def test_no_text_is_made_of_something_else():
    for name, spec in options("str"):
        for typed in (True, ["a"], {"a": "b"}, *([] if spec["context"]["form"] is duration else [1.1])):
            with pytest.raises(MetalwakeError, match=f"^{name} is .*(in quotes|one of)"):
                read(name, typed, spec)


def test_every_switch_takes_the_usual_words_and_no_others():
    for name, spec in options("bool"):
        assert [read(name, typed, spec) for typed in ("False", "no", "off", "0", "TRUE")] == [False] * 4 + [True]
        with pytest.raises(MetalwakeError, match="true or false"):
            read(name, "flase", spec)


def test_every_name_is_known_in_another_case_or_with_a_letter_doubled():
    for name in all_options():
        for typed in (name.upper(), name.replace("_", "-"), name + name[-1]):
            with pytest.raises(MetalwakeError, match=f"did you mean {name}"):
                refuse_typos([typed])


@pytest.mark.parametrize(
    ("name", "typed", "fix"),
    [
        ("autoscaler_utilization_threshold", 50, "Write 0.5."),
        ("autoscaler_utilization_threshold", "0,5", "Write 0.5."),
        ("descheduler_underused_percent", 0.3, "Write 30."),
        ("descheduler_underused_percent", "30%", "Write 30."),
        ("autoscaler_boot_timeout", "10 min", "Write 600."),
        ("autoscaler_dry_run", "true ; for now", "Put a comment on a line of its own."),
        ("autoscaler_idle_watts", "60W", "Write 60."),
        ("descheduler_interval", "1 day", "Write 86400s."),
        ("descheduler_interval", "60", "Give it a unit"),
        ("descheduler_resources", {"limits": {"memory": "512m"}}, "as in 512Mi"),
        ("descheduler_resources", {"memory": "1Gi"}, "takes requests and limits"),
        ("descheduler_protected_namespaces", "kube-system prod", "one namespace's name"),
        ("descheduler_protected_namespaces", ["kube-*"], "no wildcard"),
        ("descheduler_rules", "[taints]", """-e '{"descheduler_rules": ["""),
        ("autoscaler_extra_args", "--v=4 --expander=random", "not one flag"),
        ("autoscaler_groups", [{"name": "a", "minSize": 1}], "Did you mean min_size?"),
        ("power_off_command", "systemctl poweroff", "No shell runs it"),
        ("power_ipmi", {"host": "b", "user": "u", "password": 1234}, "Put it in quotes"),
        ("power_command", {"environment": {"TOKEN": None}}, 'NAME: "value"'),
    ],
)
def test_a_refusal_names_the_fix(name, typed, fix):
    with pytest.raises(MetalwakeError, match=f"^{name}.*{re.escape(fix)}"):
        read(name, typed)


@pytest.mark.parametrize(
    "typed", ["01234567", "1_000", "0x1F", "1.10", "12:34", "+123", "1234", "yes", "Off", "2024-01-02T10:00:00Z"]
)
def test_an_unquoted_password_is_what_was_typed(from_file, typed):
    assert from_file("power_ipmi", f"{{host: b, user: é, password: {typed}}}")["password"] == typed
    environment = f"\n  environment:\n    A: 1\n    B: {typed}"
    assert from_file("power_command", environment)["environment"] == {"A": "1", "B": typed}


def test_other_unquoted_values_are_what_was_typed(from_file):
    assert from_file("gpu_exporter_image_tag", "1.10") == "1.10"
    assert from_file("autoscaler_boot_timeout", "0600") == 600
    assert from_file("power_off_command", "[sleep, 010]") == ["sleep", "010"]
    assert from_file("autoscaler_node_selector", "{rack: 010}") == {"rack": "010"}


def test_a_whole_number_from_json_keeps_its_digits(from_file):
    bmc = json.dumps({"host": "b", "user": "u", "password": 1234})
    assert from_file("power_ipmi", bmc, '{"NAME": VALUE}', "json")["password"] == "1234"


def test_a_fraction_from_json_is_what_was_typed(from_file):
    assert from_file("gpu_exporter_image_tag", "1.10", '{"other": 1.2, "NAME": VALUE}', "json") == "1.10"
    assert read("gpu_exporter_interval", 2.5) == "2.5"


@pytest.mark.parametrize(
    ("template", "text"), [("other + 1", "8"), ("other / 2", "3.5"), ("other > 1", "True"), ("pin", "0123")]
)
@pytest.mark.parametrize(
    ("suffix", "layout"),
    [("yml", "other: 7\npin: 0123\nNAME: VALUE\n"), ("ini", 'a other=7 pin=0123 NAME="VALUE"\n')],
)
def test_what_a_template_works_out_needs_no_quotes(from_file, template, text, suffix, layout):
    typed = str({"environment": {"A": "{{ " + template + " }}"}})
    assert from_file("power_command", typed, layout, suffix)["environment"] == {"A": text}


@pytest.mark.parametrize("typed", ["1234", "0000", "1e3", "0o17", "1.10"])
def test_a_password_in_an_ini_file_is_what_was_typed(from_file, typed):
    bmc = str({"host": "b", "user": "u", "password": "{{ pin }}"})
    assert from_file("power_ipmi", bmc, f'a pin={typed} NAME="VALUE"\n', "ini")["password"] == typed


def test_a_name_that_feeds_one_of_ours_is_no_slip():
    everyone = {"metalwake_power_ipmi": {}, "POWER_PORT": 7, "mine": "{{ POWER_PORT }}"}
    names = unused_names(everyone, {**everyone, "power_ipmi": {"host": "{{ metalwake_power_ipmi.host }}"}})
    with pytest.raises(MetalwakeError, match=r"^Unknown variable: POWER_PORT \(did you mean power_port\?\)\. "):
        refuse_typos(names)


def test_a_target_never_narrows_an_uninstall():
    with pytest.raises(MetalwakeError, match="uninstall takes no target"):
        refuse_ignored_target("gpu1", GROUPS, "uninstall")
    for target, playbook in (("gpu1", "site"), ("all", "uninstall"), ("production", "uninstall")):
        assert "for the whole cluster" in refuse_ignored_target(target, GROUPS, playbook)[0]
    assert refuse_ignored_target("", GROUPS, "uninstall") == []


def test_settings_nested_under_a_role_get_a_warning():
    (warning,) = nested_variables({"autoscaler": {"dryRun": True, "other": 1}, "power": 5})
    assert "Did you mean autoscaler_dry_run?" in warning


def test_nearly_a_group_of_the_inventory_is_refused():
    refuse_mistyped_groups(["etcd", "server", "elsewhere", "masters"], {"servers": [], "masters": []})
    with pytest.raises(MetalwakeError, match="Did you mean masters"):
        refuse_mistyped_groups(["master"], {"masters": []})


@pytest.mark.parametrize("typed", ["gpu*", "gpus:empty", "intel1"])
def test_a_host_or_a_pattern_is_no_group(typed):
    with pytest.raises(MetalwakeError, match="neither hosts nor patterns"):
        refuse_mistyped_groups([typed], GROUPS)


@pytest.mark.parametrize(
    ("target", "hosts"),
    [
        ("gpu2, intel1", ["gpu2", "intel1"]),
        (["gpu1"], ["gpu1"]),
        ("gpu*:!gpu1", ["gpu2"]),
        ("gpus[0],empty", ["gpu1"]),
    ],
)
def test_a_target_is_a_pattern(target, hosts):
    assert targeted_hosts(target, GROUPS) == hosts


@pytest.mark.parametrize(
    ("target", "words"),
    [("gpu2,intle1", "intle1 (did you mean intel1?)"), ("all:!gpu9", "gpu9"), ("GPU1", "mean gpu1"), ("x*", "x*")],
)
def test_an_unknown_name_in_a_target_is_refused(target, words):
    with pytest.raises(MetalwakeError, match=re.escape(words)):
        targeted_hosts(target, GROUPS)


@pytest.mark.parametrize(
    "text", ["target=gpu1, gpu2", "a=1 descheduler_rules=[a, b]", "autoscaler_dry_run: true", "dry.yml", "gpu1"]
)
def test_words_that_ansible_would_drop_are_refused(text):
    refuse_dropped_words(
        ["", "mine=a b.yml", "target='gpu1, gpu2' wake_wait=ssh", "@file name.yml", '{"target": "a b"}']
    )
    with pytest.raises(MetalwakeError, match=r"^(One of the )?-e "):
        refuse_dropped_words([text])


def test_a_playbooks_own_variables_are_checked_too():
    assert refuse_mistyped_extras({"target": "a", "targets": "mine", "tower_job_id": 1}, "shutdown") == []
    for typed in ("targets", "shutdown_ignore_hold", "SHUTDOWN_FORCE"):
        with pytest.raises(MetalwakeError, match=f"{typed} .did you mean"):
            refuse_mistyped_extras({typed: "a"}, "shutdown")


def test_a_wish_for_a_dry_run_never_ends_in_a_power_off():
    assert refuse_false_dry_run({"dry_run": "false"}, "shutdown") == []
    assert "this run is real" in refuse_false_dry_run({"dry_run": True}, "site")[0]
    with pytest.raises(MetalwakeError, match="Use --check"):
        refuse_false_dry_run({"DRY_RUN": "yes"}, "cycle")
