"""Spread chunks of images over threads, processes, or any executor."""

from __future__ import annotations

import itertools
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from panopticeval.calls import is_command
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.serving import this_worker
from panopticeval.io.signals import signals_deferred

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_MOST_DEFAULT_THREADS = 16  # more only queue for the interpreter lock
_MOST_SHARING_THE_LOCK = 8  # threads; more only slow each other down
_MOST_PROCESSES = 100  # each takes two file descriptors, of which macOS allows 256
_MOST_WAITS = 50
LARGEST_CHUNK = 128
_CHUNK_SEGMENTS = 1 << 14  # larger tables would take fresh pages of memory for every chunk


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


def chunks(
    count: int, workers: int | None = None, segments: int = 0, most: int = LARGEST_CHUNK
) -> list[range]:
    """Divide `count` images into spans that shrink towards the end, so workers finish together.

    The first holds one image, since it may be read before any worker starts.
    """
    spans, start, shares = [range(1)][:count], 1, 2 * thread_count(workers)
    largest = min(most, 1 + _CHUNK_SEGMENTS * count // (segments + 1))
    while start < count:
        size = min(largest, max(4 if count > 4 * shares else 1, (count - start) // shares))
        spans.append(range(start, min(count, start + size)))
        start += size
    return spans


def run_jobs(
    work: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    workers: int | None = None,
    executor: Executor | None = None,
) -> Generator[Outcome, None, None]:
    """Yield `work(job)` in order, from threads that hold only a few jobs at a time.

    A given executor gets all jobs at once, since its size is unknown, and is not shut down.
    """
    threads = thread_count(workers)
    if executor is not None:
        yield from _in_order(executor, work, jobs, None)
    elif threads == 1:
        yield from map(work, jobs)
    else:
        stop = threading.Event()
        watch = (this_worker, "is_stopped", stop.is_set)
        with ThreadPoolExecutor(threads, "panopticeval", setattr, watch) as pool:
            try:
                yield from _in_order(pool, work, jobs, 4 * threads)
            finally:
                stop.set()


def _in_order(
    pool: Executor, work: Callable[[Job], Outcome], jobs: Iterable[Job], ahead: int | None
) -> Generator[Outcome, None, None]:
    waiting = iter(jobs)
    running: deque[Future[Outcome]] = deque()
    try:
        for job in itertools.islice(waiting, ahead):
            running.append(pool.submit(work, job))
        while running:
            outcome = running[0].result()
            running.popleft()
            running.extend(pool.submit(work, job) for job in itertools.islice(waiting, 1))
            yield outcome
    finally:
        for future in running:
            future.cancel()


class Repaying(NamedTuple):
    """How much of some work repays the start of one process."""

    fork: float
    spawn: float


def run_interpreted(
    work: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    workers: int | None,
    amount: int,
    repaying: Repaying,
    most_threads: int = _MOST_SHARING_THE_LOCK,
) -> Generator[Outcome, None, None]:
    """As `run_jobs`, for work that often needs the interpreter lock: in processes, if its `amount`
    repays at least two. So `work`, its jobs and outcomes must pickle, and it may change nothing
    in memory."""
    waiting, workers = iter(jobs), thread_count(workers)
    fork = min(workers, amount / repaying.fork) >= 2 and _can_fork()
    share = repaying.fork if fork else repaying.spawn
    count = min(workers, int(amount / share), _MOST_PROCESSES)
    if count > 1 and (fork or _can_spawn()):
        from panopticeval.io.processes import Processes

        yield from map(work, itertools.islice(waiting, 1))  # compiles the kernels once for all
        processes = Processes()
        # A second thread for each process packs its next job meanwhile.
        pool = ThreadPoolExecutor(2 * count, "panopticeval")
        try:
            if processes.start(work, count, fork=fork and _can_fork()):
                yield from _in_order(pool, processes.ask, waiting, 4 * count)
                return
        finally:
            with signals_deferred():
                processes.kill()
                pool.shutdown()
                processes.close()
    yield from run_jobs(work, waiting, min(workers, most_threads))


def _can_fork() -> bool:
    """Only a command may, as a library's caller may hold CUDA or locks; and only on Linux, which
    shows that no other thread runs."""
    tasks = "/proc/self/task"
    if not is_command() or not os.path.isdir(tasks) or threading.active_count() > 1:
        return False
    for _ in range(_MOST_WAITS):
        if len(os.listdir(tasks)) == 1:
            return True
        time.sleep(0.001)  # a thread that was just joined takes a moment to leave
    return False


def _can_spawn() -> bool:
    """Not where a new Python would be another program, or would lack the caller's image codecs."""
    program = os.path.basename(sys.executable or "").lower()
    if not program.startswith("python") or hasattr(sys, "frozen"):
        return False
    openers = getattr(sys.modules.get("PIL.Image"), "OPEN", {}).values()
    return all(opener.__module__.startswith("PIL.") for opener, _ in openers)
