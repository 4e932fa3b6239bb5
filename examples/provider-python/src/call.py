"""One call: its limits in time, and the one last reply that it gets however it ends."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable

import provider_pb2 as pb

from deadline import Deadline

MAX_ERROR_LENGTH = 1024


class NotSentError(Exception):
    """It is too late for the call, and nothing has left the machine."""


class RejectedError(Exception):
    """The target answered with a failure."""


class InvalidArgumentError(Exception):
    """An argument that the plan could not know is at fault."""


class Call:
    """Starts a handler, and gives its outcome to answer."""

    def __init__(
        self,
        request: pb.Call,
        deadline: Deadline,
        handler: Callable[["Call"], Awaitable[object]],
        answer: Callable[[pb.Reply], None],
    ) -> None:
        self.id = request.id
        self.client = request.client
        # The handler fills these in as it goes, and the last reply carries them however the call ends.
        self.details = pb.Details()
        self.bytes_sent = 0
        self.bytes_received = 0
        self._deadline = deadline
        self._began_ns = time.monotonic_ns()
        self._sent = False
        self._timeout_at = asyncio.get_running_loop().time() + request.timeout_ns / 1e9 if request.timeout_ns else None
        self._task = asyncio.create_task(self._run(handler))
        # A task that is cancelled before its first step runs none of its own code, but this still runs.
        self._task.add_done_callback(lambda _: answer(self._last_reply()))

    def cancel(self) -> None:
        self._task.cancel()

    def sending(self) -> None:
        """A handler calls this just before it writes, after any wait for a connection."""
        self._check_start_by()
        self._sent = True

    def _check_start_by(self) -> None:
        if not self._deadline.allows_sending():
            raise NotSentError

    async def _run(self, handler: Callable[["Call"], Awaitable[object]]) -> pb.Reply:
        self._began_ns = time.monotonic_ns()
        try:
            self._check_start_by()
            async with asyncio.timeout_at(self._timeout_at):
                result = await handler(self)
            return self._reply(pb.OK, result=json.dumps(result))
        except NotSentError:
            return self._reply(pb.NOT_SENT)
        except RejectedError as error:
            return self._reply(pb.REJECTED, "error_reply", str(error))
        except InvalidArgumentError as error:
            return self._reply(pb.FAILED, "invalid_argument", str(error))
        except TimeoutError:
            return self._reply(pb.FAILED, "timeout", "no answer in time")
        except (OSError, EOFError) as error:
            return self._reply(pb.FAILED, "connection_closed" if self._sent else "unreachable", str(error))
        except Exception as error:  # A fault in a handler fails the one call.
            return self._reply(pb.FAILED, "error", repr(error))

    def _last_reply(self) -> pb.Reply:
        if self._task.cancelled():
            return self._reply(pb.CANCELLED if self._sent else pb.NOT_SENT)
        return self._task.result()

    def _reply(self, status: pb.Status, kind: str = "", error: str = "", result: str = "") -> pb.Reply:
        return pb.Reply(
            id=self.id,
            status=status,
            result=result.encode(),
            service_ns=time.monotonic_ns() - self._began_ns,
            error_kind=kind,
            error=error[:MAX_ERROR_LENGTH],
            counters=[self.bytes_sent, self.bytes_received],
            details=self.details,
        )
