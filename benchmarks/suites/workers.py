"""What more workers gain, and how much of each command and call no worker can share."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import Bench, Row
from benchmarks.workloads import Workload

# Each prints the CPU seconds of its main thread, and of all threads and workers together.
_SECONDS = """
import atexit, resource, sys, time
users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
def seconds():
    return time.thread_time(), sum(sum(resource.getrusage(user)[:2]) for user in users)
atexit.register(lambda: print("seconds", *seconds()))
"""
_COMMAND = "from panopticeval.cli import main; main()"
_CALL = "import panopticeval as pe; gt, pred, out = sys.argv[1:]; pe.{}"
_WORK = {
    "score GT PRED": "score(gt, pred, workers=2)",
    "validate GT": "validate(gt, workers=2)",
    "stats GT": "stats(gt, workers=2)",
    "convert GT OUT/a.json": "convert(gt, out + '/a.json', workers=2)",
    "repair GT OUT/a.json": "repair(gt, out + '/a.json', workers=2)",
    "split GT OUT": "split(gt, out, workers=2)",
    "merge GT GT -o OUT/a.json": "merge([gt, gt], out + '/a.json', workers=2)",
    "diff GT PRED": "diff(gt, pred, workers=2)",
    "compare GT PRED PRED": "compare(gt, pred, pred, workers=2)",
    "tune GT PRED --area-only": "tune(gt, pred, area_only=True, workers=2)",
    "report GT PRED -o OUT/a.html": "write_report(gt, pred, output=out + '/a.html', workers=2)",
}
_SAMPLES_A_SECOND = 200


class Seconds(NamedTuple):
    """CPU time."""

    total: float
    locked: float  # with the main process's interpreter lock held, imports aside
    serial: float  # of the main thread, and of other threads while they hold that lock


def run(bench: Bench) -> Iterator[Row | str]:
    count = bench.count(20_000)
    few, many = bench.workloads.pairs(10), bench.workloads.pairs(count)
    one, two, sixteen = (peers.ours_plain(many, "--workers", workers) for workers in (1, 2, 16))
    yield bench.compare(f"{count:,} pairs on two workers", two, "one worker", one)
    yield bench.compare(f"{count:,} pairs on 16 workers", sixteen, "two workers", two)

    if not shutil.which("py-spy"):
        return
    yield f"\n| {count:,} images | As | Start-up | Work | Lock held | Serial | 2 to 16 cores |"
    yield "|---|---|---|---|---|---|---|"
    for line, call in _WORK.items():
        routes = {
            "command": (_COMMAND, [*line.split(), "--workers", "2"]),
            "call": (_CALL.format(call), ["GT", "PRED", "OUT"]),
        }
        for route, (script, words) in routes.items():
            start = _seconds(script, words, few, 2)
            whole = _seconds(script, words, many, bench.repeats)
            yield f"| `{line.split()[0]}` | {route} | {_shares(start, whole)} |"


def _shares(start: Seconds, whole: Seconds) -> str:
    """Ends with the gain that Amdahl's law projects."""
    work = Seconds(*(large - small for large, small in zip(whole, start, strict=True)))
    shared = work.total - work.serial
    two, sixteen = (start.total + work.serial + shared / cores for cores in (2, 16))
    times = f"{start.total:.2f} s | {work.total:.1f} s"
    shares = f"{work.locked / work.total:.1%} | {work.serial / work.total:.1%}"
    return f"{times} | {shares} | {two / sixteen:.1f}×"


def _seconds(script: str, words: list[str], files: Workload, repeats: int) -> Seconds:
    """The quickest run's, since a first one may compile kernels."""
    return min(_profiled(script, words, files) for _ in range(repeats))


def _profiled(script: str, words: list[str], files: Workload) -> Seconds:
    gt, pred = files
    with tempfile.TemporaryDirectory() as folder:
        record, paths = Path(folder, "stacks.txt"), {"GT": gt, "PRED": pred}
        arguments = [paths.get(word, word.replace("OUT", f"{folder}/out")) for word in words]
        spy = ["py-spy", "record", "--gil", "--nonblocking", "-f", "raw", "-o", record]
        python = [sys.executable, "-c", _SECONDS + script, *arguments]
        command = list(map(str, [*spy, "-r", _SAMPLES_A_SECOND, "--", *python]))
        done = subprocess.run(command, capture_output=True, text=True)
        if "Traceback" in done.stderr or "Error: " in done.stderr:  # py-spy hides the exit status
            raise RuntimeError(f"{words} failed:\n{done.stderr[-2000:]}")
        lines = [line.rsplit(" ", 1) for line in record.read_text().splitlines()]
    main_thread, total = map(float, done.stdout.rsplit("seconds", 1)[1].split()[:2])
    held = {stack: int(n) / _SAMPLES_A_SECOND for stack, n in lines if "importlib" not in stack}
    by_others = sum(seconds for stack, seconds in held.items() if "_bootstrap_inner" in stack)
    return Seconds(total, sum(held.values()), main_thread + by_others)
