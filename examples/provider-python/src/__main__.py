"""The provider's process: go-plugin's handshake, the gRPC server, and the ways to exit."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import grpc
import provider_pb2 as pb
from google.protobuf.message import Message

from provider import Provider

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 64 << 20
SERVING = b"\x08\x01"  # grpc.health.v1.HealthCheckResponse{status: SERVING}
PARENT_POLL_S = 0.1
LINGER_S = 0.5  # for the last replies to leave


def encode(message: Message) -> bytes:
    return bytes(message.SerializeToString())


def unary(method: Callable[..., Awaitable[object]], request: type[Message]) -> object:
    async def handle(message: Message, _context: object) -> object:
        return await method(message)

    return grpc.unary_unary_rpc_method_handler(handle, request.FromString, encode)


def services(provider: Provider) -> list[object]:
    async def check_health(_request: bytes, _context: object) -> bytes:
        return SERVING

    async def shut_down(_request: bytes, _context: object) -> bytes:
        provider.ended.set()
        return b""

    methods = {
        "simload.provider.v1.Provider": {
            "GetSchema": unary(provider.get_schema, pb.Empty),
            "Validate": unary(provider.validate, pb.Block),
            "Configure": unary(provider.configure, pb.Block),
            "Prepare": unary(provider.prepare, pb.Template),
            "Run": grpc.stream_stream_rpc_method_handler(provider.run, pb.Batch.FromString, encode),
            "Halt": unary(provider.halt, pb.Empty),
        },
        "grpc.health.v1.Health": {"Check": grpc.unary_unary_rpc_method_handler(check_health)},
        "plugin.GRPCController": {"Shutdown": grpc.unary_unary_rpc_method_handler(shut_down)},
    }
    return [grpc.method_handlers_generic_handler(name, handlers) for name, handlers in methods.items()]


async def serve(socket: Path) -> None:
    parent = os.getppid()
    provider = Provider()
    server = grpc.aio.server(
        handlers=services(provider), options=[("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
    )
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    print(f"1|{PROTOCOL_VERSION}|unix|{socket}|grpc", flush=True)

    # If simload is killed before it opens the stream, the change of parent is the only sign.
    while not provider.ended.is_set() and os.getppid() == parent:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(provider.ended.wait(), PARENT_POLL_S)
    provider.stop()
    await server.stop(LINGER_S)


if __name__ == "__main__":
    if os.environ.get("SIMLOAD_PROVIDER") != "started-by-simload":
        sys.exit("This is a provider, which simload starts. Name it in required_providers, and run `simload init`.")
    if "PLUGIN_CLIENT_CERT" in os.environ:
        sys.exit("This provider has no TLS. Set mtls = false for it in required_providers.")
    asyncio.run(serve(Path(os.environ["PLUGIN_UNIX_SOCKET_DIR"], "provider.sock")))
