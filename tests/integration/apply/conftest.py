import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.object_set import ObjectSet


@pytest.fixture
def sync(cluster, namespace):
    def run(*objects, name="app", home=namespace, dry_run=False):
        return ObjectSet(cluster, name, home, dry_run=dry_run).sync(objects)

    return run
