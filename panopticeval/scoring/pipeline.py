"""Work before and after a model, on other threads, so that the model need not wait for it.

Outcomes and errors come in the order of a plain loop. Closing a generator drops the jobs that have
not begun, and waits for those that have.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def ahead(
    work: Callable[[Job], Outcome], jobs: Iterable[Job], threads: int
) -> Generator[Outcome, None, None]:
    """Yield `work(job)` in order, while each thread does one later job."""
    running: deque[Future[Outcome]] = deque()
    with _submitter(threads) as submit:
        for job in jobs:
            running.append(submit(work, job))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def behind(
    work: Callable[..., Outcome], jobs: Iterable[tuple[Any, ...]], most: int
) -> Generator[Outcome, None, None]:
    """Yield `work(*job)` in order, from one thread, while this one makes up to `most` more jobs."""
    running: deque[Future[Outcome]] = deque()
    waiting, failure = iter(jobs), None
    with _submitter(1) as submit:
        while True:
            try:
                job = next(waiting)
            except StopIteration:
                break
            except Exception as error:  # an earlier job's error comes first; Ctrl-C does not wait
                failure = error
                break
            running.append(submit(work, *job))
            while running and (len(running) > most or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    if failure is not None:
        raise failure


@contextlib.contextmanager
def _submitter(threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """Its jobs belong to the call in progress, which words their errors and guards the inputs."""
    pool = ThreadPoolExecutor(threads, "panopticeval")

    def submit(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        context = contextvars.copy_context()
        return pool.submit(lambda: context.run(work, *arguments))

    try:
        yield submit
    finally:
        pool.shutdown(cancel_futures=True)
