import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import autoscaler_config as config
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.services.autoscaler.listener import Tls, credentials_for
from ansible_collections.metalwake.k8s.services.autoscaler.main import main

GROUP = 'nodeGroup:\n  id: "wol"\n  minSize: 0\n  maxSize: 5\n'
NODE = '  - hostname: "a"\n    ip: "192.0.2.10"\n    mac: "02:11:22:33:44:55"\n    cpu: 4\n    memory: 8589934592\n'
PLAIN = f"{GROUP}\nnodes:\n{NODE}"
OTHER = NODE.replace('"a"', '"b"').replace("55", "66")
SSH = "    power: {ssh: {host: 192.0.2.10, user: u, keyFile: k, hostKeys: [k]}}\n"
# A billion values, if anything were to print them.
NESTED_ALIASES = ", ".join(["a0: &a0 [1]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]" for n in range(9))])


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return config.load(tmp_path / "config.yaml")

    return load


def test_the_single_group_form_gives_wake_only_machines(load):
    (machine,) = load(PLAIN).machines
    assert (machine.group, machine.power.wake_on_lan[0].mac) == ("wol", "02:11:22:33:44:55")
    assert machine.allocatable == {"cpu": "4", "memory": "8589934592", "pods": "110"}
    assert not machine.power.can_power_off


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(PLAIN.replace("\n", "\r\n"), encoding) == load(PLAIN)


def test_one_card_may_be_woken_on_two_subnets(load):
    nics = ", ".join(f"{{mac: '02:11:22:33:44:55', broadcast: {one}}}" for one in ("192.0.2.255", "198.51.100.255"))
    (machine,) = load(f"{GROUP}nodes: [{{hostname: a, power: {{wakeOnLan: [{nics}]}}}}]").machines
    assert len(machine.power.wake_on_lan) == 2


def test_numbers_may_be_text(load):
    assert load(PLAIN.replace("maxSize: 5", 'maxSize: "5"')) == load(PLAIN)


@pytest.mark.parametrize(("typed", "seconds"), [("5m", 300), ("1h30m", 5400), ("10 min", 600), ("0300", 300)])
def test_a_time_may_have_a_unit(load, typed, seconds):
    loaded = load(PLAIN.replace("minSize: 0", f"unneededSeconds: {typed}") + f"timing: {{boot: {typed}}}")
    assert (loaded.timing.boot, loaded.groups[0].unneeded_seconds) == (seconds, seconds)


