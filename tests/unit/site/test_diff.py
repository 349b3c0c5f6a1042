from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.diff import Change
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.short_diff import short_diff as short_file_diff
from ansible_collections.metalwake.k8s.plugins.plugin_utils.manifests import config_map
from ansible_collections.metalwake.k8s.plugins.plugin_utils.service_pod import service_pod
from ansible_collections.metalwake.k8s.plugins.plugin_utils.short_diff import short_diff
from tests.support import make_site


def changed_lines(before, after):
    shown = Change("x", before, after).diff()
    return [line.strip() for line in shown["after"].splitlines() if line not in shown["before"].splitlines()]


def test_one_changed_line_of_a_file_shows_as_one():
    assert changed_lines(config_map("x", {"f": "a\nb\n"}), config_map("x", {"f": "a\nc\n"})) == ["- c"]


def test_a_services_code_shows_as_a_checksum():
    code = service_pod(make_site(), "exporter").objects[0]
    assert len(changed_lines(None, code)) < 20
    [line] = changed_lines(code, {**code, "data": {**code["data"], "bootstrap.py": "pass"}})
    assert line.startswith(f"data: ({len(code['data'])} files, checksum ")


def test_the_short_diff_names_what_goes_and_shows_a_changed_label_as_two_lines():
    before, after = ({"metadata": {"labels": {"a": value, "same": "1"}, "annotations": {}}} for value in "10")
    changes = [Change("ConfigMap n/x", config_map("x", {"f": "a"}), None), Change("Node one", before, after)]
    assert short_diff(changes, Change.diff) == [
        {"prepared": "- label a=1 on one\n+ label a=0 on one\n- ConfigMap n/x\n"}
    ]


def test_the_short_diff_of_a_host_compares_settings_but_not_programs():
    program = {"after_header": "/guard", "before": "old\n" * 500, "after": "new\n" * 500}
    settings = {"after_header": "/guard.json", "before": "a\nb\nc\n", "after": "a\nb\nd\n"}
    removed = {"after_header": "/unit", "before": "a\n", "after": ""}
    assert short_file_diff([program, settings, removed]) == [{"prepared": "~ /guard\n- /unit\n"}, settings]
