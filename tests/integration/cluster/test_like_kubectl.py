"""The real kubectl and our client get the same files and environment. The servers must see no difference."""

import json
import os
import subprocess
from dataclasses import dataclass, field

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab import programs
from tests.api_support import EXEC_V1, PROXIED, kubeconfig, plugin, printing


@dataclass
class Case:
    files: dict
    env: dict = field(default_factory=dict)
    context: str | None = None


def single(user=None, cluster=None, files=None, **env):
    return Case({".kube/config": kubeconfig(user, cluster), **(files or {})}, env)


def text(content):
    return Case({".kube/config": content})


def merged(*configs, context=None):
    files = {f"file{number}": config for number, config in enumerate(configs)}
    return Case(files, {"KUBECONFIG": ":".join(files)}, context)


def behind(**env):
    return single(cluster={"server": f"https://{PROXIED}:<one>"}, **env)


def through(proxy, **env):
    return single(cluster={"server": "https://api.invalid:6443", "proxy-url": proxy}, **env)


def only(config, *keys):
    return {key: config[key] for key in keys}


STAGING, PRODUCTION = kubeconfig(name="staging"), kubeconfig(name="production", server="two")
YAML = yaml.safe_dump(STAGING)
ALICE = {"client-certificate": "<alice.crt>", "client-key": "<alice.key>"}
NO_AUTHORITY = {"certificate-authority": None}
PLUGIN = plugin(printing({"token": "from-plugin"}))
BETA = f"{EXEC_V1}beta1"
HTTP_PROXY = "http://127.0.0.1:<http>"
# The token is what the plugin was told, with the keys in any order.
TELLS_ITS_INPUT = printing({"token": "$(echo $KUBERNETES_EXEC_INFO | tr -d ' \\042' | tr ,{} '\\n' | sort | xargs)"})
TELLS_ITS_INPUT = TELLS_ITS_INPUT.replace("\\\\", "\\")

