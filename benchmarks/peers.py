"""PQ of a workload's files, from each tool as a whole process."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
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


def ours_plain(workload: Workload, *options: Any) -> Callable[[], Finished]:
    """A run of the default command. It prints a table, as the peers do, while --json adds every
    image's counts. The table is checked against the PQ of one such run, which is the answer."""
    exact = ours(workload, *options).answer

    def checked(table: str) -> float:
        if f"{100 * exact:.1f}" not in table.split():
            raise AssertionError(f"PQ is {exact}, but the table reads:\n{table}")
        return exact

    return partial(cli, "score", *workload, *options, answer=checked)


def ours_called(workload: Workload) -> Finished:
    script = "import sys, panopticeval as pe; print(repr(pe.score(*sys.argv[1:]).pq))"
    return process("-c", script, *workload, answer=_last_number)


def hotcoco(workload: Workload) -> Finished:
    return process("-c", _PQ_COMPUTE.format("hotcoco.panoptic"), *workload, answer=_last_number)


def panopticapi(workload: Workload) -> Finished:
    script = _PQ_COMPUTE.format("panopticapi.evaluation")
    return process("-c", script, *workload, answer=_last_number)
