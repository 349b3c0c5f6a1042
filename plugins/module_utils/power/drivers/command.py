"""A user's own programs: smart plugs, PDUs, hypervisors."""

from __future__ import annotations

import os
import signal
import subprocess

from ..config import Command
from ..errors import NoAnswer, PowerError, Refused
from ..redaction import likely_secrets, program_of, without_secrets
from ..secrets import Secrets
from .base import Abilities


class CommandSwitch:
    def __init__(self, config: Command, secrets: Secrets) -> None:
        self._config = config
        self._secrets = secrets

    def power_on(self) -> None:
        self._run(self._config.power_on)

    def power_off(self, *, force: bool, again: bool = False) -> None:
        # `ssh host poweroff` exits with an error when it works, so a failure does not show that the machine stays on.
        self._run(self._config.force_off if force else self._config.power_off, failure=NoAnswer)

    def is_on(self) -> bool | None:
        if not self._config.status:
            return None
        return {"on": True, "off": False}.get(self._run(self._config.status).strip().lower())

    def abilities(self) -> Abilities:
        self.is_on()
        return Abilities(bool(self._config.power_on), bool(self._config.power_off))

    def _run(self, arguments: list[str], failure: type[PowerError] = Refused) -> str:
        secret = {variable: self._secrets(name) for variable, name in self._config.environment_files.items()}
        program = program_of(arguments[0])
        try:
            process = subprocess.Popen(
                arguments,
                env={**os.environ, **secret},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            cure = (
                ""
                if program == arguments[0]
                else ". No shell runs it: give a list with the program first, then each argument"
            )
            raise Refused(f"cannot run {program}: {error.strerror}{cure}") from None
        except ValueError:
            raise Refused(f"cannot run {program}: an argument or a variable holds a NUL, or a name holds =") from None
        with process:
            try:
                output, complaint = process.communicate(timeout=self._config.timeout)
            except subprocess.TimeoutExpired:
                # Kill its children too, since one of them could otherwise switch the machine long after we gave up.
                os.killpg(process.pid, signal.SIGKILL)
                raise NoAnswer(f"{program} did not finish in {self._config.timeout:g} s") from None
        if process.returncode:
            complaint = without_secrets(complaint, [*secret.values(), *likely_secrets(arguments)])
            raise failure(f"{program} ended with status {process.returncode}: {complaint.strip()[-300:]}")
        return output
