import pytest

from ansible_collections.metalwake.k8s.services.exporter.options import parse_options


def test_the_defaults_are_the_charts():
    options = parse_options([], {})
    assert (options.host, options.port, options.interval, options.timeout) == ("0.0.0.0", 8080, 15, 10)


def test_a_flag_wins_over_the_environment():
    environment = {
        "EXPORTER_HOST": "::",
        "EXPORTER_PORT": "bad",
        "EXPORTER_INTERVAL": "30",
        "EXPORTER_TIMEOUT": "1m30s",
    }
    options = parse_options(["--port", "9090"], {**environment, "NVIDIA_SMI_PATH": "/bin/smi"})
    assert (options.host, options.port, options.interval, options.timeout) == ("::", 9090, 30, 90)
    assert options.nvidia_smi_path == "/bin/smi"


@pytest.mark.parametrize(("override", "hostname"), [("chosen", "chosen"), ("", "node")])
def test_the_override_comes_before_the_nodes_name(override, hostname):
    assert parse_options([], {"HOSTNAME_OVERRIDE": override, "NODE_NAME": "node"}).hostname == hostname


@pytest.mark.parametrize(
    "flag",
    [
        "--port=65536",
        "--port=-1",
        "--interval=0",
        "--interval=nan",
        "--timeout=10 sec",
        "--timeout=",
        "--log-level=x",
        "--root=/nowhere",
        "--vendors=amd,3dfx",
    ],
)
def test_a_bad_value_is_refused_by_name(flag, capsys):
    with pytest.raises(SystemExit):
        parse_options([flag], {})
    assert f"argument {flag.partition('=')[0]}:" in capsys.readouterr().err
