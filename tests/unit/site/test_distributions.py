"""Plans for nodes whose container runtimes, kubelets and GPUs are not the usual ones."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.status import status
from lab.samples import make_gpu, make_runtime
from tests.support import EmptyCluster, make_machine, make_site, role_settings

MICROK8S = "nvidia-container-runtime"
DRIVER_ROLES = ["nvidia_gpu_plugin", "gpu_exporter", "gpu_health"]


def gpu_machine(node, handler="nvidia", root_dir=None, variables=None, ready=True, **runtime):
    hardware = {**make_runtime(handler, **runtime), "kubelet": {"root_dir": root_dir, "runtime_socket": None}}
    return make_machine(node, gpus=[make_gpu()], hardware=hardware, variables=variables, ready=ready)


def runtime_class(name, handler):
    return {"kind": "RuntimeClass", "metadata": {"name": name}, "handler": handler}


class Run:
    """Plans roles in turn, each seeing the labels of those before it."""

    def __init__(self, machines, *objects, **shared):
        self.site = make_site(machines, EmptyCluster(*objects), **shared)
        self.created = [obj for obj in self.plan("metalwake").objects if obj["kind"] == "RuntimeClass"]
        self.handlers = {
            obj["metadata"]["name"]: obj["handler"] for obj in [*objects, *self.created] if "handler" in obj
        }
        self.discovery = self.plan("discovery")

    def plan(self, role, **settings):
        result = COMPONENTS[role].plan(self.site, role_settings(role, **settings))
        for machine in self.site.machines:
            machine.labels.update(result.node_labels.get(machine.name, {}))
        return result

    def pods(self, role, **settings):
        """The one pod with NVIDIA's driver that each node gets."""
        sets = [obj for obj in self.plan(role, **settings).objects if obj["kind"] == "DaemonSet"]
        assert len({obj["metadata"]["name"] for obj in sets}) == len(sets)
        specs = [obj["spec"]["template"]["spec"] for obj in sets if "NVIDIA_VISIBLE_DEVICES" in str(obj)]
        found = {}
        for machine in self.site.machines:
            [found[machine.name]] = (spec for spec in specs if fits(spec, machine.labels))
        return found

    def handler_by_node(self, role):
        classes = {node: spec.get("runtimeClassName") for node, spec in self.pods(role).items()}
        return {node: name and self.handlers[name] for node, name in classes.items()}


def fits(spec, labels):
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    return not required or any(
        all(labels.get(each["key"]) in each.get("values", [None]) for each in term["matchExpressions"])
        for term in required["nodeSelectorTerms"]
    )


@pytest.mark.parametrize("role", DRIVER_ROLES)
@pytest.mark.parametrize("theirs", [[], [runtime_class("nvidia", "nvidia")], [runtime_class("nvidia", "elsewhere")]])
def test_each_node_gets_its_own_handler(role, theirs):
    machines = [
        gpu_machine("kubeadm"),
        gpu_machine("microk8s", MICROK8S),
        gpu_machine("shared", MICROK8S, variables={"gpu_shared_across_max_pods": 2}),
        gpu_machine("custom", "gpu"),
        gpu_machine("default", "runc", default_handler="runc"),
    ]
    wanted = {"kubeadm": "nvidia", "microk8s": MICROK8S, "shared": MICROK8S, "custom": "gpu", "default": None}
    run = Run(machines, *theirs)
    assert run.handler_by_node(role) == wanted
    assert not run.plan(role).not_waited_for


def test_on_microk8s_the_class_is_still_called_nvidia_and_nothing_is_split():
    run = Run([gpu_machine("a", MICROK8S), gpu_machine("b", MICROK8S)])
    assert run.handlers == {"nvidia": MICROK8S}
    assert "affinity" not in run.pods("gpu_exporter")["a"]
    assert not any("handler" in label for label in run.site.machines[0].labels)
    assert run.plan("nvidia_gpu_plugin").notes == [
        "A pod that asks for nvidia.com/gpu also needs runtimeClassName: nvidia."
    ]


def test_no_class_is_asked_of_pods_where_nvidia_is_the_default():
    run = Run([gpu_machine("a", default_handler="nvidia")])
    assert run.plan("nvidia_gpu_plugin").notes == []
    assert run.handlers == {"nvidia": "nvidia"}


@pytest.mark.parametrize(
    ("runtime", "cure"),
    [
        ({"distribution": "k3s"}, "Restart k3s"),
        ({"distribution": "k0s"}, "/etc/k0s/containerd.d"),
        ({"distribution": "microk8s"}, "containerd-template.toml"),
        ({"config": "/srv/cri.toml"}, "--runtime=containerd --config=/srv/cri.toml"),
        ({"name": "cri-o"}, "--runtime=crio"),
        ({"nvidia_awaits_restart": True}, "added after the runtime started. Restart containerd"),
    ],
)
def test_a_missing_handler_is_named_with_the_distributions_cure(runtime, cure):
    run = Run([gpu_machine("good"), gpu_machine("bad", None, **runtime)])
    result = run.plan("nvidia_gpu_plugin")
    [warning] = result.warnings
    assert (warning.partition(":")[0], result.not_waited_for) == ("bad", {"bad"})
    assert cure in warning
    assert cure in status(run.site)["report"]


@pytest.mark.parametrize(
    ("machine", "listed", "has_handler"),
    [
        (gpu_machine("from-config", answered=False), ["", "runc"], False),
        (gpu_machine("asleep", None, ready=False), ["", "runc", "nvidia"], True),
        (gpu_machine("asked-just-now"), ["", "runc"], True),
    ],
)
def test_the_nodes_list_of_handlers_counts_unless_the_runtime_has_just_answered(machine, listed, has_handler):
    machine.node["status"]["runtimeHandlers"] = [{"name": name} for name in listed]
    assert bool(Run([gpu_machine("good"), machine]).plan("nvidia_gpu_plugin").warnings) != has_handler


