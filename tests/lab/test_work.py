"""People's work outside Kubernetes, against the installed autoscaler and the playbooks."""

import re

import pytest

from lab.layout import LOGIN_USER
from lab.playbooks import IMPATIENT, play
from lab.scene import Scene

pytestmark = [pytest.mark.slow, pytest.mark.scale_down, pytest.mark.timeout(900)]


@pytest.fixture
def scene(lab):
    play("--tags", "power,autoscaler", *IMPATIENT)
    scene = Scene(lab)
    yield scene
    scene.clear()


def said_by(playbook, *arguments, succeeds=True):
    return " ".join(play(*arguments, playbook=f"playbooks/{playbook}.yml", succeeds=succeeds).split())


def test_a_job_and_then_a_users_request_keep_a_machine_on_until_they_end(scene, lab, ansible):
    def log_in(command):
        # Without a terminal, so that the job is detached before the login ends.
        run = ansible("gpu1", "-m", "raw", "-a", command, "-e", "ansible_ssh_use_tty=false")
        assert run.returncode == 0, run.output

    def stays_on_only_for(reason):
        scene.until(lambda: re.fullmatch(reason, scene.summary("gpu1").stays_awake))
        assert re.search(reason, said_by("status"))

    machine = lab.machine("gpu1")
    scene.running_on(scene.pod(nodeSelector={"kubernetes.io/hostname": "gpu1"}))
    boots = machine.boots
    log_in("nohup sleep 900 </dev/null >/dev/null 2>&1 & echo $! >job")
    scene.clear()

    job = rf"{LOGIN_USER} runs sleep \(pid \d+\) outside Kubernetes \(job\)"
    stays_on_only_for(job)
    for playbook in ("shutdown", "maintain"):
        assert re.search(job, said_by(playbook, "-e", "target=gpu1", succeeds=False))

    log_in("metalwake-keep-awake 1h thesis && kill $(cat job)")
    stays_on_only_for(rf"{LOGIN_USER} keeps it on until [\d :-]+ UTC: thesis \(user-keep-awake\)")
    assert (machine.is_on, machine.boots) == (True, boots)

    log_in("metalwake-keep-awake 1s")
    scene.until(lambda: scene.summary("gpu1").state == "asleep")
    assert not machine.is_on
