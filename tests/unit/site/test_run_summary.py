from ansible_collections.metalwake.k8s.plugins.plugin_utils.run_summary import Missed, Run, summary


def result(**given):
    return {"changed": False, "changes": [], "notes": [], "not_waited_for": [], **given}


def test_it_stays_short_for_5000_machines_that_all_differ_and_counts_what_it_leaves_out():
    hosts = [f"host{number}" for number in range(5000)]
    changes = [{"object": f"Node {host}", "action": "updated"} for host in hosts]
    run = Run(
        results={"discovery": result(changed=True, changes=changes, notes=hosts), "autoscaler": result(notes=hosts)},
        other_changes={"woken": hosts},
        missed=dict.fromkeys(hosts, Missed.ASLEEP),
        warnings=hosts + hosts,
    )
    text = summary(run)
    assert len(text.splitlines()) < 45
    assert max(map(len, text.splitlines())) < 160
    for words in ("and 4988 more (-v", "of 5,000 nodes", "host5 and 4994 more", "and 4995 more (they are above)"):
        assert words in text


def test_nodes_on_which_components_cannot_work_are_waiting():
    broken = result(not_waited_for=["gpu2"])
    text = summary(Run(results={"nvidia_gpu_plugin": broken, "descheduler": result(), "gpu_health": broken}))
    assert "Waiting:\n  Not working yet on gpu2: nvidia_gpu_plugin, gpu_health " in text


def test_a_change_by_a_hook_is_not_reported_as_nothing():
    assert "Changed:\n  power: " in summary(Run(results={"power": result(changed=True)}))
