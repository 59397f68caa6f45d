"""Let SIGTERM, as a scheduler sends it, clean up as Ctrl-C does."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Terminated(BaseException):
    pass


@contextlib.contextmanager
def ending_cleanly() -> Iterator[None]:
    """Unwind the stack, and then die of the signal after all. A caller's own handler stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    owner, received = os.getpid(), list[int]()

    def unwind(number: int, _: Any) -> None:
        if os.getpid() != owner:  # a forked worker has nothing of ours to clean
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not received:
            received.append(number)
            raise Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is unwind:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)