def test_a_chosen_class_holds_everywhere_and_is_checked():
    run = Run([gpu_machine("a", "gpu"), gpu_machine("b")], runtime_class("mine", "gpu"), nvidia_runtime_class="mine")
    assert (run.handler_by_node("nvidia_gpu_plugin"), run.created) == ({"a": "gpu", "b": "gpu"}, [])
    [warning] = run.plan("nvidia_gpu_plugin").warnings
    assert warning.startswith("b: the RuntimeClass mine needs the handler gpu")


def test_the_exporter_follows_each_kubelets_root_within_the_users_affinity():
    machines = [gpu_machine("a"), gpu_machine("b", root_dir="/data/k"), gpu_machine("c", MICROK8S, root_dir="/data/k")]
    term = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    pods = Run(machines).pods("gpu_exporter", affinity=affinity, fullname_override="x" * 53)
    folders = [
        volume["hostPath"]["path"]
        for spec in pods.values()
        for volume in spec["volumes"]
        if volume["name"] == "pod-resources"
    ]
    assert folders == ["/var/lib/kubelet/pod-resources", "/data/k/pod-resources", "/data/k/pod-resources"]
    assert not fits(pods["a"], {})


def test_the_device_plugins_folder_does_not_move_with_the_kubelets_root():
    [spec] = Run([gpu_machine("a", root_dir="/data/k")]).pods("nvidia_gpu_plugin").values()
    assert spec["volumes"][0]["hostPath"]["path"] == "/var/lib/kubelet/device-plugins"


def test_a_gpu_that_we_cannot_drive_is_named():
    soc = {"pci_address": "", "platform_device": "1.gpu", "usable": False, "reason": "Not supported."}
    jetson = make_machine("jetson", gpus=[make_gpu(device_id="nvidia,ga10b", **soc)])
    pi = make_machine("pi", gpus=[{**make_gpu(device_id="brcm,2711-v3d", **soc), "vendor": "other"}])
    run = Run([jetson, pi])
    assert run.discovery.warnings == ["jetson: the nvidia GPU at 1.gpu cannot be used. Not supported."]
    assert "pi: the integrated GPU at 1.gpu cannot be used. Not supported." in run.discovery.notes
    assert "cannot use the NVIDIA GPUs of jetson" in run.plan("nvidia_gpu_plugin").notes[0]
    assert [row["gpus"] for row in status(run.site)["machines"]] == [
        "1 x nvidia GPU nvidia,ga10b (not usable)",
        "1 x integrated GPU brcm,2711-v3d (not usable)",
    ]


def test_a_withdrawn_gpu_is_named_and_not_waited_for():
    machine = gpu_machine("a")
    machine.node["status"]["capacity"]["nvidia.com/gpu"] = "8"
    machine.node["status"]["allocatable"]["nvidia.com/gpu"] = "7"
    run = Run([machine])
    result = run.plan("nvidia_gpu_plugin")
    assert result.not_waited_for == {"a"}
    assert "delete the plugin's pod" in result.warnings[0]
    assert "only 7 of its 8 nvidia GPUs" in status(run.site)["report"]


def test_a_plugin_that_is_still_starting_is_waited_for():
    machine = gpu_machine("a")
    machine.node["status"]["capacity"]["nvidia.com/gpu"] = "8"
    assert not Run([machine]).plan("nvidia_gpu_plugin").not_waited_for
    machine.node["status"]["conditions"].append({"type": "GPUResetRequired", "status": "True"})
    assert Run([machine]).plan("nvidia_gpu_plugin").not_waited_for == {"a"}


def intel_plan(operator_tag, mirror="", image=""):
    containers = [
        {"image": "proxy:9"},
        {"image": f"registry.invalid:5000/intel/intel-deviceplugin-operator{operator_tag}"},
    ]
    spec = {"template": {"spec": {"containers": containers}}}
    operator = {"kind": "Deployment", "metadata": {"name": "operator", "namespace": "intel"}, "spec": spec}
    run = Run([make_machine("a", gpus=[make_gpu("intel")])], operator, registry_mirror=mirror)
    kind = Kind("deviceplugin.intel.com/v1", "GpuDevicePlugin", "gpudeviceplugins", namespaced=False)
    run.site.cluster.kinds = lambda api_version: {kind.name: kind}
    return run.plan("intel_gpu_plugin", image=image)


@pytest.mark.parametrize(
    ("operator_tag", "mirror", "chosen", "image"),
    [
        (":0.37.1", "", "", None),
        (":0.37.1", "mirror.invalid", "", "mirror.invalid/intel/intel-gpu-plugin:0.37.1"),
        (":0.37.1@sha256:00", "mirror.invalid", "", "mirror.invalid/intel/intel-gpu-plugin:0.37.1"),
        ("@sha256:00", "mirror.invalid", "", None),
        (":0.9.0", "", "my/intel-gpu-plugin:0.36.0", "my/intel-gpu-plugin:0.36.0"),
    ],
)
def test_the_intel_plugin_is_never_older_than_its_operator(operator_tag, mirror, chosen, image):
    result = intel_plan(operator_tag, mirror, chosen)
    assert result.objects[0]["spec"].get("image") == image
    assert bool(result.warnings) == bool(mirror and not image)


def test_an_intel_image_that_the_operator_would_refuse_is_named():
    with pytest.raises(MetalwakeError, match=r"intel_gpu_plugin_image is .* refuses"):
        intel_plan(":0.37.1", image="my/intel-gpu-plugin:0.36.0")
