"""validate, stats and repair as whole processes, and PanopticWriter for each mask."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import panopticeval as pe
from benchmarks import plain_validate
from benchmarks.harness import Bench, Row, cli, process


def run(bench: Bench) -> Iterator[Row]:
    count, few = bench.count(5000), bench.count(200)
    files, small = bench.workloads.pairs(count), bench.workloads.pairs(few)
    validate = partial(cli, "validate", files.gt, "--json", answer=_count_of("findings"))
    score = partial(cli, "score", *files, "--json", answer=_count_of("notices"))
    work = f"{count:,} masks"
    yield bench.compare(f"validate, {work}", validate, "our score", score)
    with_pred = partial(validate, "--pred", files.pred)
    yield bench.compare(f"validate --pred, {count:,} pairs", with_pred, "our score", score)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = partial(process, plain_validate.__file__, small.gt, answer=int)
        repair = ("repair", files.gt, folder / "repaired.json", "--force", "--json")
        for command, ours in (
            ("validate", validate),
            ("stats", partial(cli, "stats", files.gt, "--json", answer=_count_of("notices"))),
            ("repair", partial(cli, *repair, answer=_count_of("changes"))),
        ):
            yield bench.compare(
                f"{command}, each of {work}",
                ours,
                "Pillow and NumPy, areas and boxes only",
                plain,
                per=count,
                peer_per=few,
                slow_peer=True,
            )
        yield _writing(bench, folder)


def _count_of(key: str) -> Any:
    """Every tool must find the same number of wrong areas and boxes."""
    return lambda output: sum(f["code"] in ("PE207", "PE216") for f in json.loads(output)[key])


def _writing(bench: Bench, folder: Path) -> Row:
    from panopticapi.utils import id2rgb

    sources = bench.workloads.sources[: bench.count(100)]
    masks = [(gt.data, gt.segments_info) for gt, _ in sources]

    def ours() -> Path:
        path = folder / "ours.json"
        with pe.PanopticWriter(path, bench.workloads.categories, overwrite=True) as writer:
            for image_id, mask in enumerate(masks):
                writer.add(pe.Panoptic(*mask), image_id)
        return path.with_suffix("")

    def theirs() -> Path:
        (folder / "theirs").mkdir(exist_ok=True)
        for image_id, (ids, _) in enumerate(masks):
            Image.fromarray(id2rgb(ids)).save(folder / "theirs" / f"{image_id}.png")
        return folder / "theirs"

    def same_pixels(one: Path, other: Path) -> bool:
        names = (f"{image_id}.png" for image_id in range(len(masks)))
        return all(np.array_equal(Image.open(one / n), Image.open(other / n)) for n in names)

    peer = "id2rgb and Pillow"
    row = bench.compare("", ours, peer, theirs, agree=same_pixels, per=len(masks))
    size, peers = (
        sum(p.stat().st_size for p in (folder / n).iterdir()) for n in ("ours", "theirs")
    )
    return row._replace(work=f"PanopticWriter, an array to a PNG {size / peers:.2f}× as large")