CONNECTS = {
    "the first file's current context": merged(STAGING, PRODUCTION),
    "the other way round": merged(PRODUCTION, STAGING),
    "a chosen context": merged(STAGING, PRODUCTION, context="production"),
    "a blank current context": merged({**STAGING, "current-context": ""}, PRODUCTION),
    "a file that only chooses": merged("current-context: production", STAGING, PRODUCTION),
    "empty files": merged("", STAGING, "# nothing\n", {"clusters": None, "users": []}),
    "the same names in both": merged(STAGING, kubeconfig({"token": "x", "as": "y"}, name="staging", server="two")),
    "entries spread over files": merged(*(only(STAGING, key) for key in STAGING)),
    "missing and repeated files": Case({"a": STAGING, "b": PRODUCTION}, {"KUBECONFIG": ":gone:b::a:b:"}),
    "KUBECONFIG before the home folder": Case({".kube/config": STAGING, "b": PRODUCTION}, {"KUBECONFIG": "b"}),
    "an empty KUBECONFIG": single(KUBECONFIG=""),
    "paths start at their own file": Case(
        {
            "a/config": only(STAGING, "current-context", "clusters", "contexts"),
            "b/config": only(kubeconfig({"tokenFile": "gone/../token"}, name="staging"), "users"),
            **{f"{folder}/token": f"in-{folder}" for folder in ("a", "b", ".")},
        },
        {"KUBECONFIG": "a/config:b/config"},
    ),
    "a broken entry that is not used": merged(STAGING, kubeconfig({"tokenFile": "gone", "exec": {}}, {"server": ""})),
    "a byte order mark and CRLF": text((YAML.replace("\n", "\r\n"), "utf-8-sig")),
    "UTF-16": text((YAML.replace("\n", "\r\n"), "utf-16")),
    "JSON with tabs and a byte order mark": text((json.dumps(STAGING, indent="\t"), "utf-8-sig")),
    "two documents": text(f"---\n{YAML}---\n{yaml.safe_dump(PRODUCTION)}"),
    "two files joined with cat": text(YAML + yaml.safe_dump(PRODUCTION)),
    "anchors and unknown fields": text("x: &a {token: merged}\n" + YAML.replace("token: token-of-staging", "<<: *a")),
    "a name like a date": text(YAML.replace("staging", "2024-01-01")),
    "a name like a time": text(YAML.replace("staging", "12:30")),
    "a token file": single({"tokenFile": "token"}, files={".kube/token": " from-file\r\n"}),
    "a token file before a token": single({"token": "t", "tokenFile": "token"}, files={".kube/token": "from-file"}),
    "a token when its file is gone": single({"token": "t", "tokenFile": "gone"}),
    "a password": single({"username": "u", "password": "pä:ss"}),
    "a certificate": single(ALICE),
    "embedded keys": single(
        {"client-certificate-data": "<bob.crt:data>", "client-key-data": "<bob.key:data>"},
        {**NO_AUTHORITY, "certificate-authority-data": "<ca.crt:data>"},
    ),
    "a certificate and a token": single({**ALICE, "token": "t"}),
    "impersonation": single(
        {
            "token": "t",
            "as": "zoë",
            "as-uid": "7",
            "as-groups": ["a, b", "c"],
            "as-user-extra": {"example.org/scopes": ["x", "y"]},
        }
    ),
    "an ID token": single(
        {
            "auth-provider": {
                "name": "oidc",
                "config": {
                    "client-id": "c",
                    "idp-issuer-url": "https://127.0.0.1:<closed>",
                    "id-token": "e30.eyJleHAiOjk5OTk5OTk5OTl9.c2ln",
                },
            }
        }
    ),
    "a plugin's token": single({"exec": PLUGIN, "as": "someone"}),
    "a plugin of v1beta1": single(
        {"exec": plugin(printing({"token": "t"}, BETA), apiVersion=BETA, interactiveMode=None)}
    ),
    "a plugin's certificate": single(
        {"exec": plugin("cat out")},
        files={
            "out": {
                "apiVersion": EXEC_V1,
                "kind": "ExecCredential",
                "status": {"clientCertificateData": "<bob.crt:json>", "clientKeyData": "<bob.key:json>"},
            }
        },
    ),
    "a plugin's variables": single(
        {"exec": plugin(printing({"token": "$A-$B"}), env=[{"name": "A", "value": "own"}])}, A="lost", B="kept"
    ),
    "a plugin beside its file": single(
        {"exec": {**PLUGIN, "command": "./login", "args": None}},
        files={".kube/login": f"#!/bin/sh\n{printing({'token': 'beside'})}"},
    ),
    "a plugin with a PATH of its own": single(
        {"exec": {**PLUGIN, "env": [{"name": "PATH", "value": "bin:/usr/bin:/bin"}]}},
        files={"bin/sh": f"#!/bin/sh\n{printing({'token': 'another program'})}"},
    ),
    "a plugin that is told the cluster": single(
        {"exec": plugin(TELLS_ITS_INPUT, provideClusterInfo=True)},
        {
            "tls-server-name": "api.invalid",
            "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}],
        },
    ),
    "a token before a plugin": single({"token": "t", "exec": PLUGIN}),
    "a certificate before a plugin": single({**ALICE, "exec": PLUGIN}),
    "a server with a path": single(cluster={"server": "https://127.0.0.1:<one>/k8s/clusters/c-1/"}),
    "no verification": single(cluster={**NO_AUTHORITY, "insecure-skip-tls-verify": True}),
    "the server's own certificate as the authority": single(cluster={"certificate-authority": "<server.crt>"}),
    "the system's authorities": single(cluster=NO_AUTHORITY, SSL_CERT_FILE="<ca.crt>"),
    "plain HTTP": single({"token": "t", "as": "u"}, {**NO_AUTHORITY, "server": "http://127.0.0.1:<plain>"}),
    "no scheme": single(cluster={**NO_AUTHORITY, "server": "127.0.0.1:<plain>"}),
    "an HTTP proxy": through("http://u:p%40ss@127.0.0.1:<http>"),
    "an HTTPS proxy": through("https://u:p@127.0.0.1:<https>"),
    "a SOCKS proxy": through("socks5://127.0.0.1:<socks>"),
    "a SOCKS proxy with a login": through("socks5://u:p%2F@127.0.0.1:<socks>"),
    "proxy-url before the environment": through(HTTP_PROXY, HTTPS_PROXY="socks5://127.0.0.1:<socks>", NO_PROXY="*"),
    "a proxy for plain HTTP": single(
        cluster={**NO_AUTHORITY, "server": "http://api.invalid/x", "proxy-url": "http://u:p@127.0.0.1:<http>"}
    ),
    "a server name through a proxy": single(
        cluster={"server": "https://other.invalid", "tls-server-name": "api.invalid", "proxy-url": HTTP_PROXY}
    ),
    "HTTPS_PROXY before https_proxy": behind(HTTPS_PROXY=HTTP_PROXY, https_proxy="socks5://127.0.0.1:<socks>"),
    "https_proxy with no scheme": behind(https_proxy="u:p@127.0.0.1:<http>"),
    "socks5h in the environment": behind(HTTPS_PROXY="socks5h://127.0.0.1:<socks>"),
    "proxies for other schemes": behind(HTTP_PROXY=HTTP_PROXY, ALL_PROXY=HTTP_PROXY),
    "no proxy for loopback": single(HTTPS_PROXY=HTTP_PROXY),
    "a network in NO_PROXY": behind(HTTPS_PROXY=HTTP_PROXY, no_proxy="a.invalid, 0.0.0.0/8"),
    "a port in NO_PROXY": behind(HTTPS_PROXY=HTTP_PROXY, NO_PROXY=f"{PROXIED}:<one>"),
    "near misses in NO_PROXY": behind(HTTPS_PROXY=HTTP_PROXY, NO_PROXY=f"{PROXIED}:1,.0.0,0,10.0.0.0/8"),
}

