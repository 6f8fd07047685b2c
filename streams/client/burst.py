"""Gathers events that are sent one by one in a tight loop, since a batch encodes ten times faster."""

import threading
from collections.abc import Callable

from turnfold.schemas.events import Event

WAIT_S = 0.002
BYTES_MAX = 1024 * 1024


class Burst:
    """Hands its events to `send` in order, within a few milliseconds. May be used from any thread."""

    def __init__(self, send: Callable[[list[Event]], None]) -> None:
        self._send = send
        self._events: list[Event] = []
        self._bytes = 0
        self._closed = False
        self._lock = threading.Lock()

    def add(self, event: Event, size: int) -> bool:
        """False if the caller must send it itself, after `drain`. Waits while `send` does."""
        with self._lock:
            if self._closed or self._bytes + size > BYTES_MAX:
                return False
            if not self._events:
                threading.Timer(WAIT_S, self.drain).start()
            self._events.append(event)
            self._bytes += size
        return True

    def drain(self, close: bool = False) -> None:
        with self._lock:
            self._closed |= close
            if self._events:
                self._send(self._events)
                self._events, self._bytes = [], 0
