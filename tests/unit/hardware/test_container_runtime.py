import tempfile
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.plugins.module_utils.hardware import unix_calls
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.toml import flatten
from lab.bare_containerd import bare_containerd, config_text
from lab.stand_ins.container_runtimes import containerd_2, crio_reply, replying
from tests.hardware_support import Machine

TOOLKIT = "/usr/bin/nvidia-container-runtime"
K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
K3S_CONFIG = "agent/etc/containerd/config.toml"
SNAP = "/var/snap/microk8s"


@pytest.fixture
def machine():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Machine(Path(folder))
        made.write(TOOLKIT)
        yield made


def handler(name, program=TOOLKIT):
    return f"[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.{name}.options]\nBinaryName = '{program}'\n"


def kubeadm(machine):
    machine.run("containerd")
    machine.run("kubelet", "--container-runtime-endpoint=unix:///var/run/containerd/containerd.sock")
    return "/etc/containerd/config.toml", "/run/containerd/containerd.sock", None


def kubeadm_moved(machine):
    machine.run("containerd")
    machine.run("containerd", "-config", "/srv/cri.toml", "--address=/srv/cri.sock")
    machine.run("kubelet", "--config", "/etc/kubelet.yaml")
    machine.write("/etc/kubelet.yaml", "containerRuntimeEndpoint: unix:///srv/cri.sock\n# containerRuntimeEndpoint: /x")
    return "/srv/cri.toml", "/srv/cri.sock", None


def k3s_with_wiped_arguments(machine):
    machine.run("containerd")
    machine.run("containerd", parent=machine.run("k3s-agent"), program="/mnt/big/data/0a1b/bin/k3s", service="x")
    return f"/mnt/big/{K3S_CONFIG}", K3S_SOCKET, "k3s"


def k3s_seen_without_root(machine):
    machine.run("containerd", service="k3s")
    machine.write("/etc/rancher/k3s/config.yaml", "data-dir: /old")
    machine.write("/etc/rancher/k3s/config.yaml.d/disk.yaml", '"data-dir": "/mnt/big/"  # the large disk')
    return f"/mnt/big/{K3S_CONFIG}", K3S_SOCKET, "k3s"


def rke2(machine):
    machine.run("containerd", "--config", "/var/run/docker/containerd/containerd.toml", service="docker")
    machine.run("containerd", "-c", f"/data/{K3S_CONFIG}", parent=machine.run("rke2"))
    machine.run("kubelet", "--config-dir=/data/agent/etc/kubelet.conf.d")
    machine.write("/data/agent/etc/kubelet.conf.d/00-defaults.conf", f"containerRuntimeEndpoint: unix://{K3S_SOCKET}")
    return f"/data/{K3S_CONFIG}", K3S_SOCKET, "rke2"


def k0s(machine):
    machine.run("containerd")
    machine.run("containerd", "--address=/run/k0s/containerd.sock", "--config=/etc/k0s/containerd.toml")
    machine.write("/etc/k0s/containerd.toml", 'imports = [\n  "/run/k0s/containerd-cri.toml", # merged\n]')
    machine.write("/etc/k0s/containerd.d/added-later.toml", handler("nvidia"))
    return "/run/k0s/containerd-cri.toml", "/run/k0s/containerd.sock", "k0s"


def microk8s(machine):
    socket = f"{SNAP}/common/run/containerd.sock"
    machine.run("containerd")
    machine.run("containerd", "--config", f"{SNAP}/current/args/containerd.toml", "--address", socket)
    machine.run("kubelite", f"--kubelet-args-file={SNAP}/7/args/kubelet")
    machine.write(f"{SNAP}/7/args/kubelet", "--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock")
    machine.path(f"{SNAP}/current").symlink_to(f"{SNAP}/7")
    return f"{SNAP}/7/args/containerd.toml", socket, "microk8s"


