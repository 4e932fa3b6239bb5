"""Until when calls may be sent, as each batch's start_by moves it."""

import math
import time


class Permit:
    """An unbroken span of simload's heartbeat. Its calls may be sent until it ends."""

    def __init__(self) -> None:
        self._until_unix_ms = 0.0

    def holds(self) -> bool:
        return time.time() * 1000 < self._until_unix_ms

    def renew(self, start_by_unix_ms: int) -> "Permit":
        """Gives a batch's permit. One that has lapsed is never extended, so nothing is sent late."""
        until = start_by_unix_ms or math.inf
        permit = self if self.holds() and until >= self._until_unix_ms else Permit()
        permit._until_unix_ms = until
        return permit
