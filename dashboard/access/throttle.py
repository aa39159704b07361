"""Slows the guessing of passwords."""

import time
from collections import deque
from collections.abc import Callable

WINDOW_MINUTES = 15
TRIES_AT_ONE_ACCOUNT_FROM_ONE_ADDRESS = 5
TRIES_FROM_ONE_ADDRESS = 30
TRIES_AT_ONE_ACCOUNT = 50
"""Well above one address's share, so that one machine can't lock somebody out everywhere."""


class Throttle:
    """A try counts as failed from its start, so sending many at once gains nothing. For use in one thread."""

    def __init__(self, seconds: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._failed: deque[tuple[float, str, str]] = deque()

    def admit(self, account: str, address: str) -> bool:
        now = self._seconds()
        while self._failed and self._failed[0][0] <= now - 60 * WINDOW_MINUTES:
            self._failed.popleft()
        from_address = [tried for _, tried, source in self._failed if source == address]
        if (
            from_address.count(account) >= TRIES_AT_ONE_ACCOUNT_FROM_ONE_ADDRESS
            or len(from_address) >= TRIES_FROM_ONE_ADDRESS
            or sum(tried == account for _, tried, _ in self._failed) >= TRIES_AT_ONE_ACCOUNT
        ):
            return False
        self._failed.append((now, account, address))
        return True

    def succeeded(self, account: str, address: str) -> None:
        self._failed = deque(failure for failure in self._failed if failure[1:] != (account, address))
