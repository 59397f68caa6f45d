"""`score` against hotcoco and panopticapi, as whole processes unless said otherwise."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from functools import partial

import panopticeval as pe
from benchmarks import peers
from benchmarks.harness import Bench, Finished, Row
from benchmarks.workloads import Workload


def run(bench: Bench) -> Iterator[Row]:
    for count in (2, 100, 5_000, 20_000, 50_000):
        files = bench.workloads.pairs(bench.count(count))
        work, ours = f"{bench.count(count):,} pairs", peers.ours_plain(files)
        theirs = partial(peers.hotcoco, files)
        yield bench.compare(work, ours, "hotcoco", theirs, slow_peer=count > 5000)
        if count in (5000, 50_000):
            called = partial(peers.ours_called, files)
            label = f"{work}, `pe.score` in a script"
            yield bench.compare(label, called, "hotcoco", theirs, slow_peer=count > 5000)
        if count == 5000:
            saved = partial(peers.ours, files)
            yield bench.compare(f"{work}, with --json", saved, "hotcoco", theirs)
        if count <= 5000:
            official = partial(peers.panopticapi, files)
            yield bench.compare(work, ours, "panopticapi", official, slow_peer=count > 100)
    for count in (2, 100, 5_000):
        files = bench.workloads.pairs(bench.count(count))
        work = f"{bench.count(count):,} pairs, second call in one process"
        _hotcoco_here(files)
        yield bench.compare(
            work, partial(_ours_here, files), "hotcoco", partial(_hotcoco_here, files)
        )
    files = bench.workloads.pairs(2)
    cold = partial(_cold, files)
    yield bench.compare("2 pairs, first run ever", cold, "hotcoco", partial(peers.hotcoco, files))


def _ours_here(files: Workload) -> float:
    return pe.score(*files).pq


def _hotcoco_here(files: Workload) -> float:
    from hotcoco.panoptic import PanopticEval

    evaluation = PanopticEval(*map(str, files))
    evaluation.evaluate()
    return evaluation.results()["All"]["pq"]


def _cold(files: Workload) -> Finished:
    with tempfile.TemporaryDirectory() as cache:
        return peers.ours(files, environment=os.environ | {"PANOPTICEVAL_CACHE_DIR": cache})
