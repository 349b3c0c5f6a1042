"""A made-up machine's files, for `hardware_facts` to read in place of the real root folder."""

from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.facts import gather


class Machine:
    def __init__(self, root):
        self.root = root
        self._last_pid = 100
        (root / "sys").mkdir(exist_ok=True)

    def path(self, path):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def write(self, path, text=""):
        self.path(path).write_text(f"{text}\n")

    def run(self, name, *arguments, parent=1, program=None, service="", in_container=False):
        pid = self._last_pid = self._last_pid + 1
        self.write(f"proc/{pid}/comm", name)
        self.path(f"proc/{pid}/cmdline").write_text("\0".join([name, *arguments, ""]))
        self.write(f"proc/{pid}/status", f"PPid:\t{parent}\nNSpid:\t{pid}" + ("\t7" if in_container else ""))
        self.write(f"proc/{pid}/cgroup", f"0::/system.slice/{service or name}.service")
        self.path(f"proc/{pid}/exe").symlink_to(program or f"/usr/bin/{name}")
        return pid

    @property
    def facts(self):
        return gather(self.root)

    @property
    def runtime(self):
        return self.facts["container_runtime"]
