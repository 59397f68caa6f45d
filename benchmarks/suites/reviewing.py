"""diff as a whole process, against score on the same files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, Row, cli


def run(bench: Bench) -> Iterator[Row]:
    for count in (bench.count(5000), bench.count(50_000)):
        files = bench.workloads.pairs(count)
        # Their figures differ by design, so both must only have compared every image.
        diff = partial(cli, "diff", *files, "--json", answer=lambda o: json.loads(o)["compared"])
        score = partial(cli, "score", *files, "--json", answer=lambda o: json.loads(o)["images"])
        yield bench.compare(f"diff, {count:,} pairs", diff, "our score", score)
