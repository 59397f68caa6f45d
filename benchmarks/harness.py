"""Time our work and a peer's in the same run, after checking that their answers agree."""

from __future__ import annotations

import contextlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.workloads import Workloads

# A small go-between, because a child's peak memory starts from its parent's.
_LAUNCHER = """
import json, os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
seconds = time.perf_counter() - start
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
with open(sys.argv[1], "w") as file:
    json.dump([seconds, megabytes], file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Finished(NamedTuple):
    """A whole process. `Bench.compare` uses its own time and memory, and checks its `answer`."""

    answer: Any
    seconds: float
    megabytes: float


class Timing(NamedTuple):
    seconds: list[float]
    megabytes: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.median >= 0.1 else (1e3, "ms")
        low, middle, high = (scale * t for t in (min(self.seconds), self.median, max(self.seconds)))
        spread = f" ({low:.3g}–{high:.3g})" if len(self.seconds) > 1 else ""
        memory = f", {self.megabytes:.0f} MB" if self.megabytes else ""
        return f"{middle:.3g} {unit}{spread}{memory}"


class Row(NamedTuple):
    work: str
    ours: Timing
    peer: str
    theirs: Timing

    def __str__(self) -> str:
        ratio = self.theirs.median / self.ours.median
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.theirs} | {shown}× |"


HEADER = "| Work | panopticeval | Peer | Peer's time | Speed ratio |\n|---|---|---|---|---|"


def close(ours: Any, theirs: Any) -> bool:
    return math.isclose(ours, theirs, abs_tol=1e-12) if isinstance(ours, float) else ours == theirs


def process(
    *arguments: Any, answer: Callable[[str], Any] = str, environment: Any = None
) -> Finished:
    """Run `python ARGUMENTS`, and read its answer from what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "usage.json")
        command = [sys.executable, "-S", "-c", _LAUNCHER, record, sys.executable, *arguments]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stderr[-2000:]}")
        return Finished(answer(done.stdout), *json.loads(record.read_text()))


def cli(*arguments: Any, **keywords: Any) -> Finished:
    return process("-m", "panopticeval", *arguments, **keywords)


@dataclass
class Bench:
    workloads: Workloads
    repeats: int = 3
    scale: float = 1.0

    def count(self, full: int) -> int:
        """An image count, scaled down for a quick look."""
        return max(2, round(full * self.scale))

    def compare(
        self,
        work: str,
        ours: Callable[[], Any],
        peer: str,
        theirs: Callable[[], Any],
        *,
        agree: Callable[[Any, Any], bool] = close,
        per: int = 1,
        peer_per: int | None = None,
        slow_peer: bool = False,
    ) -> Row:
        """Warm ours up, then run the two in turn. Times are divided by `per` (or `peer_per`).

        A slow peer runs once. Every answer of ours must `agree` with the peer's. Our memory is
        that of all processes together, watched during the warm-up since watching takes time.
        """
        together = _peak_megabytes(ours)
        our_runs, their_runs = [], []
        for repeat in range(self.repeats):
            our_runs.append(_timed(ours))
            if not (slow_peer and repeat):
                their_runs.append(_timed(theirs))
            if not agree(our_runs[-1].answer, their_runs[-1].answer):
                answers = f"{our_runs[-1].answer!r:.300} against {their_runs[-1].answer!r:.300}"
                raise AssertionError(f"{work}: we and {peer} disagree: {answers}")
        own = _timing(our_runs, per)
        own = own._replace(megabytes=own.megabytes and max(own.megabytes, together))
        return Row(work, own, peer, _timing(their_runs, peer_per or per))


def _peak_megabytes(call: Callable[[], Any]) -> float:
    """The most that the processes below the launcher hold at once. A shared page counts once."""
    done = threading.Event()

    def watch() -> float:
        peak = 0
        while not done.wait(0.01):
            with contextlib.suppress(psutil.Error):
                below = [p for c in psutil.Process().children() for p in c.children(recursive=True)]
                sizes = (p.memory_full_info() for p in below)
                peak = max(peak, sum(getattr(size, "pss", size.uss) for size in sizes))
        return peak / 1e6

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            call()
        finally:
            done.set()
    return watching.result()


def _timed(call: Callable[[], Any]) -> Finished:
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    return answer if isinstance(answer, Finished) else Finished(answer, seconds, 0)


def _timing(runs: list[Finished], per: int) -> Timing:
    return Timing([run.seconds / per for run in runs], max(run.megabytes for run in runs) or None)
