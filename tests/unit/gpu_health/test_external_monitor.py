"""The gRPC server, with a monitor that knows nothing of GPUs."""

import os
import socket

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.services.gpu_health import external_monitor_pb2 as wire
from ansible_collections.metalwake.k8s.services.gpu_health.external_monitor import SERVICE, ExternalMonitor, serve
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Event
from ansible_collections.metalwake.k8s.services.gpu_health.tun import TunMonitor
from ansible_collections.metalwake.k8s.services.rpc import unary_call


@pytest.fixture
def service(tmp_path):
    return ExternalMonitor("tun-monitor", [TunMonitor(tmp_path / "tun")])


@pytest.fixture
def call(service, tmp_path):
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(path))
    server = serve(service, path)
    with grpc.insecure_channel(f"unix://{path}") as channel:
        yield lambda name, request: unary_call(channel, SERVICE, name)(request, timeout=30)
    server.stop(None).wait()


def test_the_transition_time_moves_only_with_the_status(call, tmp_path):
    (missing,) = call("CheckHealth", wire.HealthCheckRequest()).conditions
    assert (missing.type, missing.status) == ("TUNUnavailable", wire.CONDITION_STATUS_TRUE)
    assert missing.transition.seconds > 0
    (tmp_path / "tun").symlink_to("/dev/null")
    (impostor,) = call("CheckHealth", wire.HealthCheckRequest()).conditions
    assert impostor.message != missing.message
    assert (impostor.status, impostor.transition) == (missing.status, missing.transition)


@pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="this user has no TUN device")
def test_a_real_tun_device_is_healthy(call, tmp_path):
    (missing,) = call("CheckHealth", wire.HealthCheckRequest()).conditions
    (tmp_path / "tun").symlink_to("/dev/net/tun")
    (usable,) = call("CheckHealth", wire.HealthCheckRequest()).conditions
    assert (usable.status, usable.reason) == (wire.CONDITION_STATUS_FALSE, "TUNIsAvailable")
    assert usable.transition.ToNanoseconds() > missing.transition.ToNanoseconds()


def test_an_event_is_handed_out_once(service, call):
    service.add_event(Event("Full", "100% full"))
    (event,) = call("CheckHealth", wire.HealthCheckRequest()).events
    assert (event.message, event.severity) == ("100 percent full", wire.SEVERITY_WARN)
    assert event.timestamp.seconds > 0
    assert not call("CheckHealth", wire.HealthCheckRequest()).events


def test_stop_does_not_stop_it(call):
    call("Stop", Empty())
    assert call("GetMetadata", Empty()).supported_conditions == ["TUNUnavailable"]


def test_a_file_in_the_sockets_place_is_left_alone(service, tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(MetalwakeError, match="--socket"):
        serve(service, tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"
