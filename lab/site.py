"""Starting the lab, ending it, and getting into it."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from lab import (
    base_images,
    cache,
    cgroups,
    debian,
    disk,
    hardware,
    image_store,
    images,
    nvidia,
    packages,
    programs,
    wheels,
)
from lab.client import Lab
from lab.errors import LabError, Unavailable
from lab.host import CHECKOUT, SYSTEM_PATH, eventually, locked, log_tail, run, write
from lab.layout import LOGIN_USER, MACHINES, SLEEPERS
from lab.state import DIRECTORY_VARIABLE, State

_HOST_PACKAGES = ("gcc", "libc6-dev", "iproute2", "openssh-client")


def up(state: State, upstream: Path | None = None, pull: bool = False) -> None:
    """Returns once every Node is Ready. If that fails or is interrupted, nothing is left behind."""
    _require_root()
    if upstream and not upstream.is_dir():
        raise LabError(f"{upstream} is not a folder. Name one that holds upstream programs or image archives.")
    with locked(cache.directory() / "up.lock"), ExitStack() as on_failure:
        if site_pid(state):
            raise LabError(f"A lab is already up in {state.directory}. End it with: python -m lab down")
        down(state)
        os.umask(0o022)
        _fill_cache()
        state.directory.mkdir(mode=0o700, parents=True)
        write(state.marker, json.dumps({"upstream": upstream and str(upstream.resolve()), "pull": pull}))
        on_failure.callback(down, state)
        _write_access(state)
        image_store.clone(base_images.store(), state.image_store)
        built = _build_images(state)
        _print_origins(built)
        image_store.import_into(state.image_store, {image.name: image.archive for image in built})
        print(f"Starting the control plane and {', '.join(spec.name for spec in MACHINES)}", flush=True)
        _start_supervisor(state)
        _wait_until_ready(state)
        on_failure.pop_all()


def down(state: State) -> None:
    """End the lab, or clear away what a crashed one left."""
    if not state.directory.exists():
        return
    _require_root()
    if not state.marker.exists() and any(state.directory.iterdir()):
        raise LabError(f"{state.directory} holds files that are not a lab's. Choose another folder with --state-dir.")
    # Ansible's idle SSH connections would keep the site's network namespace alive.
    for connection in state.ssh_connections.glob("*"):
        with suppress(LabError):
            run("ssh", "-F", "none", "-S", connection, "-O", "exit", "lab")
    if pid := site_pid(state):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not site_pid(state), 120, what="the supervisor to end")
    if state.cgroups.exists():
        cgroups.remove([Path(line) for line in state.cgroups.read_text().splitlines()])
    # The marker goes last, so that an interrupted `down` can be run again.
    run("rm", "-rf", "--one-file-system", *(path for path in state.directory.iterdir() if path != state.marker))
    shutil.rmtree(state.directory)


def reload_images(state: State) -> None:
    lab = Lab(state)
    lab.machine(MACHINES[0].name).status()
    built = _build_images(state)
    stand_ins = {image.name: image.archive for image in built if image.origin == images.STAND_IN}
    for spec in MACHINES:
        lab.machine(spec.name).import_images(stand_ins)


def site_pid(state: State) -> int | None:
    """The process that holds the site's namespaces, if it lives. Its start time tells it from a reuse of its id."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid, _space, started = state.site_process.read_text().partition(" ")
        if started and started == _start_time(int(pid)):
            return int(pid)
    return None


def require_inside(state: State) -> None:
    """Outside the site, the lab's packets and SSH calls would reach a real network."""
    pid = site_pid(state)
    if not (pid and Path("/proc/self/ns/net").samefile(f"/proc/{pid}/ns/net")):
        raise LabError("This must run inside a lab: python -m lab session -- COMMAND")


