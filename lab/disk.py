"""Installs a machine: an overlay on the Debian tree, with its identity, its login and its drivers."""

from __future__ import annotations

import shutil
from pathlib import Path

from lab import debian, hardware, image_store, nvidia
from lab.host import run, write
from lab.layout import LOGIN_USER, MachineSpec
from lab.state import State

_HERE = Path(__file__).parent
# These would change the host's kernel, or only waste time.
_MASKED = """
    systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service systemd-pstore.service
    systemd-remount-fs.service systemd-journald-audit.socket modprobe@.service proc-sys-fs-binfmt_misc.automount
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount
    dev-hugepages.mount getty.target console-getty.service timers.target e2scrub_reap.service
"""
# What the kubelet would otherwise write to the host's kernel. boot.sh mounts these over /proc.
_SHOWN_IN_PROC = {
    "sys/vm/overcommit_memory": 1,
    "sys/vm/panic_on_oom": 0,
    "sys/kernel/panic": 10,
    "sys/kernel/panic_on_oops": 1,
    "sys/kernel/keys/root_maxkeys": 1000000,
    "sys/kernel/keys/root_maxbytes": 25000000,
    "sysrq-trigger": "",
}


def install(spec: MachineSpec, state: State) -> None:
    folder = state.machine(spec.name)
    root = folder / "root"
    shutil.copytree(_HERE / "machine_files", folder / "upper", copy_function=shutil.copyfile)
    # Modes in a checkout follow its owner's umask, and sshd and sudo mind them.
    run("chmod", "-R", "u=rwX,go=rX", folder / "upper")
    for name in ("root", "work"):
        (folder / name).mkdir()
    layers = f"lowerdir={debian.machine_tree()},upperdir={folder}/upper,workdir={folder}/work"
    run("mount", "-t", "overlay", "-o", layers, spec.name, root)

    for unit in _MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    for name, value in _SHOWN_IN_PROC.items():
        write(folder / "proc" / name, f"{value}\n")
    _write_identity(spec, root)
    _add_login(root, state)
    _add_hardware(spec, folder)
    image_store.clone(state.image_store, folder / "containerd")


def make_ssh_key(path: Path) -> None:
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path)


def host_key(root: Path) -> Path:
    return root / "etc/ssh/ssh_host_ed25519_key"


def _write_identity(spec: MachineSpec, root: Path) -> None:
    files = {
        "hostname": f"{spec.name}\n",
        "machine-id": f"{spec.machine_id}\n",
        # With no name server and its own name listed, no look-up waits for a time-out.
        "hosts": f"127.0.0.1 localhost\n{spec.address} {spec.name}\n",
        "resolv.conf": "",
    }
    for name, text in files.items():
        (root / "etc" / name).unlink(missing_ok=True)
        write(root / "etc" / name, text)
    make_ssh_key(host_key(root))


def _add_login(root: Path, state: State) -> None:
    run("chroot", root, "useradd", "--create-home", "--shell=/bin/bash", "--password=*", LOGIN_USER)
    write(root / f"home/{LOGIN_USER}/.ssh/authorized_keys", state.ssh_key.with_suffix(".pub").read_text(), 0o600)
    run("chroot", root, "chown", "-R", f"{LOGIN_USER}:", f"/home/{LOGIN_USER}")
    write(root / "etc/sudoers.d/lab", f"{LOGIN_USER} ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440)


def _add_hardware(spec: MachineSpec, folder: Path) -> None:
    root = folder / "root"
    hardware.write_sysfs(spec, folder / "sys")
    hardware.write_devices(spec, folder / "dev")
    shutil.copy(hardware.nic_shim(), root / "usr/local/lib/libnic.so")
    write(root / "etc/ld.so.preload", "/usr/local/lib/libnic.so\n")
    if "nvidia" in spec.gpu_vendors:
        nvidia.install(spec, folder)
