"""`score` on other sizes and kinds of mask, as whole processes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks import peers, plain_score
from benchmarks.harness import Bench, Row, process

KINDS = [
    (500, (2048, 1024), "pillow", "at 2048×1024"),
    (20, (6000, 4000), "pillow", "at 6000×4000"),
    (2000, None, "opencv", "written by OpenCV"),
    (2000, None, "rgba", "as RGBA"),
    (2000, None, "palette", "with a palette"),
    (2000, None, "grey", "as grey"),
    (200, (1024, 1024), "nuclei", "of 4,096 nuclei"),
    (500, None, "speckled", "with 5% of predicted pixels random"),
    (500, None, "noise", "with every predicted pixel random"),
]


def run(bench: Bench) -> Iterator[Row]:
    for count, size, style, label in KINDS:
        files = bench.workloads.pairs(bench.count(count), size, style)
        work, ours = f"{bench.count(count):,} pairs {label}", peers.ours_plain(files)
        if style == "grey":  # which hotcoco and panopticapi refuse
            plain = partial(process, plain_score.__file__, *files, answer=float)
            yield bench.compare(work, ours, "Pillow and NumPy", plain, slow_peer=True)
        else:
            yield bench.compare(work, ours, "hotcoco", partial(peers.hotcoco, files))