def entering(state: State, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and environment that run a command inside the site."""
    _require_root()
    if not (pid := site_pid(state)):
        raise LabError("The lab is down. Start it with: python -m lab up")
    # These would point Ansible at another cluster, or at a proxy that the site cannot reach.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("K8S_AUTH_") and not name.lower().endswith("_proxy")
    }
    return ["nsenter", f"--net=/proc/{pid}/ns/net", "--", *command], {
        **inherited,
        DIRECTORY_VARIABLE: str(state.directory),
        "PATH": os.pathsep.join([str(state.programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "KUBECONFIG": str(state.kubeconfig),
        "KUBECACHEDIR": str(state.directory / "kubectl-cache"),
        "ANSIBLE_INVENTORY": str(state.inventory),
        "ANSIBLE_REMOTE_USER": LOGIN_USER,
        "ANSIBLE_PRIVATE_KEY_FILE": str(state.ssh_key),
        "ANSIBLE_HOST_KEY_CHECKING": "true",
        "ANSIBLE_SSH_ARGS": "-o ControlMaster=auto -o ControlPersist=10s",
        "ANSIBLE_SSH_COMMON_ARGS": f"-F none -o UserKnownHostsFile={state.known_hosts} -o IdentitiesOnly=yes",
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(state.ssh_connections),
    }


def _require_root() -> None:
    if os.geteuid():
        raise Unavailable("The lab needs root, for its namespaces and cgroups. Run this again with sudo.")


def _fill_cache() -> None:
    """Everything that needs the network happens here, since the site has none."""
    packages.require(*_HOST_PACKAGES)
    steps = (debian.machine_tree, debian.python_tree, wheels.index, hardware.nic_shim, nvidia.driver, programs.find_all)
    with ThreadPoolExecutor() as pool:
        for step in [pool.submit(step) for step in steps]:
            step.result()


def _write_access(state: State) -> None:
    state.programs.mkdir()
    for name, path in programs.find_all().items():
        (state.programs / name).symlink_to(path)
    disk.make_ssh_key(state.ssh_key)
    inventory = {
        "all": {"hosts": {spec.name: {"ansible_host": spec.address} for spec in MACHINES}},
        "may_sleep": {"hosts": {name: {} for name in SLEEPERS}},
        # Named by vendor, so that `-e metalwake_repair_group=nvidia` opts in. Most tests want their faults to stay.
        **{
            vendor: {"hosts": {spec.name: {} for spec in MACHINES if vendor in spec.gpu_vendors}}
            for vendor in ("nvidia", "intel", "amd")
        },
    }
    write(state.inventory, yaml.safe_dump(inventory))


def _build_images(state: State) -> list[images.Image]:
    options = json.loads(state.marker.read_text())
    upstream = options["upstream"] and Path(options["upstream"])
    return images.build(state.images, state.image_store, upstream, options["pull"])


def _print_origins(built: Sequence[images.Image]) -> None:
    print("Real: etcd, Kubernetes, systemd, sshd, containerd. Emulated: GPUs, NVML, NVIDIA's runtime, Wake-on-LAN.")
    for image in built:
        print(f"  {image.program:24}{image.origin}")


def _start_supervisor(state: State) -> None:
    isolate = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    # The shell stays as PID 1 to collect orphans.
    supervise = ("sh", "-c", '"$0" -m lab.supervisor; exit', sys.executable)
    environment = {
        **os.environ,
        DIRECTORY_VARIABLE: str(state.directory),
        "PATH": os.pathsep.join([str(state.programs), SYSTEM_PATH]),
    }
    with state.log.open("ab") as log:
        process = subprocess.Popen(
            [*isolate, *supervise],
            cwd=CHECKOUT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    write(state.site_process, f"{process.pid} {_start_time(process.pid)}")


def _start_time(pid: int) -> str | None:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return None if fields[0] == "Z" else fields[19]


def _wait_until_ready(state: State) -> None:
    lab = Lab(state)

    def ready() -> bool:
        if not site_pid(state):
            raise LabError("The supervisor stopped.")
        if not state.socket.exists():
            return False
        machines = [lab.machine(spec.name) for spec in MACHINES]
        if off := [machine.name for machine in machines if not machine.is_on]:
            raise LabError(f"Did not boot: {', '.join(off)}.")
        return all(machine.is_ready for machine in machines)

    try:
        eventually(ready, 240, 0.5, what="the Nodes to be Ready")
    except LabError as error:
        raise LabError("\n".join([str(error), log_tail(state.log), *_journals(lab)])) from error


def _journals(lab: Lab) -> list[str]:
    """Said now, because the failed lab is about to be deleted."""
    journals = []
    for machine in (lab.machine(spec.name) for spec in MACHINES):
        with suppress(LabError):
            if not machine.is_ready:
                journals.append(f"The end of {machine.name}'s journal:\n{machine.run('journalctl', '--lines=20')}")
    return journals
