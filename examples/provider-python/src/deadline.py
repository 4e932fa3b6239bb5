"""Until when calls may be sent, as each batch's start_by moves it."""

import math
import time


class Deadline:
    """A send deadline, which simload extends while its agent's heartbeat is stored."""

    def __init__(self) -> None:
        self._until_unix_ms = 0.0

    def allows_sending(self) -> bool:
        return time.time() * 1000 < self._until_unix_ms

    def renew(self, start_by_unix_ms: int) -> "Deadline":
        """Returns a batch's deadline. One that has passed is never extended, so nothing is sent late."""
        until = start_by_unix_ms or math.inf
        deadline = self if self.allows_sending() and until >= self._until_unix_ms else Deadline()
        deadline._until_unix_ms = until
        return deadline
