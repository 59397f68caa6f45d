"""PQ of a workload's files, from each tool as a whole process."""

from __future__ import annotations

import json
from typing import Any

from benchmarks.harness import Finished, cli, process
from benchmarks.workloads import Workload

_PQ_COMPUTE = "import sys, {0} as m; print(repr(float(m.pq_compute(*sys.argv[1:])['All']['pq'])))"


def _last_number(output: str) -> float:
    return float(output.split()[-1])


def _pq(output: str) -> float:
    return json.loads(output)["metrics"]["metrics/PQ"]


def ours(workload: Workload, *options: Any, environment: Any = None) -> Finished:
    return cli("score", *workload, "--json", *options, answer=_pq, environment=environment)


def hotcoco(workload: Workload) -> Finished:
    return process("-c", _PQ_COMPUTE.format("hotcoco.panoptic"), *workload, answer=_last_number)


def panopticapi(workload: Workload) -> Finished:
    script = _PQ_COMPUTE.format("panopticapi.evaluation")
    return process("-c", script, *workload, answer=_last_number)
