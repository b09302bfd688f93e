"""Turns SIGTERM and Ctrl-C into a request, which the run honours at its next safe point."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from microseg_jax.support.errors import Stopped


class Stop:
    def __init__(self) -> None:
        self.received: int | None = None

    def error(self, step: int) -> Stopped:
        return Stopped(
            f"Stopped and saved at step {step}. Rerun the command to resume.", self.received or signal.SIGTERM
        )

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()  # No other may set handlers.
        numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
        previous = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt  # A second Ctrl-C will not wait.
        self.received = number
