"""What is particular to this provider: its schema, and adding to a counter with Redis's INCRBY."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

import provider_pb2 as pb

from call import Call, InvalidArgumentError, RejectedError

Arguments = dict[str, Any]

MAX_REPLY_BYTES = 1024

SCHEMA = pb.Schema(
    name="counter",
    version="1.0.0",
    minor=1,
    operations=[
        pb.Operation(
            op=pb.SETTINGS,
            args=[pb.Field(name="address", type="string", options=["required", "target"], doc="HOST:PORT.")],
        ),
        pb.Operation(
            op=pb.ACTION,
            name="add",
            doc="Adds to a counter.",
            args=[
                pb.Field(name="key", type="string", options=["required"], doc="The counter's name."),
                pb.Field(name="by", type="int", default_value=b"1", doc="How much to add."),
            ],
            result=[pb.Field(name="value", type="int", doc="The counter's new value.")],
            counters=["bytes_sent", "bytes_received"],
        ),
    ],
)


def validate(op: pb.Op, known: Arguments) -> pb.Report:
    """Checks what the schema cannot say. An argument that varies is absent."""
    if op == pb.SETTINGS and "address" in known:
        try:
            split_address(known["address"])
        except ValueError:
            return invalid("address", "it must be HOST:PORT, such as 127.0.0.1:6379")
        return pb.Report(targets=[known["address"]])
    if known.get("key") == "":
        return invalid("key", "the key must not be empty")
    return pb.Report()


def invalid(argument: str, detail: str) -> pb.Report:
    return pb.Report(
        diagnostics=[pb.Diagnostic(summary="Invalid argument", detail=detail, at=pb.Path(keys=[argument]))]
    )


def split_address(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError(address)
    return parts.hostname, parts.port


class Counters:
    """A client of one server. A connection carries one call at a time, and is then kept for another."""

    def __init__(self, settings: Arguments) -> None:
        self._address = split_address(settings["address"])
        self._url = f"redis://{settings['address']}".encode()
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._closed = False

    def close(self) -> None:
        """Closes the idle connections now, and the others as their calls end."""
        self._closed = True
        while self._idle:
            self._idle.pop()[1].close()

    async def add(self, call: Call, arguments: Arguments) -> dict[str, int]:
        if faults := validate(pb.ACTION, arguments).diagnostics:
            raise InvalidArgumentError(faults[0].detail)
        answer = await self._exchange(call, "INCRBY", arguments["key"], str(arguments["by"]))
        if answer.startswith(b"-"):
            raise RejectedError(answer[1:].decode(errors="replace").strip())
        return {"value": int(answer.removeprefix(b":"))}

    async def _exchange(self, call: Call, *command: str) -> bytes:
        words = [word.encode() for word in command]
        request = b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)
        call.details.method, call.details.url = words[0], self._url
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(*self._address)
        try:
            call.sending()
            writer.write(request)
            call.bytes_sent = len(request)
            answer = await reader.readuntil(b"\r\n")
        except BaseException:
            # A late answer must not reach the next call.
            writer.transport.abort()
            raise
        call.bytes_received, call.details.reply = len(answer), answer[:MAX_REPLY_BYTES]
        if self._closed:
            writer.close()
        else:
            self._idle.append((reader, writer))
        return answer
