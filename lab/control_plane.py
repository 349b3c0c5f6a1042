"""Real etcd, API server, scheduler and controller manager as plain processes. Needs no root."""

from __future__ import annotations

import base64
import json
import secrets
import socket
import ssl
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ipaddress import IPv4Network
from pathlib import Path
from typing import Self

from lab import programs
from lab.certificates import Authority, write_key
from lab.errors import LabError
from lab.host import SHORT_COMMAND, eventually, log_tail, run, write

LOOPBACK = "127.0.0.1"
SERVICE_NETWORK = IPv4Network("203.0.113.0/24")
_ADMIN = "admin"


class ControlPlane:
    """A context manager. `users` maps more user names to their group; `kubeconfig_for` hands out their credentials."""

    def __init__(
        self,
        workdir: Path,
        controllers: bool = True,
        *,
        address: str = LOOPBACK,
        users: Mapping[str, str] | None = None,
        controller_arguments: Sequence[str] = (),
    ) -> None:
        self._workdir = workdir.resolve()
        self._controllers = controllers
        self._controller_arguments = controller_arguments
        self._address = address
        self._groups = {_ADMIN: "system:masters", **(users or {})}
        self._tokens = {user: secrets.token_hex(16) for user in self._groups}
        self._api_port, self._etcd_port, self._etcd_peer_port = _free_ports(3)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        # The processes die with the thread that started them, so that thread must outlive any caller's.
        self._parent_thread = ThreadPoolExecutor(max_workers=1)
        self.url = f"https://{address}:{self._api_port}"
        self.admin_token = self._tokens[_ADMIN]
        self.ca_file = self._workdir / "ca.crt"
        self.kubeconfig = self._workdir / "kubeconfig"

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._write_credentials()
            self._start_etcd()
            self.start_api()
            if self._controllers:
                self._start_controllers()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        for name in reversed(list(self._processes)):
            self._stop(name)
        self._parent_thread.shutdown()

    def start_api(self) -> None:
        """Returns once the API server is ready, at the same address and with the same data as before."""
        if "kube-apiserver" in self._processes:
            return
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{self._etcd_port}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            f"--secure-port={self._api_port}",
            # An endpoint may not be a loopback address.
            f"--endpoint-reconciler-type={'none' if self._address == LOOPBACK else 'lease'}",
            f"--service-cluster-ip-range={SERVICE_NETWORK}",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            # Without controllers nothing makes a namespace's default account, and every pod would be refused.
            *([] if self._controllers else ["--disable-admission-plugins=ServiceAccount"]),
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--kubelet-client-certificate=api.crt",
            "--kubelet-client-key=api.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged",
        )
        self._wait_for("/readyz")
        self._wait_for("/api/v1/namespaces/default")

    def stop_api(self) -> None:
        """An outage: the API server dies at once, and etcd keeps its data."""
        if "kube-apiserver" in self._processes:
            self._stop("kube-apiserver")

    def kubeconfig_for(self, user: str) -> str:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": user, "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        return json.dumps(config, indent=2)

    def get(self, path: str) -> str:
        """One GET as the administrator, never through a proxy that the environment names."""
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.admin_token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request, timeout=10) as response:
            return str(response.read().decode())

    def kubectl(self, arguments: Sequence[str], stdin: str = "") -> str:
        options = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._workdir}/kubectl-cache")
        return run(programs.find("kubectl"), *options, *arguments, stdin=stdin, env={}, timeout=SHORT_COMMAND)

    def _write_credentials(self) -> None:
        Authority(self._workdir).issue(
            "api",
            "CN=kube-apiserver,O=system:masters",
            ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"],
            [self._address, str(SERVICE_NETWORK[1])],
        )
        write_key(self._workdir / "accounts.key")
        rows = (f"{self._tokens[user]},{user},{user},{group}\n" for user, group in self._groups.items())
        write(self._workdir / "tokens.csv", "".join(rows), 0o600)
        write(self.kubeconfig, self.kubeconfig_for(_ADMIN), 0o600)

    def _start_etcd(self) -> None:
        client, peer = (f"http://{LOOPBACK}:{port}" for port in (self._etcd_port, self._etcd_peer_port))
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def _start_controllers(self) -> None:
        common = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._start("kube-scheduler", *common)
        self._start(
            "kube-controller-manager",
            *common,
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=accounts.key",
            # It creates this folder, by default under /usr.
            "--flex-volume-plugin-dir=volume-plugins",
            *self._controller_arguments,
        )
        self._wait_for("/api/v1/namespaces/default/serviceaccounts/default")

    def _start(self, name: str, *arguments: str) -> None:
        command = ["setpriv", "--pdeathsig", "KILL", str(programs.find(name)), *arguments]

        def spawn() -> subprocess.Popen[bytes]:
            with (self._workdir / f"{name}.log").open("ab") as log:
                return subprocess.Popen(
                    command, cwd=self._workdir, env={}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

        self._processes[name] = self._parent_thread.submit(spawn).result()

    def _stop(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def _wait_for(self, path: str) -> None:
        def answers() -> bool:
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise LabError(f"{name} stopped. {log_tail(self._workdir / f'{name}.log')}")
            try:
                self.get(path)
            except OSError:
                return False
            return True

        eventually(answers, 170, 0.2, what=f"{path} on the API server (logs are in {self._workdir})")


def _free_ports(count: int) -> Sequence[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]
