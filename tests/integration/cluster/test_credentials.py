"""What kubectl cannot be the measure for: our own sources of credentials, renewal, and secrets in errors."""

import base64
import json
import traceback

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import credentials
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, ApiError, Unreachable
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.api_support import PROXIED, kubeconfig, plugin, printing

AWX = {"K8S_AUTH_HOST": "https://127.0.0.1:<one>", "K8S_AUTH_API_KEY": "awx\n", "K8S_AUTH_SSL_CA_CERT": "<ca.crt>"}
SECRET = "hunter2hunter2"
ENCODED = base64.b64encode(SECRET.encode()).decode()


@pytest.fixture
def seen_by(rig):
    def ask(cluster):
        cluster.request("GET", "/version")
        return rig.seen[-1]

    return ask


def test_a_pods_token_is_read_again_when_the_kubelet_renews_it(rig, arrange, seen_by, monkeypatch, tmp_path):
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    arrange({}, KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT="<one>")
    with pytest.raises(Unreachable, match="no service account"):
        connect()
    arrange({"token": "first", "ca.crt": (rig.folder / "ca.crt").read_text()})
    cluster, sent = connect(), []
    for token in ("first", "second", "", "third"):
        arrange({"token": token})
        sent += seen_by(cluster)["authorization"]
    assert sent == ["Bearer first", "Bearer second", "Bearer second", "Bearer third"]


def test_a_pod_follows_its_clusters_authority_as_it_is_replaced(rig, arrange, seen_by, monkeypatch, tmp_path):
    def trust(name):
        arrange({"ca.crt": name and (rig.folder / name).read_text()})

    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    arrange({"token": "t"}, KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT="<one>")
    trust("stranger/ca.crt")
    cluster = connect()
    with pytest.raises(Unreachable, match="No secure connection"):
        seen_by(cluster)
    for name in ("ca.crt", ""):
        trust(name)
        assert seen_by(cluster)["server"] == "one"


def test_a_renewed_certificate_is_used_once_its_key_is_there(rig, arrange, client, seen_by):
    def save(user, suffix):
        arrange({f".kube/{suffix}": (rig.folder / f"{user}.{suffix}").read_text()})

    save("alice", "crt")
    save("alice", "key")
    cluster = client(kubeconfig({"client-certificate": "crt", "client-key": "key"}))
    users = [seen_by(cluster)["certificate"]]
    for suffix in ("crt", "key"):
        save("bob", suffix)
        users.append(seen_by(cluster)["certificate"])
    assert users == ["alice", "alice", "bob"]


@pytest.mark.parametrize(
    ("expiry", "runs"), [(None, "112"), ("2999-01-01T00:00:00Z", "112"), ("2001-01-01T00:00:00Z", "123")]
)
def test_a_plugin_runs_again_only_after_expiry_or_rejection(rig, client, expiry, runs):
    script = "echo >> runs; " + printing({"token": "$(wc -l < runs)", "expirationTimestamp": expiry})
    cluster = client(kubeconfig({"exec": plugin(script)}))
    cluster.request("GET", "/")
    rig.replies = [(401, {}, b"")]
    with pytest.raises(ApiError, match="rejects the credentials of the context c"):
        cluster.request("GET", "/")
    cluster.request("GET", "/")
    assert [seen["authorization"] for seen in rig.seen] == [[f"Bearer {run}"] for run in runs]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_of_credentials_as_editors_save_them(rig, arrange, client, seen_by, encoding):
    texts = {name: (rig.folder / name).read_text() for name in ("ca.crt", "alice.crt", "alice.key")} | {"token": "t\n"}
    arrange({f".kube/{name}": (text.replace("\n", "\r\n"), encoding) for name, text in texts.items()})
    user = {"tokenFile": "token", "client-certificate": "alice.crt", "client-key": "alice.key"}
    seen = seen_by(client(kubeconfig(user, {"certificate-authority": "ca.crt"})))
    assert (seen["authorization"], seen["certificate"]) == (["Bearer t"], "alice")


