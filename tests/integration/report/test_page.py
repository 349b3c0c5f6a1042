"""The report in headless Chromium."""

import itertools

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.history.activity import Activity
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import join
from ansible_collections.metalwake.k8s.plugins.plugin_utils.fleet.view import view_fleet
from ansible_collections.metalwake.k8s.plugins.plugin_utils.report.page import LABELS, Tariff, render
from lab.browser import browser
from tests.fleet_support import NOW, fleet_site, periods_of, pod, sleeper, working_week

HOUR, PHONE, DESK = 3600, 320, 1120
EUROS = Tariff(0.3, "EUR")
OPEN_ALL = """
document.querySelectorAll('details').forEach(one => one.open = true);
new Promise(done => setTimeout(() => requestAnimationFrame(done)))"""
# The ratio of the Web Content Accessibility Guidelines, for each element that has text of its own.
LOWEST_CONTRAST = """(() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(one => one / 255).map(one => ((one + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const ground = one => {
    const colour = getComputedStyle(one).backgroundColor;
    return colour == 'rgba(0, 0, 0, 0)' ? ground(one.parentElement) : colour;
  };
  const hasText = one => [...one.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim());
  const ratios = [...document.querySelectorAll('main *')].filter(hasText)
    .map(one => light(getComputedStyle(one).color) / light(ground(one)));
  return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
})()"""


@pytest.fixture(scope="module")
def page():
    with browser() as opened:
        yield opened


@pytest.fixture
def show(page, tmp_path):
    def open_report(site, periods=(), tariff=EUROS, **window):
        file = tmp_path / "report.html"
        file.write_text(render(view_fleet(site, NOW), join(periods, NOW), tariff))
        page.open(file, **window)
        return file

    yield open_report
    assert (page.errors, page.requests) == ([], [(tmp_path / "report.html").as_uri()])


def texts(page, selector):
    found = page.evaluate(f"[...document.querySelectorAll('{selector}')].map(one => one.innerText)")
    return [" ".join(text.split()) for text in found]


def three_machines():
    reserved = {names.RESERVATION_PREFIX + "alice": "2026-03-03T18:00Z shared " + "deadline" * 20}
    machines = [sleeper("a", "on", annotations=reserved), sleeper("b" * 63), sleeper("c", "shut-down")]
    site = fleet_site(machines, pod("pinned", nodeSelector={"kubernetes.io/hostname": "c"}), pod("next"))
    return site, periods_of({one.name: working_week(one.name) for one in machines}, NOW)


ONE_DAY = [
    (NOW - 24 * HOUR, Activity.ASLEEP, "Cluster Autoscaler no longer needs it"),
    (NOW - 4 * HOUR, Activity.WAKING, "the pod ml/train is pinned to it"),
    (NOW - 4 * HOUR + 90, Activity.ON, "It is ready"),
]


def test_the_figures_and_the_reason_for_each_change(page, show):
    show(fleet_site([sleeper("a", "on")]), periods_of({"a": ONE_DAY}, NOW, watts=500))
    assert texts(page, ".tiles > div") == [
        "Money saved, estimated 3.00 EUR at 0.30 EUR a kWh",
        "Energy saved, estimated 10.0 kWh from the idle watts",
        "Time asleep 20 h 83% of the observed time",
        "Usual boot 90 s over 1 wake",
    ]
    page.evaluate(OPEN_ALL)
    assert texts(page, ".changes li") == [
        "Tue 3, 08:01:30 On 4 h It is ready.",
        "Tue 3, 08:00:00 Waking 90 s The pod ml/train is pinned to it.",
        "Mon 2, 12:00:00 Asleep 20 h Cluster Autoscaler no longer needs it.",
    ]
    share = "document.querySelector('.strip .asleep').getBoundingClientRect().width / %s.width"
    assert page.evaluate(share % "document.querySelector('.strip').getBoundingClientRect()") == pytest.approx(
        20 / 24, abs=0.01
    )


def test_time_that_nobody_observed_saves_nothing(page, show):
    periods = periods_of({"a": ONE_DAY}, NOW, watts=500, unwatched=(NOW - 20 * HOUR, NOW - 10 * HOUR))
    show(fleet_site([sleeper("a", "on")]), periods, Tariff())
    assert texts(page, ".figure") == ["5.00 kWh", "10 h", "90 s"]
    assert "For 10 h the service did not observe the fleet" in texts(page, "#saved")[0]


