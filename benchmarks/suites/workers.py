"""What more workers gain, and how much of each command and call no worker can share."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import Bench, Row, process
from benchmarks.workloads import Workload

_COMMAND = """
import atexit, resource
from panopticeval.cli import main
users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
atexit.register(lambda: print(*(sum(resource.getrusage(user)[:2]) for user in users)))
main()
"""
_CALL = """
import sys, time, panopticeval as pe
pe.score(*sys.argv[1:3], workers=1)
def measured():
    start = time.process_time()
    pe.score(*sys.argv[3:])
    print("seconds", time.process_time() - start)
measured()
"""
_SAMPLES_A_SECOND = 500


def run(bench: Bench) -> Iterator[Row | str]:
    count = bench.count(20_000)
    few, many = bench.workloads.pairs(2), bench.workloads.pairs(count)
    one, two, sixteen = (peers.ours_plain(many, "--workers", workers) for workers in (1, 2, 16))
    yield bench.compare(f"{count:,} pairs on two workers", two, "one worker", one)
    yield bench.compare(f"{count:,} pairs on 16 workers", sixteen, "two workers", two)

    yield f"\n| {count:,} images | Start-up | Serial | Shared | Serial share | 2 to 16 cores |"
    yield "|---|---|---|---|---|---|"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        small, large = _commands(bench.workloads.pairs(10), out), _commands(many, out)
        for name in large:
            start, _ = _cpu_seconds([name, *small[name]], out, bench.repeats)
            own, shared = _cpu_seconds([name, *large[name]], out, bench.repeats)
            if shared:  # none where the workers are threads
                yield _shares(f"`{name}`", start, own - start, shared)
    if shutil.which("py-spy"):
        total, locked = _lock_seconds(few, many)
        yield _shares("`pe.score`", 0, locked, total - locked)


def _commands(files: Workload, out: Path) -> dict[str, list[Any]]:
    gt, pred = files
    return {
        "score": [gt, pred],
        "validate": [gt],
        "stats": [gt],
        "convert": [gt, out / "all.json"],
        "repair": [gt, out / "all.json"],
        "split": [gt, out],
        "merge": [gt, gt, "-o", out / "all.json"],
        "diff": [gt, pred],
        "compare": [gt, pred, pred],
        "tune": [gt, pred, "--area-only"],
        "report": [gt, pred, "-o", out / "report.html"],
    }


def _shares(work: str, start: float, serial: float, shared: float) -> str:
    """CPU seconds, and the gain that Amdahl's law projects from them."""
    two, sixteen = (start + serial + shared / cores for cores in (2, 16))
    times = " | ".join(f"{seconds:.2f} s" for seconds in (start, serial, shared))
    return f"| {work} | {times} | {serial / (serial + shared):.1%} | {two / sixteen:.1f}× |"


def _cpu_seconds(command: list[Any], out: Path, repeats: int) -> list[float]:
    """Of the main process, and of its workers together."""
    runs = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        printed = process("-c", _COMMAND, *command, "--workers", 2).answer
        runs.append(printed.split()[-2:])
    return [statistics.median(map(float, column)) for column in zip(*runs, strict=True)]


def _lock_seconds(warm_up: Workload, files: Workload) -> tuple[float, float]:
    """A call's CPU time, and the part of it with the interpreter lock held."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "stacks.txt")
        spy = ["py-spy", "record", "--gil", "--nonblocking", "-f", "raw", "-o", record]
        call = [sys.executable, "-c", _CALL, *warm_up, *files]
        command = map(str, [*spy, "-r", _SAMPLES_A_SECOND, "--", *call])
        printed = subprocess.run(list(command), capture_output=True, text=True).stdout.split()
        stacks = [line.rsplit(" ", 1) for line in record.read_text().splitlines()]
    working = [(stack, n) for stack, n in stacks if "measured" in stack or "_worker" in stack]
    samples = sum(int(n) for stack, n in working if "importlib" not in stack)
    return float(printed[printed.index("seconds") + 1]), samples / _SAMPLES_A_SECOND