def test_an_embedded_key_leaves_no_file(client, seen_by, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    user = {"client-certificate-data": "<bob.crt:data>", "client-key-data": "<bob.key:data>"}
    assert seen_by(client(kubeconfig(user), scratch=str(scratch)))["certificate"] == "bob"
    assert list(scratch.iterdir()) == []


def test_the_real_server_sees_the_impersonated_user(control_plane, client):
    config = json.loads(control_plane.kubeconfig.read_text())
    details = {"as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"], "as-user-extra": {"x.test/y": ["1", "2"]}}
    config["users"][0]["user"] |= details
    cluster = client(config)
    review = cluster.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    groups = ["a, b", "c", "system:authenticated"]
    expected = {"username": "zoë", "uid": "7", "groups": groups, "extra": {"x.test/y": ["1", "2"]}}
    assert review["status"]["userInfo"] == expected
    with pytest.raises(ApiError, match='User "zoë" cannot list'):
        cluster.list(NODE)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"K8S_AUTH_HOST": "127.0.0.1:<one>/"}, {"authorization": ["Bearer awx"], "path": "/version"}),
        ({"K8S_AUTH_VERIFY_SSL": "False", "K8S_AUTH_SSL_CA_CERT": ""}, {"server": "one"}),
        ({"K8S_AUTH_CERT_FILE": "<bob.crt>", "K8S_AUTH_KEY_FILE": "<bob.key>"}, {"certificate": "bob"}),
        ({"K8S_AUTH_IMPERSONATE_USER": "u", "K8S_AUTH_IMPERSONATE_GROUPS": "a, b"}, {"impersonate-group": ["a", "b"]}),
        ({"K8S_AUTH_HOST": "api.invalid", "K8S_AUTH_PROXY": "127.0.0.1:<http>"}, {"server": "one"}),
        ({"KUBECONFIG": "two"}, {"server": "one"}),
        ({"K8S_AUTH_CONTEXT": "c"}, {"authorization": ["Bearer awx"]}),
        ({"K8S_AUTH_CONTEXT": "c", "KUBECONFIG": "one"}, {"authorization": ["Bearer awx"]}),
        ({"K8S_AUTH_KUBECONFIG": "one"}, {"authorization": ["Bearer token-of-c"]}),
        ({**dict.fromkeys(AWX, ""), "K8S_AUTH_KUBECONFIG": "~/two", "KUBECONFIG": "one"}, {"server": "two"}),
    ],
)
def test_the_auth_variables(arrange, seen_by, variables, expected):
    arrange({"one": kubeconfig(), "two": kubeconfig(server="two")}, **AWX | variables)
    assert expected.items() <= seen_by(connect()).items()


def test_the_kubeconfig_option_comes_before_the_auth_variables(arrange, seen_by):
    arrange({"two": kubeconfig(server="two")}, **AWX)
    assert seen_by(connect("two"))["server"] == "two"


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({**AWX, "K8S_AUTH_CONTEXT": "c"}, "K8S_AUTH_HOST is .*, but the context c"),
        ({**AWX, "K8S_AUTH_KUBECONFIG": "~/.kube/config"}, "K8S_AUTH_HOST is .*, but the context c"),
        ({"K8S_AUTH_API_KEY": "t"}, "K8S_AUTH_API_KEY works only with K8S_AUTH_HOST"),
        ({**AWX, "K8S_AUTH_PROXY_HEADERS_BASIC_AUTH": "u:p"}, "K8S_AUTH_PROXY_HEADERS_BASIC_AUTH is not supported"),
        ({**AWX, "K8S_AUTH_PROXY": "socks5://u@127.0.0.1:<socks>"}, "K8S_AUTH_PROXY must hold both"),
        ({**AWX, "K8S_AUTH_PROXY": f"socks5://u:{'p' * 256}@127.0.0.1:<socks>"}, "255 bytes at most"),
        ({**AWX, "K8S_AUTH_HOST": "api..invalid"}, "K8S_AUTH_HOST is not a URL"),
        ({"KUBECONFIG": "gone:~/.kube/config"}, r"Write \$HOME"),
    ],
)
def test_what_would_be_dropped_is_refused(arrange, variables, cause):
    arrange({".kube/config": kubeconfig(server="two")}, **variables)
    with pytest.raises(MetalwakeError, match=cause):
        connect()


def test_a_kubeconfig_has_the_limits_of_a_manifest(client):
    with pytest.raises(MetalwakeError, match=r"kubeconfig .* nested deeper"):
        client("a: " + "[" * 200 + "]" * 200)


