"""What it costs to recognise a folder of label maps, beside a run that is told their format."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Bench, Finished, Row, process

_LINKS = 50_000  # to one file; ext4 allows 65,000


def run(bench: Bench) -> Iterator[Row]:
    count = bench.count(100_000)
    with tempfile.TemporaryDirectory() as folder:
        _write_maps(Path(folder), count)

        def stats(*options: str) -> Finished:
            command = ("-m", "panopticeval", "stats", folder, "--json", *options)
            return process(*command, answer=lambda text: json.loads(text)["things"])

        yield bench.compare(
            f"stats of {count:,} label maps, recognised",
            stats,
            "with --from",
            lambda: stats("--from", "label-maps", "--category", "object"),
        )


def _write_maps(folder: Path, count: int) -> None:
    objects = np.kron(np.arange(16, dtype=np.uint8).reshape(4, 4), np.ones((64, 64), np.uint8))
    for number in range(count):
        if number % _LINKS == 0:
            Image.fromarray(objects).save(folder / f"{number}.png")
        else:
            os.link(folder / f"{number - number % _LINKS}.png", folder / f"{number}.png")