def test_text_that_looks_like_something_else_needs_no_quotes(load):
    node = "hostname: 0123, mac: 10:11:22:33:44:55, labels: {a: 1.10, b: no}, power: {command: {status: [echo, on]}}"
    (machine,) = load(f"{GROUP}nodes: [{{{node}}}]").machines
    assert (machine.hostname, machine.labels) == ("0123", {"a": "1.10", "b": "no"})
    assert (machine.power.wake_on_lan[0].mac, machine.power.command.status) == ("10:11:22:33:44:55", ["echo", "on"])


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("8589934592", "8", "memory is 8, which means 8 bytes. Give it a unit, as in 8Mi or 8Gi"),
        ("8589934592", "8192m", "means 8.192 bytes. Give it a unit, as in 8192Mi"),
        ("cpu: 4", "cpu: 3500", "write 3500m"),
        ("minSize: 0", "minSize: 3", "minSize is 3, but it has only 1"),
    ],
)
def test_an_amount_that_nobody_means_gets_a_warning(load, tmp_path, caplog, right, wrong, words):
    assert config.likely_mistakes(load(PLAIN)) == []
    load(PLAIN.replace(right, wrong))
    main(["--config", str(tmp_path / "config.yaml"), "--check-config"])
    assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + OTHER.replace("02:11:22:33:44:66", "0211.2233.4455"), "node a and node b have the same MAC"),
        (PLAIN + NODE.replace("55", "66"), "node 1 and node 2 have the same hostname, a"),
        (PLAIN + SSH + OTHER + SSH, "node a and node b have the same way to be powered off"),
        (PLAIN + OTHER.replace("  - ", "    "), "line 12.* hostname is there twice, first on line 7.*add the dash"),
        (PLAIN + "    colour: red\n", "node a: .*unknown field `colour`"),
        (PLAIN.replace('"a"', "Node1"), "node Node1: .*lower case"),
        (PLAIN + "extra: 1\n", "unknown field `extra`"),
        (PLAIN.replace("minSize: 0", "minSize: 6"), "group wol: minSize 6 is above maxSize 5"),
        (PLAIN + "timing: {boot: soon}", r"timing.boot` is not a length of time.*300, 90s or 5m"),
        (PLAIN + "timing: {boot: 8d}", "at most 604800 seconds"),
        (PLAIN + "timing: {boot: -5}", "more than 0"),
        (PLAIN + "dry_run: true", "unknown field `dry_run`. Did you mean `dryRun`"),
        (PLAIN + "    power: {ignoreHolds: login}", "ignoreHolds` must be a list"),
        (f"{PLAIN}---\n{PLAIN}", "several YAML documents"),
        (PLAIN.replace("8589934592", "8 GB"), "node a: memory is '8 GB'"),
        (PLAIN.replace("cpu: 4", "cpu: .nan"), "node a: cpu is 'nan'"),
        (PLAIN + "    group: other\n", "node a: its `group` must be one of wol"),
        (PLAIN + "nodeGroups: [{id: second}]\n", "node a: its `group` must be one of wol, second"),
        (f"{GROUP}nodes: [{{hostname: a}}]", "node a: It has no way to be woken"),
        (f"nodes:\n{NODE}", "no group"),
        ("version: 2\nnewKey: 1\n", "format 2.*Upgrade"),
        ("", "it is empty"),
        ("nodes: [", "not valid YAML"),
        ("[" * 100_000 + "]" * 100_000, "nesting depth"),
        (GROUP + "nodes: [" + "{}," * 5001 + "]", "`nodes` has 5001 entries, and the limit is 5000"),
        (f"{GROUP}nodes: [{{{NESTED_ALIASES}, hostname: *a9}}]", "counting each alias"),
        (f"{GROUP}nodes: [{{{NESTED_ALIASES}, *a9 : 1}}]", "counting each alias"),
        ("#" * (config.MAX_BYTES + 1), "limit of 4 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_config_is_refused_by_entry(load, text, message):
    with pytest.raises(MetalwakeError, match=message):
        load(text)


def test_a_bare_port_names_both_ways_to_go_on(load, tmp_path):
    load(PLAIN)
    with pytest.raises(SystemExit, match=r"--tls-cert.*--insecure"):
        main(["--config", str(tmp_path / "config.yaml"), "--address", ":8086"])


@pytest.mark.parametrize("address", ["127.0.0.1:1", "[::1]:1", "localhost:1", "unix:///run/x"])
def test_a_local_address_needs_no_tls(address):
    assert credentials_for(address, Tls(), insecure=False) is None


@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example.com:1"])
def test_any_other_address_needs_tls_or_the_waiver(address):
    assert credentials_for(address, Tls(), insecure=True) is None
    with pytest.raises(MetalwakeError, match="--insecure"):
        credentials_for(address, Tls(), insecure=False)


def test_tls_without_a_client_authority_is_refused(tmp_path):
    with pytest.raises(MetalwakeError, match="needs all"):
        credentials_for(":1", Tls(tmp_path, tmp_path), insecure=True)


def repaired(power, rest="sleeps: false, repair: {}"):
    ssh = "ssh: {host: 192.0.2.10, user: u, keyFile: k, hostKeys: [k]"
    return f"nodes: [{{hostname: a, {rest}, power: {{{ssh}, {power}}}}}]\n"


def test_a_machine_that_is_only_repaired_needs_no_group_and_no_way_to_be_woken(load):
    loaded = load(repaired("reboots: true, powersOff: false}") + "repair: {window: 2d, settle: 5m, attempts: '3'}")
    (machine,) = loaded.machines
    assert (loaded.groups, machine.group, machine.repair.cut_power) == ([], "", False)
    assert (machine.power.can_reboot, machine.power.can_power_off) == (True, False)
    assert (loaded.repair.window, loaded.repair.settle, loaded.repair.attempts) == (2 * 86400, 300, 3)
    assert "May be repaired: a" in config.describe_config(loaded)


def test_no_machine_is_repaired_or_rebooted_unless_its_entry_says_so(load):
    (machine,) = load(PLAIN + SSH).machines
    assert (machine.sleeps, machine.repair, machine.power.can_reboot) == (True, None, False)
    assert load(PLAIN + SSH + "    repair: {cutPower: false}").machines[0].power.can_power_cycle


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (repaired("reboots: true}", "sleeps: false"), "needs `repair: {}`"),
        (GROUP + repaired("reboots: true}", "sleeps: false, repair: {}, group: wol"), "and no `group`"),
        (repaired("reboots: false}"), "`reboots: true`, or a way to power it off and on"),
        (GROUP + repaired("reboots: true}", "repair: {}"), "no way to be woken"),
        (repaired("reboots: true}", "repair: {}, mac: '02:11:22:33:44:55'"), "it has no group"),
        (repaired("reboots: true}", "sleeps: false, repair: {cutpower: true}"), "cutpower"),
        (PLAIN + "repair: {attempts: 0}", "attempts"),
        (PLAIN + "repair: {maxFailing: 40}", "maxFailing"),
        (PLAIN + "repair: {testPod: {containers: []}}", "Pod manifest"),
    ],
)
def test_a_repair_that_could_not_work_is_refused(load, text, message):
    with pytest.raises(MetalwakeError, match=message):
        load(text)
