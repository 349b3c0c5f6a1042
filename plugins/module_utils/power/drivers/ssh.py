"""The client of the guard (`node/guard.py`): one JSON line in, JSON lines out, of which the last counts."""

from __future__ import annotations

import contextlib
import io
import json
import logging
from typing import Any

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from ..config import PowerConfig, Ssh
from ..errors import Held, NoAnswer, NotReached, Refused
from ..holds import Hold
from ..secrets import Secrets

PROTOCOL = 1

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class Guard:
    def __init__(self, ssh: Ssh, machine: PowerConfig, secrets: Secrets) -> None:
        self._ssh = ssh
        self._machine = machine
        self._secrets = secrets

    def holds(self, *, for_power_off: bool = True) -> list[Hold]:
        # Filtered here and not in the guard, so that this also works with a guard from before reboots were supported.
        return [hold for hold in self._ask("holds") if for_power_off or hold.kind != "wake-on-lan"]

    def power_off(self) -> None:
        holds = self._ask("power-off")
        if holds:
            raise Held(holds)

    def reboot(self, boot_id: str) -> None:
        holds = self._ask("reboot", bootId=boot_id)
        if holds:
            raise Held(holds)

    def _ask(self, action: str, **details: str) -> list[Hold]:
        request = {
            "version": PROTOCOL,
            "action": action,
            "machineId": self._machine.machine_id,
            "systemUuid": self._machine.system_uuid,
            "ignoreHolds": self._machine.ignore_holds,
            **details,
        }
        with paramiko.SSHClient() as client:
            self._connect(client)
            reply = self._exchange(client, json.dumps(request))
        if "error" in reply:
            raise Refused(f"{self._ssh.host} answered: {reply['error']}")
        return [Hold(kind, reason) for kind, reason in reply["holds"]]

    def _connect(self, client: paramiko.SSHClient) -> None:
        ssh = self._ssh
        self._pin(client.get_host_keys())
        try:
            key = paramiko.Ed25519Key.from_private_key(io.StringIO(self._secrets(ssh.key_file) + "\n"))
        except (paramiko.SSHException, ValueError, IndexError):
            raise Refused(f"{ssh.key_file} is not an Ed25519 private key without a passphrase") from None
        try:
            client.connect(
                ssh.host,
                ssh.port,
                ssh.user,
                pkey=key,
                allow_agent=False,
                look_for_keys=False,
                timeout=ssh.timeout,
                banner_timeout=ssh.timeout,
                auth_timeout=ssh.timeout,
                channel_timeout=ssh.timeout,
            )
        except paramiko.BadHostKeyException as error:
            raise Refused(
                f"{ssh.host} showed a host key that is not the pinned one. If the machine was reinstalled, run site.yml"
            ) from error
        except paramiko.AuthenticationException as error:
            # paramiko has no class of its own for an sshd that hangs before it says yes or no.
            if "timeout" in str(error):
                raise NotReached(f"{ssh.host} did not answer the login in {ssh.timeout:g} s") from error
            raise Refused(f"{ssh.host} did not let {ssh.user} in with the power-off key: run site.yml") from error
        except (paramiko.SSHException, OSError, EOFError) as error:
            raise NotReached(f"no SSH connection to {ssh.host}:{ssh.port}: {error}") from error

    def _pin(self, known: paramiko.HostKeys) -> None:
        ssh = self._ssh
        name = ssh.host if ssh.port == 22 else f"[{ssh.host}]:{ssh.port}"
        for line in ssh.host_keys:
            with contextlib.suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                entry = HostKeyEntry.from_line(f"{name} {line}")
                if entry and entry.key:
                    known.add(name, entry.key.get_name(), entry.key)
        if not known:
            raise Refused(f"no host key of {ssh.host} is readable: give each as in /etc/ssh/ssh_host_*_key.pub")

    def _exchange(self, client: paramiko.SSHClient, request: str) -> dict[str, Any]:
        try:
            # The key's forced command runs in place of this one.
            stdin, stdout, stderr = client.exec_command("metalwake-guard", timeout=self._ssh.timeout)
            # A command that has already ended takes no input; what it printed says why.
            with contextlib.suppress(OSError):
                stdin.write(request + "\n")
                stdin.close()
        except (paramiko.SSHException, OSError, EOFError) as error:
            raise NoAnswer(f"{self._ssh.host} did not start the guard: {error}") from error
        reply: dict[str, Any] = {}
        complaint = ""
        # A machine that is going down may fall silent after its answer.
        with contextlib.suppress(OSError):
            # Shell start-up files may print lines of their own.
            for line in stdout.channel.makefile("rb"):
                if line.startswith(b'{"version"'):
                    with contextlib.suppress(ValueError):
                        reply = json.loads(line)
            complaint = stderr.read(300).decode(errors="replace").strip()
        if reply:
            return reply
        if complaint:
            raise Refused(f"the guard on {self._ssh.host} did not run ({complaint}): run site.yml")
        raise NoAnswer(f"the guard on {self._ssh.host} gave no answer")
