import json
import os

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import SECRET
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))


def test_ad_hoc_with_awx_credentials(ansible, control_plane, cluster, namespace, tmp_path):
    source = tmp_path / "set.yml"
    source.write_text("\ufeffapiVersion: v1\r\nkind: Secret\r\nmetadata: {name: s}\r\nstringData: {k: hunter2}\r\n")
    credentials = {
        "K8S_AUTH_HOST": control_plane.url,
        "K8S_AUTH_API_KEY": control_plane.admin_token,
        "K8S_AUTH_SSL_CA_CERT": control_plane.ca_file,
        "K8S_AUTH_VERIFY_SSL": "True",
    }
    call = ["localhost", "-m", "metalwake.k8s.apply", "-a", f"name=app namespace={namespace} src={source}"]
    checked = ansible(*call, "--check", "--diff", "-vvv", env=credentials)
    assert "+  k: (hidden, new)" in checked.output
    assert "hunter2" not in checked.output
    assert "aHVudGVy" not in checked.output
    assert cluster.get(SECRET, "s", namespace) is None
    assert ansible(*call, env=credentials).result()["changes"] == [
        {"object": f"Secret {namespace}/s", "action": "created"}
    ]
    assert ansible(*call, env=credentials).result()["changed"] is False


def test_a_failed_wait_still_reports_the_change(ansible, control_plane, namespace):
    spec = {"containers": [{"name": "c", "image": "none.invalid/c"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    arguments = {"name": "app", "namespace": namespace, "definitions": [pod], "wait_timeout": "0"}
    call = ["localhost", "-m", "metalwake.k8s.apply", "-a", json.dumps(arguments)]
    result = ansible(*call, "-e", f"metalwake_kubeconfig={control_plane.kubeconfig}").result()
    assert result["changed"] is True
    assert "pod p: not ready yet" in result["msg"]


def test_no_cluster(tmp_path):
    with pytest.raises(MetalwakeError, match=f"no kubeconfig at {tmp_path}/missing. Set KUBECONFIG"):
        connect()


def test_an_unknown_context(control_plane):
    with pytest.raises(MetalwakeError, match=r"nowhere.*get-contexts"):
        connect(str(control_plane.kubeconfig), "nowhere")


@pytest.mark.parametrize("text", ["token: [hunter2", "hunter2", ""])
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(MetalwakeError, match=f"kubeconfig {tmp_path}/config") as raised:
        connect(str(tmp_path / "config"))
    assert "hunter2" not in str(raised.value)


def test_the_servers_certificate_is_checked_and_a_bad_token_is_named(control_plane, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", control_plane.url)
    monkeypatch.setenv("K8S_AUTH_API_KEY", "expired")
    with pytest.raises(MetalwakeError, match="CERTIFICATE_VERIFY_FAILED"):
        connect().list(SECRET)
    monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(control_plane.ca_file))
    with pytest.raises(MetalwakeError, match="rejects the credentials"):
        connect().list(SECRET)
