"""Our own gRPC call and protobuf reader, against the real libraries."""

import socket
import tempfile
from pathlib import Path

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.services.exporter.grpc_call import call, fields
from ansible_collections.metalwake.k8s.services.exporter.pod_resources import list_allocations
from lab.stand_ins import kubelet_pod_resources_pb2 as api
from lab.stand_ins.pod_resources import Kubelet

# A number, a 64-bit, a 32-bit and a text field that our copy of the API does not have.
NEWER_FIELDS = b"\x48\xac\x02" + b"\x51" + bytes(8) + b"\x5d" + bytes(4) + b"\xa2\x06\x01x"


class Refusing(Kubelet):
    def list(self, request, context):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as short:
        yield Path(short)


def test_a_node_without_pods_is_an_answer_and_a_refusal_is_none(folder):
    empty, refusing = Kubelet(folder), Refusing(folder)
    empty.start()
    assert list_allocations(empty.socket) == set()
    empty.stop()
    refusing.start()
    with pytest.raises(ConnectionError, match="refused the call"):
        list_allocations(refusing.socket)
    refusing.stop()


def test_a_silent_kubelet_is_given_up_on(folder):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(folder / "silent"))
        silent.listen()
        with pytest.raises(TimeoutError):
            call(folder / "silent", "/any", 0.05)


@given(st.lists(st.text(max_size=200), min_size=1, max_size=4))
def test_texts_are_read_past_unknown_fields_and_a_cut_message_is_refused(texts):
    message = NEWER_FIELDS + api.ContainerDevices(resource_name="x", device_ids=texts).SerializeToString()
    assert [str(text, "utf-8") for text in fields(memoryview(message + NEWER_FIELDS), 2)] == texts
    with pytest.raises(ConnectionError, match="damaged"):
        list(fields(memoryview(message[:-1]), 2))
