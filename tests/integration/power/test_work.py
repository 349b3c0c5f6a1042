"""Real jobs, left behind by real logins, against the installed guard."""

import re
import subprocess

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import Command
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held
from lab import packages
from lab.host import eventually

DETACHED = "</dev/null >/dev/null 2>&1 &"
KEEP_AWAKE, REQUESTS = "/usr/local/bin/metalwake-keep-awake", "/var/lib/metalwake-keep-awake"


def log_in(sandbox, command):
    return subprocess.run(sandbox.ssh("login", command), capture_output=True, text=True, check=True).stdout


def reasons(machine):
    return sorted(re.sub(r" \(pid \d+\)", "", hold.reason) for hold in machine.holds())


def test_detached_jobs_stop_every_way_down_until_they_end(sandbox, power):
    sandbox.enrol(reboot_command=sandbox.reboot_command)
    log_in(
        sandbox,
        f"echo 'sleep 600; :' >steps.sh; nohup sh steps.sh s3cret {DETACHED} echo $! >script;"
        f"setsid python3 -c 'import time; time.sleep(600)' s3cret {DETACHED} echo $! >python",
    )
    jobs = ["admin1 runs python3 outside Kubernetes", "admin1 runs sh steps.sh outside Kubernetes"]
    eventually(lambda: reasons(power()) == jobs)
    for attempt in (
        power().power_off,
        power(command=Command(power_off=sandbox.power_off_command)).power_off,
        lambda: power({"reboots": True}).reboot(sandbox.boot_id),
    ):
        with pytest.raises(Held, match=r"steps.sh .*\(job\)"):
            attempt()
    assert (sandbox.off_mark.exists(), sandbox.reboot_mark.exists()) == (False, False)
    log_in(sandbox, "read pid <script; kill $(cat python /proc/$pid/task/$pid/children)")
    eventually(lambda: not power().holds())
    power().power_off()
    assert sandbox.off_mark.exists()


def test_tmux_and_screen_hold_only_while_something_runs_in_them(sandbox, power):
    packages.require("tmux", "screen")
    screen = "SCREENDIR=$HOME/screens screen"
    log_in(sandbox, f"tmux new -d bash; {screen} -dmS idle bash; ssh-agent >/dev/null")
    eventually(lambda: not power().holds())
    log_in(sandbox, f"tmux send-keys 'sleep 600' Enter; {screen} -S idle -p 0 -X stuff 'cat\\n'")
    jobs = ["admin1 runs cat outside Kubernetes", "admin1 runs sleep outside Kubernetes"]
    eventually(lambda: reasons(power()) == jobs)


def test_a_daemon_holds_while_it_uses_the_cpu(sandbox, power):
    # So low that a busy test machine can spare it.
    sandbox.enrol(work={"load_cores": 0.01, "load_seconds": 1})
    subprocess.run(sandbox.inside("sh", "-c", f"sha256sum /dev/zero {DETACHED}"), check=True)
    eventually(lambda: "root runs sha256sum, which keeps the CPU busy" in reasons(power()))


def test_the_shutdown_module_takes_the_rules_from_the_inventory(sandbox, run):
    log_in(sandbox, f"nohup sleep 600 {DETACHED}")
    assert re.search(r"admin1 runs sleep .*\(job\)", run("metalwake.k8s.shutdown")["msg"])
    assert not sandbox.off_mark.exists()
    assert not run("metalwake.k8s.shutdown", power_ignore_commands=["sleep"])["failed"]
    assert sandbox.off_mark.exists()


def test_a_user_without_sudo_keeps_it_on_and_only_that_user_cancels(sandbox, power):
    # The tests' own Python may be in a folder that only root can enter.
    sandbox.enrol(python="/usr/bin/python3", work={"keep_awake_limit": 4 * 3600})
    sandbox.path("/etc/sudoers.d/admin1").unlink()
    assert "at most 4h" in log_in(sandbox, f"{KEEP_AWAKE} 5h 2>&1; :")
    log_in(sandbox, f"umask 077; {KEEP_AWAKE} 3h 'my thesis'")
    other = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-c")
    said = subprocess.check_output(sandbox.inside(*other, f"{KEEP_AWAKE} cancel; {KEEP_AWAKE} list"), text=True)
    assert re.fullmatch("You have no request.\nadmin1 keeps it on until .*: my thesis\n", said)
    until = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
    with pytest.raises(Held, match=rf"admin1 keeps it on until {until}: my thesis \(user-keep-awake\)"):
        power().power_off()
    log_in(sandbox, f"{KEEP_AWAKE} cancel; ln -s /etc {REQUESTS}/request-link")
    eventually(lambda: not power().holds())

    sandbox.enrolment("withdraw")
    assert not any(sandbox.path(name).exists() for name in (KEEP_AWAKE, REQUESTS))
    assert sandbox.path("/etc/passwd").exists()
