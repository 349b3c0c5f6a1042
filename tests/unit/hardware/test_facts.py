import os
import socket
import stat
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware import nvidia
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.addresses import ipv4_addresses
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.facts import gather
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.nics import find_nics
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.tun import loads_at_boot
from lab.samples import make_gpu
from lab.stand_ins.nvml import scenario
from tests.nvml_support import nvml, nvml_build  # noqa: F401

NVIDIA, INTEL, AMD = "0x10de", "0x8086", "0x1002"


class Tree:
    def __init__(self, root):
        self.root = root
        (root / "sys").mkdir()

    def write(self, path, text=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
        return file

    def pci(self, address, pci_class, vendor, device="0x1234", driver=None, **attributes):
        for name, value in {"class": pci_class, "vendor": vendor, "device": device, **attributes}.items():
            folder = self.write(f"sys/bus/pci/devices/{address}/{name}", value).parent
        if driver:
            (folder / "driver").symlink_to(f"../../drivers/{driver}")
        return folder

    def interface(self, name, mac, *extras):
        for file, value in {"type": 1, "address": mac, "operstate": "up", **dict.fromkeys(extras, "")}.items():
            self.write(f"sys/class/net/{name}/{file}", value)

    @property
    def facts(self):
        return gather(self.root)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


@pytest.mark.parametrize(
    ("pci_class", "vendor_id", "driver", "vendor"),
    [
        ("0x030000", NVIDIA, "nvidia", "nvidia"),
        ("0x030200", NVIDIA, "nvidia", "nvidia"),
        ("0x030000", INTEL, "i915", "intel"),
        ("0x038000", INTEL, "xe", "intel"),
        ("0x030000", AMD, "amdgpu", "amd"),
        ("0x120000", AMD, "amdgpu", "amd"),
    ],
)
def test_a_gpu_is_found(tree, pci_class, vendor_id, driver, vendor):
    tree.write("sys/class/kfd/kfd")
    tree.pci("10000:0a:00.0", pci_class, vendor_id, driver=driver, numa_node=-1)
    found = {"vendor": vendor, "pci_address": "10000:0a:00.0", "device_id": "0x1234", "driver": driver, "usable": True}
    assert tree.facts["gpus"] == [found if vendor == "nvidia" else found | {"integrated": False}]


@pytest.mark.parametrize(
    ("pci_class", "vendor", "device"),
    [
        pytest.param("0x030000", "0x1a03", "0x2000", id="aspeed"),
        pytest.param("0x030000", "0x102b", "0x0536", id="matrox"),
        pytest.param("0x030000", AMD, "0x515e", id="es1000"),
        pytest.param("0x030000", "0x1af4", "0x1050", id="virtio"),
        pytest.param("0x040300", NVIDIA, "0x228b", id="audio"),
        pytest.param("0x068000", NVIDIA, "0x22a3", id="nvswitch"),
        pytest.param("0x120000", INTEL, "0x7d1d", id="npu"),
    ],
)
def test_what_is_no_gpu(tree, pci_class, vendor, device):
    tree.pci("0000:03:00.0", pci_class, vendor, device)
    assert tree.facts["gpus"] == []


@pytest.mark.parametrize(
    ("vendor", "driver", "words"),
    [
        (NVIDIA, "nouveau", "block nouveau"),
        (NVIDIA, "vfio-pci", "virtual machines"),
        (INTEL, None, "i915 or xe"),
        (AMD, "radeon", "Install amdgpu"),
        (AMD, "amdgpu", "/sys/class/kfd"),
    ],
)
def test_an_unusable_gpu_says_why(tree, vendor, driver, words):
    tree.pci("0000:01:00.0", "0x030000", vendor, driver=driver)
    [gpu] = tree.facts["gpus"]
    assert (gpu["usable"], gpu["driver"]) == (False, driver)
    assert words in gpu["reason"]


@pytest.mark.parametrize(("maker", "driver"), [("0x1ed5", "mtgpu"), ("0x1414", "dxgkrnl")])
def test_a_card_of_another_maker_is_named(tree, maker, driver):
    tree.pci("0000:01:00.0", "0x030200", maker, driver=driver)
    [gpu] = tree.facts["gpus"]
    assert (gpu["vendor"], gpu["vendor_id"], gpu["usable"]) == ("other", maker, False)
    assert "its maker's plugin" in gpu["reason"]


@pytest.mark.parametrize(
    ("name", "compatible", "vendors"),
    [
        ("17000000.gpu", "nvidia,ga10b", ["nvidia"]),
        ("17000000.gv11b", "nvidia,gv11b", ["nvidia"]),
        ("57000000.gpu", "nvidia,tegra210-gm20b\0nvidia,gm20b", ["nvidia"]),
        ("fb000000.mali", "rockchip,rk3588-mali\0arm,mali-valhall-csf", ["other"]),
        ("fec00000.v3d", "brcm,2711-v3d", ["other"]),
        ("3d00000.gpu", "qcom,adreno-635.0\0qcom,adreno", ["other"]),
        ("gpu", "brcm,bcm2711-vc5", []),
        ("3d6a000.gmu", "qcom,adreno-gmu", []),
        ("f080000.display", "arm,mali-dp500", []),
        ("13800000.display", "nvidia,tegra234-display", []),
    ],
)
def test_a_gpu_off_the_pci_bus_is_named_as_unsupported(tree, name, compatible, vendors):
    tree.write(f"sys/bus/platform/devices/{name}/of_node/compatible", f"{compatible}\0")
    gpus = tree.facts["gpus"]
    assert [gpu["vendor"] for gpu in gpus] == vendors
    assert all(not gpu["usable"] and "does not support" in gpu["reason"] for gpu in gpus)


@pytest.mark.parametrize(("vendor", "counted"), [(INTEL, ["0000:00:02.1", "0000:00:02.2"]), (NVIDIA, ["0000:00:02.0"])])
def test_a_split_card_is_not_counted_twice(tree, vendor, counted):
    tree.pci("0000:00:02.0", "0x030000", vendor, sriov_numvfs=2)
    for function in (1, 2):
        (tree.pci(f"0000:00:02.{function}", "0x030000", vendor) / "physfn").symlink_to("../0000:00:02.0")
    assert [gpu["pci_address"] for gpu in tree.facts["gpus"]] == counted


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("NVRM version: NVIDIA UNIX x86_64 Kernel Module  565.77  Wed Nov 27 23:33:08 UTC 2024", "565.77"),
        ("NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.82.07  Release Build", "580.82.07"),
    ],
)
def test_nvidia_details_from_proc(tree, line, version):
    tree.pci("0000:01:00.0", "0x030200", NVIDIA, driver="nvidia")
    tree.write("proc/driver/nvidia/version", f"{line}\nGCC version:  gcc version 12.2.0 ")
    tree.write("proc/driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t NVIDIA L4\nGPU UUID: \t GPU-????")
    [gpu] = tree.facts["gpus"]
    assert (gpu["model"], gpu["driver_version"]) == ("NVIDIA L4", version)
    assert "uuid" not in gpu