def test_without_idle_watts_no_energy_is_claimed(page, show):
    show(fleet_site([sleeper("a")], watts=0), periods_of({"a": ONE_DAY}, NOW, watts=0))
    assert texts(page, ".figure") == ["Not known", "20 h", "90 s"]


@pytest.mark.parametrize("machines", [[], [sleeper("a")]])
def test_with_no_history_yet(page, show, machines):
    show(fleet_site(machines))
    assert texts(page, "#saved h2") == ["No history yet"]
    assert (texts(page, ".figure"), len(texts(page, ".machine"))) == ([], len(machines))


@pytest.mark.parametrize(("width", "dark"), list(itertools.product([PHONE, DESK], [False, True])))
def test_it_is_readable_and_begins_with_the_problems(page, show, width, dark):
    show(*three_machines(), width=width, dark=dark)
    page.evaluate(OPEN_ALL)
    assert texts(page, "section:first-of-type .problem") == [
        "ml/pinned No machine will wake for it: c is shut down by hand. "
        "What to do: Run the wake playbook with -e target=c."
    ]
    assert page.evaluate("document.querySelector('.problem').getBoundingClientRect().bottom") < 500
    sticks_out = (
        "[...document.querySelectorAll('main, .card, .machine')].filter(one => one.scrollWidth > one.clientWidth)"
    )
    assert page.evaluate(sticks_out + ".length") == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == dark


def test_each_activity_has_its_own_shape_when_all_have_one_colour(page, show):
    changes = [(NOW - (len(Activity) - place) * HOUR, activity, "") for place, activity in enumerate(Activity)]
    show(fleet_site([sleeper("a")]), periods_of({"a": changes}, NOW))
    assert texts(page, ".legend li") == list(LABELS.values())
    one_ink = "".join(f"--{activity}: black;" for activity in Activity)
    page.evaluate(f"document.documentElement.style.cssText = '{one_ink}'")
    # Each in the same place, or the same shape would give other pixels.
    alone = "document.querySelectorAll('.legend li').forEach((one, place) => one.hidden = place != %d)"
    pictures = set()
    for place in range(len(Activity)):
        page.evaluate(alone % place)
        pictures.add(page.picture_of(".legend li:not([hidden]) .key"))
    assert len(pictures) == len(Activity)


def test_names_and_reasons_stay_text(page, show):
    odd = """</script><img src=x onerror="document.title=1"> <!-- {{ 7 * 7 }} &amp; ' \u00fc"""
    machine = sleeper("a", "on", group=odd, hold=odd, annotations={names.RESERVATION_PREFIX + "bob": f"1h {odd}"})
    periods = periods_of({odd: [(NOW - HOUR, Activity.ASLEEP, odd)]}, NOW)
    show(fleet_site([machine], pod(odd, requests={odd: "1"})), periods, Tariff(1, odd))
    page.evaluate(OPEN_ALL)
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 2]
    for place in (
        ".problem h3",
        ".problem p",
        ".entry",
        ".tiles",
        ".group > summary",
        ".who",
        ".what p",
        ".changes li",
    ):
        assert any(odd in text for text in texts(page, place)), place


def test_a_thousand_machines_fit_on_two_screens_and_can_be_searched(page, show):
    states = ["on", "asleep", "asleep", "waking"]
    machines = [sleeper(f"gpu{number:03}", states[number % 4], group=f"g{number // 250}") for number in range(1000)]
    file = show(fleet_site(machines), periods_of({one.name: working_week(one.name) for one in machines}, NOW))
    assert file.stat().st_size < 4 << 20
    assert texts(page, ".counts li") == ["500 asleep", "250 on", "250 waking"]
    assert page.evaluate("document.documentElement.scrollHeight") < 2000
    search = "search.value = '%s'; search.dispatchEvent(new Event('input'))"
    visible = "[...document.querySelectorAll('.machine')].filter(one => one.checkVisibility())"
    page.evaluate(search % "GPU777")
    assert page.evaluate(visible + ".map(one => one.querySelector('h3').textContent)") == ["gpu777"]
    page.evaluate(search % "no such machine")
    assert (page.evaluate(visible + ".length"), texts(page, "#no-match:not([hidden])")) == (0, ["No machine matches."])
