"""Let a signal that ends the process clean up as Ctrl-C does, and let none cut that short."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any


def _on_this_system(names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names.split() if hasattr(signal, name)]


# From a scheduler, a closed terminal, or a limit on CPU time.
STOP_REQUESTS = _on_this_system("SIGINT SIGTERM SIGHUP SIGXCPU SIGBREAK")
# Only for a command. In a caller's process, a profiler or faulthandler may have set handlers for
# the further ones, which Python cannot see and so could not put back.
ENDING_SIGNALS = STOP_REQUESTS + _on_this_system("SIGQUIT SIGUSR1 SIGUSR2 SIGALRM")


class Terminated(BaseException):
    pass


@contextlib.contextmanager
def ending_cleanly(signals: Sequence[signal.Signals] = STOP_REQUESTS) -> Iterator[None]:
    """Unwind the stack, and then die of the signal after all. A caller's own handler stays."""
    owner, received = os.getpid(), list[int]()

    def unwind(number: int, _: Any) -> None:
        if os.getpid() != owner:  # a forked worker has nothing of ours to clean
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not received:
            received.append(number)
            raise Terminated

    unhandled = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    with _handled_by(unwind, unhandled, received):
        yield


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Handlers, such as that of Ctrl-C, run only once the block has ended."""
    received: list[int] = []
    handled = [number for number in ENDING_SIGNALS if callable(signal.getsignal(number))]
    with _handled_by(lambda number, _: received.append(number), handled, received):
        yield


@contextlib.contextmanager
def _handled_by(
    handler: Any, signals: Sequence[signal.Signals], received: list[int]
) -> Iterator[None]:
    """At the end, what `handler` put in `received` is passed on to the earlier handlers."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {number: signal.getsignal(number) for number in signals}
    try:
        for number in signals:
            signal.signal(number, handler)
        yield
    finally:
        for number in signals:
            if signal.getsignal(number) is handler:
                signal.signal(number, earlier[number])
        for pending in received:
            signal.raise_signal(pending)
