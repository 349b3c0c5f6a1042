from ansible_collections.metalwake.k8s.plugins.module_utils.history.activity import Activity
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import join
from tests.fleet_support import NOW, periods_of


def test_the_timeline_of_a_machine_that_left_does_not_blame_the_service():
    older, newer = periods_of({name: [(NOW - 600, Activity.ASLEEP, "")] for name in "ab"}, NOW + 600)
    del newer.machines["b"]
    last = join([older, newer], NOW + 600).timelines["b"][-1]
    assert (last.start, last.activity, last.reason) == (NOW, Activity.UNKNOWN, "The service no longer looks after it")
