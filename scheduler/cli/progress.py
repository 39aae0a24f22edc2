"""A line on the terminal that says what a slow command is doing."""

import contextlib
import itertools
import shutil
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from typing_extensions import Self

from scheduler.cli.output import clipped
from scheduler.model.text import printable

_QUIET_SECONDS = 1.0
_ERASE = "\r\x1b[K"


class Progress:
    """Shows ``text`` and the time taken, until the block ends. Silent unless on a terminal."""

    def __init__(self, stream: TextIO, text: str, enabled: bool = True) -> None:
        self.text = text
        self._stream = stream
        self._done = threading.Event()
        self._terminal = threading.RLock()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._enabled = enabled and stream.isatty()

    def __enter__(self) -> Self:
        if self._enabled:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._done.set()
        if self._enabled:
            self._thread.join()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to the caller, such as for a question."""
        with self._terminal:
            if self._enabled:
                self._show("")
            yield

    def _spin(self) -> None:
        began = time.monotonic()
        if self._done.wait(_QUIET_SECONDS):
            return
        for frame in itertools.cycle("|/-\\"):
            line = f"{frame} {printable(self.text)} ({time.monotonic() - began:.0f} s)"
            # A line that wrapped could not be erased.
            self._show(clipped(line, shutil.get_terminal_size().columns - 1))
            if self._done.wait(0.15):
                break
        self._show("")

    def _show(self, line: str) -> None:
        with self._terminal:
            self._stream.write(_ERASE + line)
            self._stream.flush()
