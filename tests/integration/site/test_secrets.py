"""A marker is planted in every secret input, each input is broken in several ways, and all output is searched.

Each case gives words that its output must have, so that silence cannot pass.
"""

import base64
import json
import os
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import autoscaler_config
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.settings import describe_power, host_settings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.validation import holds_secret, validated
from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import all_options, spec_of
from lab.host import CHECKOUT, free_port
from lab.samples import make_hardware, make_mac, make_node

MARK = "hunter2hunter2"
# Base64 has three forms, by where the text starts.
SPELLINGS = [MARK, *(base64.b64encode(f"{'x' * n}{MARK}".encode()).decode()[4:-4] for n in range(3))]
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{MARK}\n-----END OPENSSH PRIVATE KEY-----\n"
SHAPES = [
    *(MARK, f"{MARK} x", f"[{MARK}", f"{{{MARK}", f"a={MARK} b", f"https://u:{MARK}@h", f"{MARK}\n{MARK}", KEY),
    *([MARK, None], [[MARK]], {MARK: None}, {"a": [MARK]}, {f"password:{MARK}": None}, {f"A={MARK}": "b"}),
]
WHOLE = {
    "power_ipmi": {"host": "127.0.0.1", "user": "u", "password": MARK},
    "power_redfish": {"url": "https://127.0.0.1", "user": "u", "password": MARK},
    "power_command": {"power_on": ["plug", MARK], "environment": {"A": MARK}},
}


def outcome(function, *arguments):
    """With the chain of causes, which a traceback in a log would show."""
    try:
        function(*arguments)
    except MetalwakeError as error:
        return "".join(traceback.format_exception(error, limit=0))
    return "accepted"