REFUSED = {
    "no file": (Case({}), "no kubeconfig at"),
    "no current context": (text({**STAGING, "current-context": ""}), "No context is current"),
    "an unknown current context": (merged("current-context: gone", STAGING), "no context gone"),
    "an unknown context": (merged(STAGING, context="gone"), "no context gone"),
    "an unknown cluster": (text({**STAGING, "clusters": []}), "no cluster staging"),
    "an unknown user": (text({**STAGING, "users": []}), "no user staging"),
    "a broken second file": (merged(STAGING, "a: ["), "file1.*line"),
    "a folder": (Case({"a/b": "", "c": STAGING}, {"KUBECONFIG": "c:a"}), "Is a directory"),
    "a manifest": (merged(STAGING, {"apiVersion": "v1", "kind": "Pod"}), "file1 is not a kubeconfig"),
    "a name used twice": (text({**STAGING, "users": STAGING["users"] * 2}), "Two users are named staging"),
    "a number as a token": (single({"token": 123}), "`token`.*quotes"),
    "a word that YAML reads as false": (text(YAML.replace("token-of-staging", "n")), "`token`.*quotes"),
    "a flag in quotes": (single(cluster={"insecure-skip-tls-verify": "false"}), "true or false"),
    "no server": (single(cluster={"server": ""}), "`server`.* missing"),
    "no credentials": (single({}), "no credentials"),
    "no token file": (single({"tokenFile": "gone"}), "`tokenFile`.*No such file"),
    "a token and a password": (single({"token": "t", "username": "u", "password": "p"}), "both a token and"),
    "a token of two lines": (single({"token": "a\nb"}), "`token`.*line break"),
    "no key": (single({"client-certificate": "<alice.crt>"}), "`client-key`.* missing"),
    "another's key": (single({**ALICE, "client-key": "<bob.key>"}), "belong together"),
    "a key given twice": (single({**ALICE, "client-key-data": "<alice.key:data>"}), "Remove one"),
    "groups without a user": (single({"token": "t", "as-groups": ["g"]}), "no user to impersonate"),
    "a removed provider": (single({"auth-provider": {"name": "gcp"}}), "gcp.*`exec` plugin"),
    "a plugin that fails": (single({"exec": plugin(f"{printing({'token': 't'})}\nexit 3")}), "exit code 3"),
    "a plugin that is absent": (single({"exec": {**PLUGIN, "command": "gone", "installHint": "Get it."}}), "Get it"),
    "a plugin that prints nothing": (single({"exec": plugin("true")}), "no ExecCredential"),
    "a plugin that gives no token": (single({"exec": plugin(printing({}))}), "must hold a token"),
    "a plugin of another version": (single({"exec": plugin(printing({"token": "t"}, BETA))}), "no ExecCredential"),
    "a plugin of v1alpha1": (single({"exec": {**PLUGIN, "apiVersion": f"{EXEC_V1}alpha1"}}), "`apiVersion`"),
    "a plugin with no mode": (single({"exec": {**PLUGIN, "interactiveMode": None}}), "`interactiveMode`"),
    "a plugin that needs a terminal": (single({"exec": {**PLUGIN, "interactiveMode": "Always"}}), "terminal"),
    "an authority and no verification": (single(cluster={"insecure-skip-tls-verify": True}), "contradicts"),
    "another authority": (single(cluster={"certificate-authority": "<stranger/ca.crt>"}), "No secure connection"),
    "an empty authority": (
        single(cluster={"certificate-authority": "ca"}, files={".kube/ca": ""}),
        "not a PEM certificate",
    ),
    "an authority that is a key": (single(cluster={"certificate-authority": "<ca.key>"}), "not a PEM certificate"),
    "another server name": (single(cluster={"tls-server-name": "other.invalid"}), "No secure connection"),
    "a server name that is none": (single(cluster={"tls-server-name": ".a..b"}), "`tls-server-name`"),
    "a proxy of an unknown kind": (through("socks4://127.0.0.1:<socks>"), "`proxy-url`.*socks5://"),
    "a proxy that is down": (single(cluster={"proxy-url": "http://127.0.0.1:<closed>"}), "through the proxy"),
}


