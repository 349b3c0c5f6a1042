"""A made-up /proc, in the kernel's formats."""

import os


def add_process(root, pid, name, title="", *, parent=1, cgroup="system.slice", device=None, usage="", **details):
    """`details`: uid, login (a user ID), tty, state, flags, ticks, reaped (ticks of ended children), moved (bytes)."""
    folder = root / "proc" / str(pid)
    for inner in ("fd", "fdinfo"):
        (folder / inner).mkdir(parents=True, exist_ok=True)
    of = {
        "uid": 0,
        "login": 2**32 - 1,
        "tty": 0,
        "state": "S",
        "flags": 0,
        "ticks": 0,
        "reaped": 0,
        "moved": 0,
    } | details
    stat = "{state} {parent} 0 0 {tty} -1 {flags} 0 0 0 0 {ticks} 0 {reaped} 0 20 0 1 0 500 0 0"
    files = {
        "stat": f"{pid} ({name}) {stat.format(parent=parent, **of)}\n",
        "cmdline": "\0".join((title or name).split(" ")) + "\0",
        "cgroup": cgroup if ":/" in cgroup else f"0::/{cgroup}\n",
        "status": "Name:\tx\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n".format(**of),
        "loginuid": str(of["login"]),
        "sessionid": str(of["login"]),
        "io": f"rchar: {of['moved']}\nwchar: 0\n",
    }
    for file, content in files.items():
        (folder / file).write_bytes(os.fsencode(content))
    if device:
        (folder / "fd/3").symlink_to(device)
        (folder / "fdinfo/3").write_text(usage)
