"""What a process is, judged by its name and arguments. /proc cuts a name at 15 characters."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .processes import Process


def _any_of(*lines: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(lines).split()))


# These only ask or set up a GPU. On a dead one they hang, and would hold off the reboot that cures it.
GPU_TOOLS = ("nvidia-smi", "nvidia-debugdum", "nvidia-modprobe", "nvidia-containe", "nvidia-ctk", "nvidia-cdi-hook")
GPU_HOUSEKEEPERS = ("nvidia-persiste", "nvidia-cuda-mps", "nv-hostengine", "nv-fabricmanage", "dcgm-exporter")

# These are nobody's work, even when they are busy or were started by hand.
_SYSTEM = _any_of(
    "kubelet kubelite kube-proxy k3s k3s-.* k0s rke2 containerd.* dockerd docker-proxy cri-dockerd crio conmon runc",
    "crun flanneld systemd systemd-journal systemd-logind systemd-udevd systemd-network systemd-resolve systemd-oomd",
    r"\(sd-pam\) \(udev-worker\) rsyslogd auditd dbus-.* snapd polkitd irqbalance multipathd dhclient dhcpcd",
    "gdm3? gdm-.* lightdm lightdm-.* sddm sddm-.* .*-greeter slurmd slurmctld slurmdbd slurmscriptd",
    # Ubuntu's message of the day leaves this running after a login, our own too.
    "check-new-relea",
    *GPU_TOOLS,
    *GPU_HOUSEKEEPERS,
)
# These only wait to serve somebody. What they start is judged by itself.
_HELPERS = _any_of(
    "sshd sshd-.* sftp-server mosh-server login agetty sudo su runuser doas cron CRON crond atd slurmstepd",
    "tmux tmux:.* screen SCREEN screen-[0-9.]+ zellij dtach abduco gitstatusd.*",
    "ssh-agent gpg-agent scdaemon dirmngr keyboxd gnome-keyring-d gcr-ssh-agent krenew git-credential-",
    "pipewire.* wireplumber pulseaudio gvfs.* xdg-.* at-spi.* dconf-service catatonit fusermount3?",
)
# An SSH connection that is kept for the next command, and Ansible's watcher of a task that runs in the background.
_HELPER_TITLE = re.compile(r"ssh: .* \[mux\]$|\S*python\S* \S*/async_wrapper\.py ")
_SHELLS = _any_of("sh ash bash dash zsh fish ksh mksh csh tcsh nu")
_START_UP_OPTIONS = ("--rcfile", "--init-file", "--init-command")
_WRAPPERS = _any_of("timeout time flock xargs setsid systemd-inhibit")
_INTERPRETERS = _any_of(r"python[\d.]* pypy[\d.]* perl ruby node julia R java php lua[\d.]*", _SHELLS.pattern)
_SCRIPT = re.compile(r"[\w.+-]+\.(?:py|sh|bash|zsh|pl|rb|js|mjs|jl|R|r|jar|php|lua)")
_EDITOR_FOLDER = re.compile(
    r"/\.(?:vscode|vscodium|cursor|windsurf|positron)-server[\w-]*/|/\.zed_server/|/JetBrains/RemoteDev|/code-server/"
)


def is_system_program(process: Process) -> bool:
    return bool(_SYSTEM.fullmatch(process.name))


def is_helper(process: Process) -> bool:
    """A program that serves a mounted file system, such as sshfs, is one too."""
    if _HELPERS.fullmatch(process.name) or _HELPER_TITLE.match(process.title()):
        return True
    return any(target == "/dev/fuse" for _, target in process.open_files)


def is_shell(process: Process) -> bool:
    return bool(_SHELLS.fullmatch(process.name))


def waits_for_commands(shell: Process) -> bool:
    """Whether the shell was given neither a script nor a command."""
    words = shell.arguments
    options = zip(words, words[1:])
    return all(word.startswith("-") or before in _START_UP_OPTIONS for before, word in options)


def only_starts_another(process: Process) -> bool:
    """Whether it is a mere wrapper, whose name would not tell anybody which job is meant."""
    return bool(_WRAPPERS.fullmatch(process.name)) or (is_shell(process) and len(command_of(process)) == 1)


def is_editor_server(process: Process) -> bool:
    return any(_EDITOR_FOLDER.search(word) for word in process.arguments[:2])


def command_of(process: Process) -> list[str]:
    """The program's name, and for an interpreter its script's. Any other argument may be a secret."""
    words = process.arguments
    # Recover the full name where /proc cut it. For a script, it is the second word.
    files = (word.rpartition("/")[2] for word in words[:2] if len(process.name) == 15)
    name = next((one for one in files if one.startswith(process.name) and re.fullmatch(r"[\w.+-]+", one)), process.name)
    return [name, *(_script_in(words[1:]) if _INTERPRETERS.fullmatch(name) else [])]


def _script_in(arguments: Sequence[str]) -> list[str]:
    for before, word in zip(["", *arguments], arguments):
        if re.fullmatch("-[a-z]?[ce]", before):
            break
        if not word.startswith("-"):
            name = word.rpartition("/")[2]
            is_module = before == "-m" and re.fullmatch(r"[\w.]+", word)
            return [name] if is_module or _SCRIPT.fullmatch(name) else []
    return []