@pytest.fixture(scope="module")
def program():
    """Found before `rig` moves the home folder, which holds the downloads."""
    return programs.find("kubectl")


@pytest.fixture
def kubectl(program, rig):
    def get_version(context):
        return subprocess.run(
            [program, "get", "--raw=/version", *([f"--context={context}"] if context else [])],
            # Without a server, kubectl would try port 8080 of this machine.
            env={**os.environ, "KUBERNETES_MASTER": rig.fill("http://127.0.0.1:<closed>")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return get_version


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
@pytest.mark.parametrize("name", CONNECTS)
def test_both_reach_the_same_server_as_the_same_user(rig, arrange, kubectl, name):
    case = CONNECTS[name]
    arrange(case.files, **case.env)
    done = kubectl(case.context)
    assert done.returncode == 0, done.stderr
    theirs = rig.seen
    rig.reset()
    assert connect(context=case.context).request("GET", "/version") == {"kind": "Answer"}
    assert rig.seen == theirs


@pytest.mark.parametrize("name", REFUSED)
def test_both_refuse_before_any_request(rig, arrange, kubectl, name):
    case, cause = REFUSED[name]
    arrange(case.files, **case.env)
    assert kubectl(case.context).returncode
    with pytest.raises(MetalwakeError, match=cause):
        connect(context=case.context).request("GET", "/version")
    assert rig.seen == []


@pytest.mark.parametrize(
    "proxy", [HTTP_PROXY, "https://127.0.0.1:<https>", "socks5://127.0.0.1:<socks>"], ids=["http", "https", "socks"]
)
def test_both_verify_the_server_behind_a_proxy(rig, arrange, kubectl, proxy):
    arrange(single(cluster={"server": "https://other.invalid", "proxy-url": proxy}).files)
    assert "x509" in kubectl(None).stderr
    with pytest.raises(MetalwakeError, match=r"No secure connection.*other\.invalid"):
        connect().request("GET", "/version")
    assert {seen.get("to") for seen in rig.seen} == {"other.invalid:443"}
