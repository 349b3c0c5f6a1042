"""A machine as the supervisor runs it: its power, and its network card's ear for magic packets."""

from __future__ import annotations

import os
import subprocess
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from lab import cgroups, image_store, network, nvidia
from lab.errors import LabError
from lab.hardware import Nic
from lab.host import SHORT_COMMAND, SYSTEM_PATH, eventually, run, write
from lab.kernel_log import KernelLog
from lab.layout import MachineSpec
from lab.state import State

_BOOT_SCRIPT = Path(__file__).with_name("scripts") / "boot.sh"
# These act on the host's kernel. Without the first, systemd exits where it would power off.
_DROPPED_CAPABILITIES = "-sys_boot,-sys_time,-sys_module,-sys_rawio,-syslog,-wake_alarm,-audit_control"


class MachineStatus(TypedDict):
    is_on: bool
    armed: bool
    boots: int
    boot_id: str
    magic_packets: int


class Machine:
    def __init__(self, spec: MachineSpec, state: State, groups: Sequence[tuple[cgroups.Hierarchy, Path]]) -> None:
        self.spec = spec
        self._folder = state.machine(spec.name)
        self._groups = [(hierarchy, group / spec.name) for hierarchy, group in groups]
        self._nic = Nic(self._folder / "root")
        self._magic_pattern = network.magic_pattern(spec.mac)
        self._kernel_log = KernelLog()
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._boots = self._magic_packets = self._packets_to_drop = 0
        self._boot_id = ""
        self._fails_to_boot = False

    def status(self) -> MachineStatus:
        with self._lock:
            return MachineStatus(
                is_on=self._process is not None,
                armed=self._nic.armed,
                boots=self._boots,
                boot_id=self._boot_id,
                magic_packets=self._magic_packets,
            )

    def hear(self, frame: bytes) -> None:
        if self._magic_pattern not in frame:
            return
        with self._lock:
            self._magic_packets += 1
            if self._packets_to_drop:
                self._packets_to_drop -= 1
            elif self._process is None and self._nic.armed:
                self._boot()

    def press_power_button(self) -> None:
        with self._lock:
            if self._process is None:
                self._boot()
                return
        # This signal asks systemd for a clean power-off, and needs no D-Bus, which a booting machine lacks.
        self.run(["bash", "-c", "until [ -S /run/systemd/private ]; do sleep 0.1; done; kill -s RTMIN+4 1"])

    def cut_power(self) -> None:
        if process := self._process:
            process.kill()
            eventually(lambda: self._process is not process, 120, 0.05, what=f"{self.spec.name} to die")

    def drop_packets(self, count: int) -> None:
        with self._lock:
            self._packets_to_drop = count

    def fail_to_boot(self, failing: bool) -> None:
        self._fails_to_boot = failing

    def log_in_kernel(self, line: str) -> None:
        self._kernel_log.write(line)

    def run(self, command: Sequence[str], stdin: str = "") -> str:
        with self._lock:
            if (process := self._process) is None:
                raise LabError(f"{self.spec.name} is off.")
        namespaces = f"/proc/{process.pid}/ns"
        enter = [f"--pid={namespaces}/pid_for_children", f"--target={process.pid}", "-m", "-u", "-i", "-n"]
        confine = ("setpriv", "--bounding-set", _DROPPED_CAPABILITIES)
        env = {"PATH": SYSTEM_PATH, "HOME": "/root"}
        return run("nsenter", *enter, *confine, *command, stdin=stdin, env=env, timeout=SHORT_COMMAND)

    def import_images(self, archives: dict[str, str]) -> None:
        with self._lock:
            if self._process is None:
                image_store.import_into(self._folder / "containerd", {n: Path(a) for n, a in archives.items()})
                return
        copy = self._folder / "root/var/tmp/image.tar"
        for name, archive in archives.items():
            copy.write_bytes(Path(archive).read_bytes())
            self.run(["ctr", "--namespace=k8s.io", "images", "import", "--index-name", name, "/var/tmp/image.tar"])
            copy.unlink()

    def _boot(self) -> None:
        if self._fails_to_boot:
            return
        self._nic.reset(self.spec.mac)
        nvidia.boot(self._folder)
        self._kernel_log.clear()
        self._boot_id = str(uuid.uuid4())
        write(self._folder / "proc/sys/kernel/random/boot_id", f"{self._boot_id}\n")
        network.plug_in(self.spec, self._folder / "network")
        hierarchies: list[str] = []
        for hierarchy, group in self._groups:
            cgroups.create(group)
            hierarchies += [hierarchy.folder, hierarchy.controllers, str(group)]
        isolate = ("unshare", "--pid", "--fork", "--kill-child", "--mount", "--uts", "--ipc")
        firmware = {"DROPPED_CAPABILITIES": _DROPPED_CAPABILITIES, "KERNEL_LOG": self._kernel_log.path}
        process = subprocess.Popen(
            ["nsenter", "--net=network", *isolate, "sh", _BOOT_SCRIPT, *hierarchies],
            cwd=self._folder,
            env={"PATH": SYSTEM_PATH, **firmware},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._process = process
        self._boots += 1
        print(f"{self.spec.name} is on", flush=True)
        threading.Thread(target=self._follow, args=[process], daemon=True).start()
        # Until its root has changed, a command meant for the machine would run on the host's files.
        eventually(lambda: process.poll() is not None or self._has_own_root(process), 120, 0.05, what="a boot")

    def _has_own_root(self, process: subprocess.Popen[bytes]) -> bool:
        return os.access(f"/proc/{process.pid}/root/var/lib/nic", os.F_OK)

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        with self._lock:
            network.unplug(self.spec, self._folder / "network")
            cgroups.remove([group for _hierarchy, group in self._groups])
            self._process = None
            print(f"{self.spec.name} is off (exit status {process.returncode})", flush=True)
            reboot = self._folder / "root/var/lib/reboot-requested"
            if reboot.exists():
                reboot.unlink()
                self._boot()