class Parrot(BaseHTTPRequestHandler):
    """A gateway whose error repeats the Authorization header, or a BMC that also decodes it."""

    def do_GET(self):
        login = self.headers.get("Authorization", "")
        clear = base64.b64decode(login[6:]).decode() if self.path.startswith("/redfish") else ""
        self.send_response(400)
        self.end_headers()
        self.wfile.write(json.dumps({"message": f"no use for {login} {clear}"}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def parrot():
    with HTTPServer(("127.0.0.1", 0), Parrot) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def variables():
    def read(name, value):
        validated({name: spec_of(name)}, {name: value})
        describe_power("a", host_settings("a", {name: value}.get), None, [])

    cases = []
    for name in filter(lambda name: holds_secret(spec_of(name)), all_options()):
        below = [{**WHOLE[name], key: shape} for key in spec_of(name).get("options", {}) for shape in SHAPES]
        cases.append(("", "\n".join(outcome(read, name, value) for value in SHAPES + below)))
    return [*cases, ("power_ipmi.password is refused", "".join(output for _words, output in cases))]


@pytest.fixture
def service_config(tmp_path, parrot):
    def switch(text):
        (tmp_path / "config.yaml").write_text(f"nodeGroup: {{id: g}}\nnodes:\n- hostname: a\n{text}\n")
        (machine,) = autoscaler_config.load(tmp_path / "config.yaml").machines
        control = PowerControl(machine.power, secrets_in(tmp_path))
        control.holds() if machine.power.ssh else control.power_on()

    def power(text):
        return f"  power: {{{text}}}"

    for name, content in {"word": MARK, "key": KEY, "lines": f"{MARK}\nmore", "nul": f"{MARK}\0"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "latin").write_bytes(f"\xe9{MARK}".encode("latin-1"))
    closed = free_port()
    ipmi = f"ipmi: {{host: 127.0.0.1, port: {closed}, user: u"
    redfish = "redfish: {user: u, verifyCertificate: false, passwordFile:"
    ssh = f"command: {{powerOn: [x]}}, ssh: {{host: 127.0.0.1, port: {closed}, user: u"
    ssh += ", hostKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43 + "]"
    repeat = "sh, -c, 'echo $0 $* $A >&2; exit 1'"
    cases = [
        ("unknown field `password`", power(f"{ipmi}, password: {MARK}}}")),
        ("an unknown field", power(f"{ipmi}, password:{MARK}}}")),
        ("an unknown field", power(f"{ipmi}, passwordFile: a,{MARK}}}")),
        *(("at line", power(f"{ipmi}, passwordFile: {start}{MARK}}}")) for start in ("'", "*", "!", "!!int ", "@")),
        ("node 1", f"    password:{MARK}"),
        ("not the secret", power(f"{ipmi}, passwordFile: {MARK}}}")),
        ("not UTF-8", power(f"{ipmi}, passwordFile: latin}}")),
        ("no user or password", power(f"ipmi: {{host: 'u:{MARK}@127.0.0.1', user: u, passwordFile: word}}")),
        *(
            ("no user, password", power(f"{redfish} word, url: '{url}'}}"))
            for url in (f"https://u:{MARK}@127.0.0.1", f"https://u:{MARK}", f"https://127.0.0.1?p={MARK}")
        ),
        ("no use for Basic", power(f"{redfish} word, url: '{parrot}'}}")),
        ("not the secret", power(f"{ssh}, keyFile: {json.dumps(KEY * 9)}}}")),
        *(("not an Ed25519", power(f"{ssh}, keyFile: {name}}}")) for name in ("word", "key", "nul")),
        ("six bytes", power("wakeOnLan: [{mac: '02:11:22:33:44:55', broadcast: 127.0.0.1, secureOnFile: word}]")),
        ("must be a list", power(f"command: {{powerOn: 'plug {MARK}'}}")),
        *(("No shell runs it", power(f"command: {{powerOn: ['{line}{MARK}']}}")) for line in ("plug ", "TOKEN=")),
        ("not the secret", power(f"command: {{powerOn: [x], environmentFiles: {{A: {MARK}}}}}")),
        ("NUL", power("command: {powerOn: [x], environmentFiles: {A: nul}}")),
        ("status 1", power(f"command: {{powerOn: [{repeat}], environmentFiles: {{A: lines}}}}")),
        *(
            ("status 1", power(f"command: {{powerOn: [{repeat}, {arguments.replace('@@', MARK)}]}}"))
            for arguments in (
                *("'http://u:@@@plug/on'", "'http://plug/cm?user=u&password=@@&cmnd=on'", "-u, 'u:@@'", "-P, @@x"),
                *("--password, @@x", "-H, 'Authorization: Bearer @@'"),
            )
        ),
    ]
    return [(words, outcome(switch, text)) for words, text in cases]


@pytest.fixture
def cluster_credentials(tmp_path, monkeypatch, parrot):
    def request(variables):
        with monkeypatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("K8S_AUTH_")]:
                patch.delenv(name)
            for name, value in variables.items():
                patch.setenv(name, value)
            connect().list(NODE)

    def with_user(user):
        (tmp_path / "kubeconfig").write_text(
            "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"
            f"clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{free_port()}'}}}}]\n"
            f"users:\n- name: u\n  user:\n    {user}\n"
        )
        return outcome(request, {"KUBECONFIG": str(tmp_path / "kubeconfig")})

    host = {"K8S_AUTH_HOST": parrot}
    return [
        ("not valid YAML", with_user(f'token: "{MARK}')),
        ("`token`", with_user(f"token: [{MARK}]")),
        ("`tokenFile`", with_user(f"tokenFile: {MARK}")),
        ("not base64", with_user(f"client-certificate-data: AAAA\n    client-key-data: {MARK}!")),
        ("does not answer", with_user(f"token: {MARK}")),
        ("its content", outcome(request, {"KUBECONFIG": f"users:\n- user: {{token: {MARK}}}"})),
        ("no use for Bearer", outcome(request, {**host, "K8S_AUTH_API_KEY": MARK})),
        ("no use for Basic", outcome(request, {**host, "K8S_AUTH_USERNAME": "u", "K8S_AUTH_PASSWORD": MARK})),
        ("line break", outcome(request, {**host, "K8S_AUTH_API_KEY": f"{MARK}\n{MARK}"})),
        ("K8S_AUTH_KEY_FILE", outcome(request, {**host, "K8S_AUTH_KEY_FILE": KEY})),
        ("K8S_AUTH_PROXY", outcome(request, {**host, "K8S_AUTH_PROXY": f"u:{MARK}/@127.0.0.1"})),
        ("K8S_AUTH_HOST", outcome(request, {"K8S_AUTH_HOST": f"https://u:{MARK}@127.0.0.1"})),
    ]


