"""A pytest plugin that makes a test's timeout hold for its clean-up too.

pytest-timeout interrupts a test once, and stops its timer at the first failure. A `finally` block or a fixture's
teardown that waits for the very thing that made the test fail would then wait for ever.
"""

import signal

import pytest

_SETTINGS = pytest.StashKey()


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[_SETTINGS] = settings
    started = yield
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, settings.timeout, settings.timeout)
    return started


@pytest.hookimpl(wrapper=True)
def pytest_exception_interact(node):
    result = yield
    if _SETTINGS in node.stash:
        node.config.hook.pytest_timeout_set_timer(item=node, settings=node.stash[_SETTINGS])
    return result
