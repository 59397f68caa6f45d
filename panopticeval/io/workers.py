"""Spread chunks of images over threads, a command's own processes, or any executor."""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from panopticeval.calls import is_command
from panopticeval.checks.findings import PanopticEvalError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_MOST_DEFAULT_THREADS = 16  # more only queue for the interpreter lock
_MOST_PROCESSES = 128  # each takes three of a command's file descriptors
_LARGEST_CHUNK = 128
_CHUNK_SEGMENTS = 1 << 14  # larger tables would take fresh pages of memory for every chunk
_thread = threading.local()


def usable_cpus() -> int:
    """CPUs that this process may use, given its affinity and any container quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(cpus or 1, cgroup_quota())))


def cgroup_quota(root: Path = Path("/")) -> float:
    """The smallest CPU quota of this process's control group and those above it."""

    def words(path: Path) -> list[str]:
        return path.read_text().split() if os.access(path, os.R_OK) else []

    mount = root / "sys/fs/cgroup"
    own = [Path(line[3:].lstrip("/")) for line in words(root / "proc/self/cgroup") if "0::" in line]
    groups = [Path(), *own, *(parent for group in own for parent in group.parents)]
    limits = [words(mount / group / "cpu.max") for group in groups]
    limits.append(words(mount / "cpu/cpu.cfs_quota_us") + words(mount / "cpu/cpu.cfs_period_us"))
    quotas = (int(x[0]) / int(x[1]) for x in limits if len(x) == 2 and x[0].isdigit())
    return min(quotas, default=math.inf)


def thread_count(workers: int | None) -> int:
    if workers is None:
        return min(usable_cpus(), _MOST_DEFAULT_THREADS)
    if not isinstance(workers, int) or workers < 1:
        raise PanopticEvalError(f"workers must be a whole number from 1 up, not {workers!r}.")
    return workers


def chunks(count: int, workers: int | None = None, segments: int = 0) -> list[range]:
    """Divide `count` images into spans that shrink towards the end, so workers finish together.

    The first holds one image, since it may be read before any worker starts.
    """
    spans, start, shares = [range(1)][:count], 1, 2 * thread_count(workers)
    largest = min(_LARGEST_CHUNK, 1 + _CHUNK_SEGMENTS * count // (segments + 1))
    while start < count:
        size = min(largest, max(4 if count > 4 * shares else 1, (count - start) // shares))
        spans.append(range(start, min(count, start + size)))
        start += size
    return spans


def until_stopped(items: Iterable[Job]) -> Iterator[Job]:
    """For the loop within a job: ends it early once its caller has failed or been interrupted."""
    is_stopped = getattr(_thread, "is_stopped", None)
    for item in items:
        if is_stopped is not None and is_stopped():
            raise CancelledError
        yield item


def run_jobs(
    work: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    workers: int | None = None,
    executor: Executor | None = None,
) -> Generator[Outcome, None, None]:
    """Yield `work(job)` in order. On our own threads only a few jobs are held at a time.

    A given executor gets all jobs at once, since its size is unknown, and is not shut down.
    """
    threads = thread_count(workers)
    if executor is None and threads == 1:
        yield from map(work, jobs)
        return
    stop = threading.Event()
    watch = (_thread, "is_stopped", stop.is_set)
    pool = executor or ThreadPoolExecutor(threads, "panopticeval", setattr, watch)
    waiting = iter(jobs)
    running: deque[Future[Outcome]] = deque()
    try:
        for job in itertools.islice(waiting, None if executor else 4 * threads):
            running.append(pool.submit(work, job))
        while running:
            outcome = running[0].result()
            running.popleft()
            running.extend(pool.submit(work, job) for job in itertools.islice(waiting, 1))
            yield outcome
    finally:
        stop.set()
        for future in running:
            future.cancel()
        if executor is None:
            pool.shutdown()


def can_fork(workers: int | None) -> bool:
    """Only a command may, as a library's caller may hold CUDA or locks; and only on Linux, which
    shows that no other thread runs."""
    if not (is_command() and 1 < thread_count(workers) <= _MOST_PROCESSES):
        return False
    from multiprocessing import current_process

    is_alone = os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 1
    return is_alone and not current_process().daemon  # a pool's worker may have no children


def run_apart(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int | None = None
) -> Generator[Outcome, None, None]:
    """As `run_jobs`, in processes, which share no interpreter lock. Ask `can_fork` first.

    What `work` changes in memory is lost, and its outcomes are pickled.
    """
    from panopticeval.io.forking import run_forked

    parent = os.getpid()

    def in_worker(number: int) -> Outcome:
        _thread.is_stopped = lambda: os.getppid() != parent
        return work(jobs[number])

    yield from map(work, jobs[:1])  # loads the kernels once for all
    yield from run_forked(in_worker, range(1, len(jobs)), min(thread_count(workers), len(jobs) - 1))
