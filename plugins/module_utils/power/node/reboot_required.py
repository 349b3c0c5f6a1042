"""Whether the system asks for a reboot. An error means unknown, and is never taken for a yes or a no."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from ...errors import MetalwakeError
from .files import run

FLAG = "/run/reboot-required"
# Its exit status 1 also means that the command is missing, so only these words count.
_DNF_YES, _DNF_NO = "Reboot is required", "Reboot should not be necessary"


def reboot_reason(root: Path = Path("/")) -> str:
    """Empty if none is needed. The flag counts on every system, so that a user's task can ask for a reboot."""
    if (root / FLAG.lstrip("/")).exists():
        return f"{FLAG} exists"
    if _has_outdated_nvidia_module():
        return "NVIDIA's loaded driver does not match its libraries"
    if (root / "etc/debian_version").exists():
        return _new_kernel(root)
    if shutil.which("dnf"):
        answer = run(["env", "LC_ALL=C", "dnf", "needs-restarting", "-r"], accept=(0, 1))
        if _DNF_YES in answer or _DNF_NO in answer:
            return "dnf needs-restarting says so" if _DNF_YES in answer else ""
        raise MetalwakeError("`dnf needs-restarting -r` gave no answer: install dnf-plugins-core")
    raise MetalwakeError(f"only Debian's family and systems with dnf can tell. Have a task create {FLAG}")


def _has_outdated_nvidia_module() -> bool:
    """An upgrade replaces the libraries at once, and every new GPU program fails until the next boot."""
    with suppress(MetalwakeError):
        return "version mismatch" in run(["nvidia-smi", "-L"], accept=range(256))
    return False


def _new_kernel(root: Path) -> str:
    """Plain Debian sets no flag for a kernel. Packages keep their files' dates, so it goes by the inode's."""
    lines = (root / "proc/stat").read_text().splitlines()
    booted = next(int(line.split()[1]) for line in lines if line.startswith("btime "))
    kernels = sorted(path.name for path in (root / "boot").glob("vmlinu[xz]-*") if path.lstat().st_ctime > booted)
    return f"/boot/{kernels[-1]} was installed after the last boot" if kernels else ""
