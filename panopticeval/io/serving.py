"""What a worker process does, and how it talks to its parent. It imports little, to start fast."""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import IO, Any, NoReturn, TypeVar

from panopticeval.version import __version__

Item = TypeVar("Item")

GREETING = b"panopticeval worker "
# A worker must run the same code as its parent, which an upgrade meanwhile would prevent.
IDENTITY = f"{__version__} {os.path.realpath(__file__)!a}\n".encode()

this_worker = threading.local()  # a thread's or a process's `is_stopped`


class StoppedError(Exception):
    """Ends a job whose outcome nobody waits for."""


def until_stopped(items: Iterable[Item]) -> Iterator[Item]:
    """For the loop within a job: ends it early once its caller has failed or been interrupted."""
    is_stopped = getattr(this_worker, "is_stopped", None)
    for item in items:
        if is_stopped is not None and is_stopped():
            raise StoppedError
        yield item


def packed(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little"))
    pipe.write(message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError once the other side has gone."""
    length = int.from_bytes(pipe.read(8), "little")
    message = pipe.read(length)
    if not 0 < length == len(message):
        raise EOFError
    return message


def serve(jobs: IO[bytes], answers: IO[bytes]) -> NoReturn:
    """Take a function, and then answer each job with what that makes of it."""
    parent = os.getppid()
    this_worker.is_stopped = lambda: os.getppid() != parent
    try:
        work = pickle.loads(receive(jobs))
        answers.write(b"\n" + GREETING + IDENTITY)
        answers.flush()
        while True:
            job = receive(jobs)
            try:
                answer = packed((work(pickle.loads(job)), None))
            except Exception as error:
                import traceback

                answer = packed((error, traceback.format_exc()))
            send(answers, answer)
    finally:
        os._exit(1)  # it has nothing to clean up, and its parent does the explaining


def serve_standard_streams() -> NoReturn:
    """The start of a spawned worker."""
    gc.set_threshold(200_000, 10, 10)  # importing makes many objects and no garbage
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a library prints may fall among the answers
    serve(sys.stdin.buffer, answers)
