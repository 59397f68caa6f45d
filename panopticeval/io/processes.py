"""Worker processes, for work that needs the interpreter lock.

The standard pools import the caller's `__main__`, hang if a worker is killed while it sends, and
outlive a killed parent. Here each worker has pipes of its own, whose end tells either side that
the other has gone.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import pickle
import queue
import signal
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, Protocol

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.serving import GREETING, IDENTITY, packed, receive, send, serve
from panopticeval.io.signals import ENDING_SIGNALS, signals_deferred

# The path is set before any import, so that no file in the working folder is taken for a module.
_SPAWNED = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from panopticeval.io.serving import serve_standard_streams as serve; serve()"
)


class _Process(Protocol):
    """As much of `subprocess.Popen` as a fork needs too."""

    stdin: Any
    stdout: Any

    def kill(self) -> None: ...

    def wait(self) -> int: ...


class Processes:
    """Workers that all apply one function. Threads may `ask` them at once."""

    def __init__(self) -> None:
        self._all: list[_Process] = []
        self._free: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        self._statuses: list[int] = []  # of those that ended; the first is the cause

    def start(self, work: Callable[[Any], Any], count: int, *, fork: bool) -> bool:
        """False where this system lets none start."""
        message = packed(work)
        if fork:
            gc.freeze()  # a collection would write to every object, and so copy every page
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or glibc's freed pages are too
        try:
            for _ in range(count):
                with signals_deferred():
                    self._all.append(_Fork(self._all) if fork else _spawn())
            for process in self._all:
                send(process.stdin, message)
        except OSError:
            return False
        for process in self._all:
            self._free.put(process)
        return all(_greets(process.stdout) for process in self._all)

    def ask(self, job: Any) -> Any:
        """Wait for a free worker, and then for what it makes of `job`."""
        message = packed(job)
        process = self._free.get()
        try:
            send(process.stdin, message)
            answer = receive(process.stdout)
        except (EOFError, OSError):
            self._statuses.append(process.wait())
            self.kill()  # or the error would wait for the others' jobs
            raise _ended_early(self._statuses[0]) from None
        finally:
            self._free.put(process)
        outcome, trace = pickle.loads(answer)
        if trace is not None:
            raise outcome from RuntimeError(f"in a worker:\n{trace}")
        return outcome

    def kill(self) -> None:
        """This also ends every `ask`."""
        for process in self._all:
            process.kill()

    def close(self) -> None:
        """Once they are killed, and no thread asks any more."""
        for process in self._all:
            process.wait()
            process.stdout.close()
            with contextlib.suppress(OSError):  # it holds a job that was never taken
                process.stdin.close()


def _greets(answers: IO[bytes]) -> bool:
    """Python's own start may have printed something first."""
    for line in answers:
        if line.startswith(GREETING):
            return line == GREETING + IDENTITY
    return False


def _ended_early(status: int) -> PanopticEvalError:
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return PanopticEvalError(
        f"A worker process ended early ({how}).",
        Phrase("If memory ran out, fewer ", Option("workers"), " need less."),
    )


def _spawn() -> _Process:
    import subprocess

    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return subprocess.Popen(
        [sys.executable, *flags, "-c", _SPAWNED, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        # Away from the terminal, since Ctrl-C is for the parent to answer.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


class _Fork:
    """It starts in a hundredth of a spawned worker's time, and shares its parent's memory."""

    def __init__(self, earlier: list[_Process]) -> None:
        jobs, self.stdin = _pipe()
        self.stdout, answers = _pipe()
        self._status: int | None = None
        with jobs, answers, _signals_blocked():
            self._pid = os.fork()
            if self._pid == 0:
                for process in (*earlier, self):
                    process.stdin.close()
                    process.stdout.close()
                _take_default_signals()
                serve(jobs, answers)

    def kill(self) -> None:
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            try:
                self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            except ChildProcessError:  # where SIGCHLD is ignored
                self._status = 0
        return self._status


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """So that none reaches a fork while it still has its parent's handlers."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _take_default_signals() -> None:
    for number in ENDING_SIGNALS:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent answers it
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
