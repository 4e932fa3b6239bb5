"""simload's Provider service: templates, the stream of calls, and halting."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial

import provider_pb2 as pb

import counter
from call import Call
from deadline import Deadline

REPLIES_PER_MESSAGE = 512  # of at most a few KiB each


class Provider:
    """Everything runs on one event loop, so nothing needs a lock."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self._halted = False
        self._deadline = Deadline()
        self._counters: counter.Counters | None = None
        self._templates: dict[int, counter.Arguments] = {}
        self._calls: dict[int, Call] = {}
        self._replies: list[pb.Reply] = []
        self._changed = asyncio.Event()  # a reply is ready, or the stream may be over

    async def get_schema(self, _: pb.Empty) -> pb.Schema:
        return counter.SCHEMA

    async def validate(self, block: pb.Block) -> pb.Report:
        return counter.validate(block.op, json.loads(block.constants or "{}"))

    async def configure(self, block: pb.Block) -> pb.Report:
        report = await self.validate(block)
        if not report.diagnostics:
            if self._counters:
                self._counters.close()
            self._counters = counter.Counters(json.loads(block.constants))
        return report

    async def prepare(self, template: pb.Template) -> pb.Report:
        report = await self.validate(template.block)
        if not report.diagnostics:
            self._templates[template.id] = json.loads(template.block.constants or "{}")
        return report

    async def halt(self, _: pb.Empty) -> pb.Empty:
        self.stop()
        return pb.Empty()

    def stop(self) -> None:
        """Cancels every call, refuses later ones, and closes the connections."""
        self._halted = True
        for call in self._calls.values():
            call.cancel()
        if self._counters:
            self._counters.close()

    async def run(self, batches: AsyncIterator[pb.Batch], _context: object) -> AsyncIterator[pb.Replies]:
        """Sends whatever replies are ready, until simload has closed its side and no call is out."""
        receiving = asyncio.create_task(self._receive(batches))
        receiving.add_done_callback(lambda _: self._changed.set())
        try:
            while self._replies or self._calls or not receiving.done():
                if self._replies:
                    ready, self._replies = self._replies[:REPLIES_PER_MESSAGE], self._replies[REPLIES_PER_MESSAGE:]
                    yield pb.Replies(replies=ready)
                else:
                    await self._changed.wait()
                    self._changed.clear()
            await receiving
        finally:
            receiving.cancel()
            self.stop()
            self.ended.set()

    async def _receive(self, batches: AsyncIterator[pb.Batch]) -> None:
        try:
            async for batch in batches:
                self._apply(batch)
        finally:
            self.stop()

    def _apply(self, batch: pb.Batch) -> None:
        self._deadline = self._deadline.renew(batch.start_by_unix_ms)
        for request in batch.calls:
            self._admit(request)
        if batch.cancel or batch.ended_clients:
            ids, clients = set(batch.cancel), set(batch.ended_clients)
            for call in self._calls.values():
                if call.id in ids or call.client in clients:
                    call.cancel()
        for template in batch.forget_templates:
            self._templates.pop(template, None)

    def _admit(self, request: pb.Call) -> None:
        if self._halted or self._counters is None:
            self._answer(pb.Reply(id=request.id, status=pb.NOT_SENT))
            return
        # Python's json keeps every digit of an integer.
        arguments = self._templates[request.template] | json.loads(request.args or "{}")
        handler = partial(self._counters.add, arguments=arguments)
        self._calls[request.id] = Call(request, self._deadline, handler, self._answer)

    def _answer(self, reply: pb.Reply) -> None:
        self._calls.pop(reply.id, None)
        self._replies.append(reply)
        self._changed.set()
