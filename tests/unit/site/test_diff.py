from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.diff import Change
from ansible_collections.metalwake.k8s.plugins.plugin_utils.manifests import config_map
from ansible_collections.metalwake.k8s.plugins.plugin_utils.service_pod import service_pod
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