LAYOUTS = [kubeadm, kubeadm_moved, k3s_with_wiped_arguments, k3s_seen_without_root, rke2, k0s, microk8s]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_config_that_the_kubelets_runtime_reads_counts(machine, layout):
    for unread in ("/etc/containerd/config.toml", "/etc/containerd/old.toml", f"/var/lib/rancher/k3s/{K3S_CONFIG}"):
        machine.write(unread, handler("nvidia"))
    config, _socket, distribution = layout(machine)
    machine.write(config, handler("runc", ""))
    assert (machine.runtime["handlers"], machine.runtime["distribution"]) == (["runc"], distribution)
    assert machine.facts["nvidia_runtime"] == {"installed": True, "handler": False}
    machine.write(config, handler("gpu"))
    assert (machine.runtime["nvidia_handler"], machine.runtime["answered"]) == ("gpu", False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_runtimes_answer_beats_a_config_that_was_edited_since(machine, layout):
    config, socket, _distribution = layout(machine)
    machine.write(config, handler("nvidia"))
    with containerd_2(machine.path(socket), {"runc": ""}, "runc"):
        runtime = machine.runtime
    assert (runtime["answered"], runtime["handlers"], runtime["nvidia_awaits_restart"]) == (True, ["runc"], True)


def test_the_kubelets_socket_is_asked_whatever_the_runtimes_program_is_called(machine):
    machine.run(".containerd-wra")
    machine.run("kubelet", "--container-runtime-endpoint=unix:///srv/cri.sock")
    with containerd_2(machine.path("/srv/cri.sock"), {"runc": "", "nvidia": TOOLKIT}, "runc"):
        runtime = machine.runtime
    assert (runtime["answered"], runtime["nvidia_handler"]) == (True, "nvidia")


def test_a_real_containerd_is_asked(machine, tmp_path):
    config, socket, _distribution = k3s_with_wiped_arguments(machine)
    # So many that the reply is larger than HTTP/2 lets a server send unasked.
    names = [f"other-{number}" for number in range(300)]
    handlers = "".join(f'[.{name}]\nruntime_type = "io.containerd.runc.v2"\n' for name in [*names, "gpu"])
    machine.write(config, config_text(tmp_path, f'{handlers}[.gpu.options]\nBinaryName = "{TOOLKIT}"', default="gpu"))
    from_config = machine.runtime
    with bare_containerd(tmp_path, machine.path(config), machine.path(socket)):
        machine.write(config, config_text(tmp_path, ""))
        runtime = machine.runtime
        with pytest.raises(ConnectionError, match="refuses"):
            unix_calls.grpc_call(machine.path(socket), "/runtime.v1.RuntimeService/Nothing", b"")
    assert (runtime["nvidia_handler"], runtime["default_handler"]) == ("gpu", "gpu")
    assert runtime["handlers"] == sorted([*names, "gpu", "runc"])
    assert runtime == {**from_config, "answered": True}


def test_crio_is_asked_and_not_the_containerd_that_docker_brought(machine):
    machine.run("containerd")
    machine.run("crio")
    machine.write("/etc/crio/crio.conf.d/10-socket.conf", '[crio.api]\nlisten = "/srv/crio.sock"')
    with replying(machine.path("/srv/crio.sock"), crio_reply({"crun": "/usr/bin/crun", "gpu": TOOLKIT}, "crun")):
        runtime = machine.runtime
    assert (runtime["name"], runtime["nvidia_handler"], runtime["default_handler"]) == ("cri-o", "gpu", "crun")


def test_a_runtime_that_is_not_the_kubelets_does_not_count(machine):
    machine.write("/etc/containerd/config.toml", handler("nvidia"))
    machine.run("containerd")
    machine.run("kubelet", "--container-runtime-endpoint", "unix:///run/cri-dockerd.sock")
    assert (machine.runtime["name"], machine.runtime["handlers"]) == (None, [])


def test_a_runtime_inside_a_container_does_not_count(machine):
    machine.write("/etc/containerd/config.toml", handler("nvidia"))
    machine.run("containerd", parent=machine.run("k3s", in_container=True), in_container=True)
    machine.run("containerd")
    assert machine.runtime["nvidia_handler"] == "nvidia"


def test_where_nothing_runs_a_distributions_config_comes_first(machine):
    machine.write("/etc/containerd/config.toml", handler("nvidia"))
    machine.write(f"/var/lib/rancher/k3s/{K3S_CONFIG}", handler("runc", ""))
    assert machine.runtime["handlers"] == ["runc"]


@pytest.mark.parametrize("name", ["containerd", "crio"])
@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 404 Not Found\r\n\r\n", b"\0\0\6\0\1\0\0\0\1\0\0\0\0\1\xff"])
def test_a_runtime_that_gives_no_answer_is_judged_by_its_config(machine, name, reply):
    machine.run(name, "--address=/cri.sock", "--listen=/cri.sock", "--config=/cri.toml")
    machine.write("/cri.toml", handler("nvidia"))
    with replying(machine.path("/cri.sock"), reply):
        assert (machine.runtime["answered"], machine.runtime["nvidia_handler"]) == (False, "nvidia")


@pytest.mark.parametrize(
    ("config", "chosen"),
    [
        (handler("nvidia-container-runtime", "nvidia-container-runtime"), "nvidia-container-runtime"),
        (handler("a-cdi", f"{TOOLKIT}.cdi") + handler("plain"), "plain"),
        (handler("gpu") + handler("nvidia"), "nvidia"),
        (handler("gpu") + handler("nvidia", "/usr/local/nvidia/toolkit/nvidia-container-runtime"), "gpu"),
        (handler("nvidia", "/usr/sbin/runc"), None),
        (handler("kata-qemu-nvidia-gpu", "kata-runtime"), None),
        ('disabled_plugins = ["cri"]\n' + handler("nvidia"), None),
        ('imports = ["conf.d/*.toml", "config.toml"]', "imported"),
    ],
)
def test_which_handler_is_nvidias(machine, config, chosen):
    kubeadm(machine)
    machine.write(f"{TOOLKIT}.cdi")
    machine.write("/etc/containerd/conf.d/99-nvidia.toml", handler("imported"))
    machine.write("/etc/containerd/config.toml", config)
    assert machine.runtime["nvidia_handler"] == chosen


def test_a_toolkit_in_a_folder_of_its_own_is_installed(machine):
    machine.path("/opt/gpu").mkdir()
    machine.path(TOOLKIT).rename(machine.path("/opt/gpu/nvidia-container-runtime"))
    assert not machine.facts["nvidia_runtime"]["installed"]
    machine.write("/etc/containerd/config.toml", handler("nvidia", "/opt/gpu/nvidia-container-runtime"))
    assert machine.facts["nvidia_runtime"]["installed"]


@pytest.mark.parametrize(
    ("process", "path", "text", "root_dir"),
    [
        (["kubelet", "--root-dir", "/data/kubelet/"], "/x", "", "/data/kubelet"),
        (["kubelet", "--cert-root-dir=/certs"], "/x", "", None),
        (["k3s-agent"], "/etc/rancher/k3s/config.yaml", 'kubelet-arg: ["v=2", "root-dir=/data/k"]', "/data/k"),
        (["k3s", "agent", "--kubelet-arg=root-dir=/data/k"], "/x", "", "/data/k"),
        (["kubelite"], f"{SNAP}/current/args/kubelet", "--root-dir=${SNAP_COMMON}/k", f"{SNAP}/common/k"),
        (["k3s-agent"], "/proc/net/unix", "00: 02 00 00010000 0001 01 9 /my disk/pod-resources/31\n", "/my disk"),
    ],
)
def test_the_kubelets_root(machine, process, path, text, root_dir):
    machine.run(*process)
    machine.write(path, text)
    assert machine.facts["kubelet"]["root_dir"] == root_dir


def test_toml_is_read_as_the_standard_library_reads_it():
    text = """
        top = "a # b"  # [not.a.table]
        list = ['x',
            "]", # comment
        ]
        [ a . "b.c" . 'd' ]
        long = '''one
        [two]'''
        dotted.key = "="
        inline = { e = "1", f = { g = ["2", "3"] }, empty = {} }
        last = ""
    """.replace("\n", "\r\n", 3)

    def leaves(table, path=()):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from leaves(value, (*path, key))
            else:
                yield (*path, key), value if isinstance(value, list) else [value]

    assert {key: value for key, value in flatten(text).items() if value} == dict(leaves(tomllib.loads(text)))


@given(st.text("[]{}=,.\n\"'#a ", max_size=30))
def test_broken_toml_is_read_without_an_error(text):
    assert all(isinstance(values, list) for values in flatten(text).values())
