"""gRPC servers and clients driven by a .proto's own descriptor, so that only message classes are generated."""

from __future__ import annotations

import re
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def add_service(server: grpc.Server, service: ServiceDescriptor, implementation: object) -> None:
    """Serve `GPULabel` with `implementation.gpu_label(request, context)`. A missing method answers UNIMPLEMENTED."""
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    for method in service.methods:
        behaviour = getattr(implementation, _snake_case(method.name), None)
        if behaviour is None:
            continue
        handler = (
            grpc.unary_stream_rpc_method_handler if method.server_streaming else grpc.unary_unary_rpc_method_handler
        )
        handlers[method.name] = handler(
            behaviour,
            request_deserializer=GetMessageClass(method.input_type).FromString,
            response_serializer=GetMessageClass(method.output_type).SerializeToString,
        )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])


def unary_call(channel: grpc.Channel, service: ServiceDescriptor, name: str) -> grpc.UnaryUnaryMultiCallable[Any, Any]:
    """The callable for one unary method, by its name in the .proto."""
    method = service.methods_by_name[name]
    return channel.unary_unary(
        f"/{service.full_name}/{name}",
        request_serializer=GetMessageClass(method.input_type).SerializeToString,
        response_deserializer=GetMessageClass(method.output_type).FromString,
    )