@pytest.fixture
def package_index(tmp_path):
    """Neither URL can be parsed, so pip connects to nothing."""
    (tmp_path / "requirements.txt").write_text(f"absent==1 --hash=sha256:{'0' * 64}\n")
    urls = {"PIP_INDEX_URL": f"u:{MARK}@127.0.0.1/simple", "PIP_EXTRA_INDEX_URL": f"http://localhost:{MARK}/@127.0.0.1"}
    command = [sys.executable, CHECKOUT / "services/bootstrap.py", tmp_path / "requirements.txt", tmp_path]
    environment = {**urls, "PIP_CONFIG_FILE": os.devnull, "PIP_RETRIES": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return [("***", done.stdout + done.stderr)]


@pytest.fixture
def ansible_run(ansible, cluster, control_plane, namespace, tmp_path):
    """Ansible adds its own: the source of a template that fails, results at -vvv, and diffs."""
    broken = {
        "undefined": f"power_ipmi: {{host: h, user: '{{{{ nobody }}}}', password: {MARK}}}",
        "template": f"power_ipmi: {{host: h, user: u, password: 'a{{{{{MARK}'}}",
        "index": f"metalwake_pip_index_url: 'https://u:{MARK}{{%@h'",
        "content": f"metalwake_kubeconfig: {{users: [{{user: {{token: {MARK}}}}}]}}",
    }
    plug = {"power_on": ["plug", f"http://u:{MARK}@127.0.0.1/{MARK}"], "environment": {"A": MARK}}
    switches = {
        "always-on": {},
        "plug": {"power_command": plug},
        "bmc": {"power_redfish": {**WHOLE["power_redfish"], "ca_certificate": KEY}},
    }
    (tmp_path / "host_vars").mkdir()
    for name, text in broken.items():
        (tmp_path / f"host_vars/{name}.yml").write_text(text)
    for number, (name, switch) in enumerate(switches.items()):
        cluster.create(NODE, make_node(name))
        record = {"user": "root", "host_keys": ["ssh-ed25519 AAAA"], "armed": [make_mac(number)]}
        gathered = {"ansible_facts": {"metalwake_hardware": make_hardware(name)}}
        found = {"__metalwake_gathered": gathered, "__power_guard": {"record": record}}
        (tmp_path / f"host_vars/{name}.yml").write_text(json.dumps({**found, **switch}))
    pip = {"metalwake_pip_index_url": f"https://u:{MARK}@h", "metalwake_pip_environment": {"A": MARK}}
    inventory = {
        "nodes": {"hosts": dict.fromkeys(switches), "vars": {"metalwake_nodes_group": "nodes", **pip}},
        "may_sleep": {"hosts": {"plug": None, "bmc": None}},
        "broken": {"hosts": dict.fromkeys(broken), "vars": {"ansible_host": "127.0.0.1", "ansible_port": free_port()}},
    }
    (tmp_path / "inventory.json").write_text(json.dumps(inventory))
    head = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
    manifests = (f"stringData: {{k: {MARK}}}", f"data: {{k: {MARK}!}}", f'stringData: {{k: "{MARK}}}', f"data: {MARK}")
    for number, text in enumerate(manifests):
        (tmp_path / f"{number}.yml").write_text(head + text)
    applies = {"name": "s", "namespace": namespace, "src": "{{ item }}.yml"}
    tasks = {
        "always-on": [
            {"metalwake.k8s.component": {"name": "{{ item }}"}, "loop": ["power", "autoscaler"]},
            {"metalwake.k8s.apply": applies, "loop": list(range(len(manifests)))},
        ],
        "broken": [{"metalwake.k8s.wake": None}],
    }
    plays = [{"hosts": hosts, "gather_facts": False, "ignore_errors": True, "tasks": tasks[hosts]} for hosts in tasks]
    (tmp_path / "play.yml").write_text(json.dumps(plays, indent=1))
    arguments = ["-i", tmp_path / "inventory.json", "-c", "local", "-e", f"metalwake_namespace={namespace}"]
    arguments += ["-e", "metalwake_full_diff=true"]
    environment = {"KUBECONFIG": control_plane.kubeconfig}
    try:
        run = ansible(
            tmp_path / "play.yml", *arguments, "--check", "--diff", "-vvv", program="ansible-playbook", env=environment
        )
    finally:
        for name in switches:
            cluster.delete(NODE, name)
    expected = [
        *("bmc.bmc-password", "plug.env.A", "PIP_INDEX_URL", '"powerOn"', "k: (hidden", "not valid YAML", "base64"),
        *("power_ipmi uses a variable", "power_ipmi holds a template", "metalwake_pip_index_url holds a template"),
        "metalwake_kubeconfig is refused",
    ]
    return [(words, run.output) for words in expected]


@pytest.fixture
def site_playbook(ansible, tmp_path):
    """Ansible checks each role's variables itself, also for a host that is no node, and quotes a template."""
    (tmp_path / "inventory.yml").write_text(
        "nodes: {hosts: {a: }, vars: {metalwake_nodes_group: nodes}}\n"
        f"others: {{hosts: {{b: {{metalwake_nodes_group: nodes, power_secure_on: '{MARK}{{{{'}}}}}}\n"
    )
    run = ansible("site.yml", "-i", tmp_path / "inventory.yml", "-c", "local", "-vvv", program="ansible-playbook")
    return [("power_secure_on of b holds a template", run.output)]


@pytest.mark.parametrize(
    "way", ["variables", "service_config", "cluster_credentials", "package_index", "ansible_run", "site_playbook"]
)
def test_no_output_shows_a_secret(request, caplog, capfd, way):
    caplog.set_level("INFO")
    cases = request.getfixturevalue(way)
    outputs = [*(output for _words, output in cases), caplog.text, *capfd.readouterr()]
    lines = {line for output in outputs for line in output.splitlines()}
    assert [line for line in lines if any(spelling in line for spelling in SPELLINGS)] == []
    assert [(words, output) for words, output in cases if words not in output] == []


def test_every_option_that_speaks_of_a_secret_is_declared_as_one():
    for name in all_options():
        for spec in (spec_of(name), *spec_of(name).get("options", {}).values()):
            if any(words in str(spec["description"]) for words in ("in a Secret", "SecureOn password")):
                assert holds_secret(spec), name
