"""The process that stays behind after `up`. It owns the site's namespaces, so all of the lab ends with it."""

from __future__ import annotations

import json
import socketserver
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import cgroups, disk, network, node_config, wheels
from lab.client import CONTROL_PLANE
from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.host import write
from lab.layout import MACHINES, SITE_ADDRESS, WHEEL_INDEX_PORT, MachineSpec
from lab.machine import Machine
from lab.state import State


def main() -> None:
    state = State()
    network.build_site()
    groups = _create_cgroups(state)
    control_plane = ControlPlane(
        state.control_plane,
        address=SITE_ADDRESS,
        users={node_config.PROXY_USER: "lab", **{node_config.node_user(spec): "system:nodes" for spec in MACHINES}},
        controller_arguments=[f"--node-monitor-grace-period={node_config.NODE_GRACE_PERIOD}"],
    )

    def start(spec: MachineSpec) -> Machine:
        node_config.configure(spec, state.machine(spec.name) / "root", control_plane)
        machine = Machine(spec, state, groups)
        machine.press_power_button()
        return machine

    pool = ThreadPoolExecutor(len(MACHINES))
    installed = pool.map(partial(disk.install, state=state), MACHINES)
    with control_plane:
        list(installed)
        _write_known_hosts(state)
        machines = dict(zip((spec.name for spec in MACHINES), pool.map(start, MACHINES), strict=True))
        index = partial(SimpleHTTPRequestHandler, directory=str(wheels.index()))
        _serve(ThreadingHTTPServer((SITE_ADDRESS, WHEEL_INDEX_PORT), index))
        _serve(_request_server(state.socket, {CONTROL_PLANE: control_plane, **machines}))
        for frame in network.flooded_frames():
            for machine in machines.values():
                machine.hear(frame)


def _create_cgroups(state: State) -> list[tuple[cgroups.Hierarchy, Path]]:
    name = f"metalwake-lab-{state.directory.stat().st_ino}"
    groups = [(hierarchy, hierarchy.parent / name) for hierarchy in cgroups.hierarchies()]
    # Noted first, so that `down` finds them whenever this process dies.
    write(state.cgroups, "".join(f"{group}\n" for _hierarchy, group in groups))
    for _hierarchy, group in groups:
        cgroups.create(group, for_groups=True)
    return groups


def _write_known_hosts(state: State) -> None:
    keys = {spec: disk.host_key(state.machine(spec.name) / "root").with_suffix(".pub") for spec in MACHINES}
    write(state.known_hosts, "".join(f"{spec.name},{spec.address} {key.read_text()}" for spec, key in keys.items()))


def _request_server(socket: Path, targets: Mapping[str, object]) -> socketserver.BaseServer:
    """One line of JSON in, `[target, method, arguments]`, and one out. lab.client is the other end."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            target, name, arguments = json.loads(self.rfile.readline())
            method: Callable[..., object] = getattr(targets[target], name)
            try:
                reply = {"result": method(*arguments)}
            except (LabError, OSError) as error:
                reply = {"error": str(error)}
            self.wfile.write(json.dumps(reply).encode())

    return socketserver.ThreadingUnixStreamServer(str(socket), Handler)


def _serve(server: socketserver.BaseServer) -> None:
    threading.Thread(target=server.serve_forever, daemon=True).start()


if __name__ == "__main__":
    main()