@pytest.fixture(params=["pynvml", "nvidia-smi"])
def ask_driver(request, nvml, monkeypatch):  # noqa: F811
    if request.param == "nvidia-smi":
        monkeypatch.setattr(nvidia.importlib.util, "find_spec", lambda name: None)
        monkeypatch.setenv("PATH", f"{Path(nvml.smi).parent}:{os.environ['PATH']}")

    def ask():
        gpu = make_gpu(pci_address="0000:ab:00.0")
        nvidia.add_details(Path("/"), [gpu])
        return gpu

    return ask


def test_nvidia_details_from_the_driver(nvml, ask_driver):  # noqa: F811
    nvml.play(scenario.data_centre(pci_address="0000:ab:00.0", name="Card", uuid="GPU-7", memory_total=3 << 30))
    gpu = ask_driver()
    assert (gpu["model"], gpu["uuid"], gpu["memory_bytes"]) == ("Card", "GPU-7", 3 << 30)
    assert "trouble" not in gpu


@pytest.mark.parametrize("fault", [{"error": 18}, {"hang": 1}])
def test_a_broken_driver_is_reported_and_hangs_nothing(nvml, ask_driver, monkeypatch, fault):  # noqa: F811
    monkeypatch.setattr(nvidia, "_DEADLINE_SECONDS", 1)
    nvml.set_driver(**fault)
    assert "reboot" in ask_driver()["trouble"]