def proxied(url):
    return kubeconfig(cluster={"proxy-url": url})


def running(script, **fields):
    return kubeconfig({"exec": plugin(script, **fields)})


BROKEN_FILES = [
    *(
        f"users:\n- user:\n    token: {value}"
        for value in (f'"{SECRET}', f"*{SECRET}", f"!!int {SECRET}", f"{SECRET}: a")
    ),
    SECRET,
    f"token: {SECRET}\0",
    *(kubeconfig({"token": value}) for value in (f"{SECRET}\n", [SECRET], {SECRET: SECRET})),
    kubeconfig({"tokenFile": SECRET}),
    kubeconfig({"username": "u", "password": [SECRET]}),
    kubeconfig({"client-certificate": "<bob.crt>", "client-key": SECRET * 100}),
    *(kubeconfig({"client-certificate": "<bob.crt>", "client-key-data": value}) for value in (f"-{SECRET}", ENCODED)),
    kubeconfig({"auth-provider": {"name": "oidc", "config": {"id-token": SECRET, "refresh-token": SECRET}}}),
    kubeconfig(cluster={"server": f"https://u:{SECRET}@127.0.0.1:<one>"}),
    *(proxied(f"{scheme}://u:{SECRET}@127.0.0.1:<{scheme.rstrip('5')}>") for scheme in ("http", "https", "socks5")),
    *(proxied(f"http://u:{password}@127.0.0.1:<http>") for password in (f"{SECRET}/", f"@{SECRET}#", f"[{SECRET}")),
    *(proxied(url) for url in (f"http://u:{SECRET}", f"u:{SECRET}@127.0.0.1", f"http://u:{SECRET}@127.0.0.1:<closed>")),
    running(f"echo {SECRET}; echo {SECRET} >&2; exit 1"),
    running(f'echo \'{{"status": {{"token": "{SECRET}\''),
    running(printing({"token": [SECRET]})),
    running(printing({"token": SECRET, "expirationTimestamp": SECRET})),
    running(printing({"clientCertificateData": SECRET, "clientKeyData": SECRET})),
    running("true", env=[{"name": f"A={SECRET}", "value": SECRET}]),
    running("true", command=f"login --token {SECRET}"),
]
BROKEN_VARIABLES = [
    {"KUBECONFIG": json.dumps(kubeconfig({"token": SECRET}))},
    {"K8S_AUTH_KUBECONFIG": ENCODED * 30},
    {**AWX, "K8S_AUTH_API_KEY": f"{SECRET}\n{SECRET}"},
    {**AWX, "K8S_AUTH_CERT_FILE": "<bob.crt>", "K8S_AUTH_KEY_FILE": SECRET},
    {**AWX, "K8S_AUTH_PROXY": f"u:{SECRET}/@127.0.0.1:<http>"},
    {**AWX, "K8S_AUTH_HOST": f"{PROXIED}:<one>", "HTTPS_PROXY": f"ftp://u:{SECRET}@127.0.0.1:<http>"},
]


@pytest.mark.parametrize(
    ("config", "variables"),
    [*((config, {}) for config in BROKEN_FILES), *(("", variables) for variables in BROKEN_VARIABLES)],
    ids=range(len(BROKEN_FILES) + len(BROKEN_VARIABLES)),
)
def test_no_error_shows_a_secret(rig, arrange, capfd, config, variables):
    arrange({".kube/config": config}, **variables)
    rig.proxies_refuse = True
    with pytest.raises(MetalwakeError) as raised:
        connect().request("GET", "/version")
    shown = "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])
    assert [secret for secret in (SECRET, ENCODED) if secret in shown] == []


@pytest.mark.parametrize("body", [f'{{"message": "bad header Bearer {SECRET}"}}', f"<p>Bearer {SECRET}</p>"])
def test_a_token_that_a_gateway_repeats_is_not_shown(rig, client, body):
    rig.replies = [(400, {}, body.encode())]
    with pytest.raises(ApiError, match=r"bad header|400 Bad Request") as raised:
        client(kubeconfig({"token": SECRET})).request("GET", "/version")
    assert SECRET not in str(raised.value)
