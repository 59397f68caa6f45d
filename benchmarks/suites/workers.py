"""What a second worker gains, and how much of `score` no worker can share."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.harness import Bench, Row, process
from benchmarks.workloads import Workload

_CPU_SECONDS = """
import atexit, resource
from panopticeval.cli import main
users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
atexit.register(lambda: print(*(sum(resource.getrusage(user)[:2]) for user in users)))
main()
"""


def run(bench: Bench) -> Iterator[Row | str]:
    count = bench.count(20_000)
    files = bench.workloads.pairs(count)
    one, two = (peers.ours_plain(files, "--workers", workers) for workers in (1, 2))
    yield bench.compare(f"{count:,} pairs on two workers", two, "one worker", one)

    start, _ = _cpu_seconds(bench.workloads.pairs(2), bench.repeats)
    own, shared = _cpu_seconds(files, bench.repeats)
    if shared:  # none where the workers are threads
        share = (own - start) / (own - start + shared)
        yield (
            f"\nAfter {start:.2f} s of start-up, the main process takes {own - start:.2f} s of CPU "
            f"time and the workers {shared:.2f} s. So no worker can share {share:.1%} of the work, "
            f"and 16 cores project to {(own + shared) / (own + shared / 16):.1f}× one."
        )


def _cpu_seconds(files: Workload, repeats: int) -> list[float]:
    """Of the main process, and of its workers together."""
    arguments = ("-c", _CPU_SECONDS, "score", *files, "--workers", 2)
    runs = [process(*arguments).answer.split()[-2:] for _ in range(repeats)]
    return [statistics.median(map(float, column)) for column in zip(*runs, strict=True)]
