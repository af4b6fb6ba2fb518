"""The client's messages, taken in as they come, so that the server can tell when it is behind."""

import io
import os
from queue import SimpleQueue
from threading import Thread
from typing import Any


class Inbox(io.RawIOBase):
    """Reads a file descriptor. Under a `BufferedReader`, it is asked for more only once all that it
    gave has been used."""

    def __init__(self, descriptor: int) -> None:
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._rest = b""
        self._arrived = self._given = self._used = 0
        Thread(target=self._take_in, args=(descriptor,), daemon=True).start()

    @property
    def is_empty(self) -> bool:
        """Whether every whole message that has arrived has been handled."""
        return self._used == self._arrived

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._used = self._given
        chunk = self._rest or self._chunks.get()
        given, self._rest = chunk[: len(target)], chunk[len(target) :]
        target[: len(given)] = given
        self._given += len(given)
        if not chunk:
            self._chunks.put(b"")
        return len(given)

    def _take_in(self, descriptor: int) -> None:
        try:
            while chunk := os.read(descriptor, 2**16):
                self._arrived += len(chunk)
                self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")