@pytest.mark.parametrize(
    ("path", "text", "handler"),
    [
        ("etc/containerd/config.toml", '  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]', True),
        ("var/lib/rancher/k3s/agent/etc/containerd/config.toml", "[plugins.x.containerd.runtimes.'nvidia']", True),
        ("etc/crio/crio.conf.d/99-nvidia.conf", "[crio.runtime.runtimes.nvidia]", True),
        ("etc/containerd/config.toml", "# [plugins.x.containerd.runtimes.nvidia]", False),
    ],
)
def test_the_nvidia_runtime(tree, path, text, handler):
    tree.write(path, text)
    assert tree.facts["nvidia_runtime"] == {"installed": False, "handler": handler}
    tree.write("usr/bin/nvidia-container-runtime")
    assert tree.facts["nvidia_runtime"]["installed"]


def test_tun_that_is_a_module_not_yet_loaded(tree):
    tree.write("proc/sys/kernel/osrelease", "6.1.0")
    assert "no tun module" in tree.facts["tun"]["reason"]
    tree.write("lib/modules/6.1.0/modules.dep", "kernel/drivers/net/tun.ko.xz:")
    assert tree.facts["tun"] == {"usable": True, "loaded": False, "reason": None}


def test_tun_without_its_device(tree):
    tree.write("sys/class/misc/tun/dev", "10:200")
    assert "LXC" in tree.facts["tun"]["reason"]
    tree.write("dev/net/tun")
    assert "not the TUN device" in tree.facts["tun"]["reason"]


@pytest.mark.skipif(os.geteuid() != 0, reason="making a device file needs root")
def test_tun_loads_at_boot_only_while_our_file_names_it(tree):
    assert not loads_at_boot(tree.root)
    tree.write("etc/modules-load.d/metalwake-tun.conf", "# tun\n")
    assert not loads_at_boot(tree.root)
    tree.write("etc/modules-load.d/metalwake-tun.conf", "# mine\ntun\n")
    assert loads_at_boot(tree.root)


def test_tun_that_is_ready(tree):
    tree.write("sys/class/misc/tun/dev", "10:200")
    (tree.root / "dev/net").mkdir(parents=True)
    os.mknod(tree.root / "dev/net/tun", stat.S_IFCHR, os.makedev(10, 200))
    assert tree.facts["tun"] == {"usable": True, "loaded": True, "reason": None}


def test_a_bond_member_has_its_own_mac_and_the_address_of_the_bridge_above(tree):
    tree.interface("eno1", "00:00:5e:00:53:ff", "device/vendor", "upper_bond0")
    tree.write("sys/class/net/eno1/bonding_slave/perm_hwaddr", "00:00:5e:00:53:01")
    tree.interface("bond0", "00:00:5e:00:53:ff", "upper_br0")
    tree.interface("br0", "00:00:5e:00:53:ff")
    tree.interface("wlan0", "00:00:5e:00:53:02", "device/vendor", "phy80211")
    tree.write("sys/class/net/bonding_masters", "bond0")
    address = {"address": "192.0.2.5", "prefix": 24, "broadcast": "192.0.2.255"}
    [nic] = find_nics(tree.root, {"br0": [address]})
    assert (nic["name"], nic["mac"], nic["addresses"]) == ("eno1", "00:00:5e:00:53:01", [address])


def test_addresses_come_from_the_kernel():
    assert {"address": "127.0.0.1", "prefix": 8, "broadcast": "127.255.255.255"} in ipv4_addresses()["lo"]


def test_this_machine(tree):
    # Not the real root folder, where the test would talk to this machine's container runtime.
    (tree.root / "proc").mkdir()
    for name in ("cpuinfo", "meminfo", "sys"):
        (tree.root / "proc" / name).symlink_to(f"/proc/{name}")
    facts = tree.facts
    assert facts["hostname"] == socket.gethostname()
    assert facts["cpu"]["count"] == os.sysconf("SC_NPROCESSORS_ONLN")
    assert facts["memory"]["total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_a_wrong_root_is_refused(tmp_path):
    with pytest.raises(MetalwakeError, match="has no sys folder"):
        gather(tmp_path)


def test_the_module_ad_hoc_in_check_mode(tree, ansible):
    tree.pci("0000:00:02.0", "0x030000", INTEL, driver="i915")
    result = ansible("localhost", "--check", "-m", "metalwake.k8s.hardware_facts", "-a", f"root={tree.root}").result()
    assert result["changed"] is False
    assert [gpu["vendor"] for gpu in result["ansible_facts"]["metalwake_hardware"]["gpus"]] == ["intel"]
