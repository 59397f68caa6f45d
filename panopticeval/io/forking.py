"""Worker processes that inherit their jobs, so that only a job's number is sent to them.

The standard pools hang if a worker is killed while it sends, and outlive a killed parent. Here
each worker has a pipe of its own, whose end tells either side that the other has gone.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.signals import ENDING_SIGNALS

Outcome = TypeVar("Outcome")

_QUEUED = 2  # jobs for each worker, so that none waits to be given the next
_AHEAD = 8  # outcomes for each worker that may wait for an earlier one


def run_forked(
    work: Callable[[int], Outcome], numbers: range, count: int
) -> Generator[Outcome, None, None]:
    """Yield `work(number)` in order, from `count` processes. Closing this kills them."""
    workers: dict[Any, Any] = {}  # by our end of its pipe
    try:
        gc.freeze()  # a collection would write to every object, and so copy every page
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # glibc's; or freed pages are copied too
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            arguments = (work, theirs, [*workers, ours])
            worker = multiprocessing.get_context("fork").Process(
                target=_serve, args=arguments, daemon=True
            )
            with theirs, _signals_held():
                worker.start()
                workers[ours] = worker
        yield from _gather(workers, numbers)
    finally:
        with _signals_held():
            for worker in workers.values():
                worker.kill()
            for pipe, worker in workers.items():
                worker.join()
                pipe.close()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _gather(workers: dict[Any, Any], numbers: range) -> Iterator[Any]:
    free, arrived, given = [*workers] * _QUEUED, dict[int, Any](), numbers.start
    for wanted in numbers:
        while wanted not in arrived:
            while free and given < min(numbers.stop, wanted + _AHEAD * len(workers)):
                with contextlib.suppress(OSError):  # if it has gone, reading will tell
                    free.pop(0).send(given)
                given += 1
            for pipe in wait(workers):
                number, *arrived[number] = _receive(pipe, workers[pipe])
                free.append(pipe)
        outcome, trace = arrived.pop(wanted)
        if trace is not None:
            raise outcome from RuntimeError(f"in a worker:\n{trace}")
        yield outcome


def _receive(pipe: Any, worker: Any) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        worker.join()
    status = worker.exitcode or 0  # unknown where SIGCHLD is ignored
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    raise PanopticEvalError(
        f"A worker process ended early ({how}).",
        Phrase("If memory ran out, fewer ", Option("workers"), " need less."),
    )


def _serve(work: Callable[[int], Any], pipe: Connection, parents_ends: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent answers it
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for end in parents_ends:
        end.close()
    with contextlib.suppress(EOFError, OSError):
        while True:
            number = pipe.recv()
            try:
                answer: Any = number, work(number), None
            except Exception as error:
                answer = number, error, traceback.format_exc()
            pipe.send(answer)
