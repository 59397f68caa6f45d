"""split and merge as whole processes, against convert; and the search for twins."""

from __future__ import annotations

import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import scenes
from benchmarks.harness import Bench, Finished, Row, cli
from panopticeval.tools.twins import near_pairs


def run(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "out")
        for count in (bench.count(5000) // 2 * 2, bench.count(50_000) // 2 * 2):
            whole, half = (bench.workloads.pairs(size).gt for size in (count, count // 2))
            convert = partial(_afresh, out, "convert", whole, out / "all.json")
            split = partial(_afresh, out, "split", whole, out)
            merge = partial(_afresh, out, "merge", half, half, "-o", out / "all.json")
            work = f"{count:,} masks"
            yield bench.compare(f"split, {work}", split, "our convert", convert)
            yield bench.compare(f"merge, {work}, all ids colliding", merge, "our convert", convert)
            if count <= 5000:
                folder = ("--image-dir", _photographs(whole, Path(name, f"{count}")))
                ours, theirs = partial(split, *folder), partial(convert, *folder)
                yield bench.compare(f"split, {work} and photographs", ours, "our convert", theirs)
    yield _searching(bench, bench.count(50_000))


def _afresh(out: Path, *arguments: Any) -> Finished:
    shutil.rmtree(out, ignore_errors=True)
    return cli(*arguments, "--json", answer=_images)


def _images(output: str) -> int:
    result = json.loads(output)
    return result.get("images") or sum(map(len, result["image_ids"].values()))


def _photographs(truth: Path, folder: Path) -> Path:
    """A hundred grainy JPEGs of 640x480, about as large as COCO's, in turn."""
    rng, files = np.random.default_rng(0), []
    for _ in range(100):
        picture = np.asarray(scenes.photograph(scenes.scene(rng), rng))
        grainy = (picture + rng.normal(0, 8, (*picture.shape[:2], 1))).clip(0, 255)
        Image.fromarray(grainy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    folder.mkdir()
    for at, image in enumerate(json.loads(truth.read_text())["images"]):
        (folder / image["file_name"]).write_bytes(files[at % len(files)])
    return folder


def _searching(bench: Bench, count: int) -> Row:
    """Random hashes, of which a tenth are another's with 16 bits changed."""
    rng, copies = np.random.default_rng(0), max(1, count // 10)
    hashes = rng.integers(0, 256, (count, 8, 32), np.uint8)
    changed = np.packbits(rng.random((copies, 256)).argsort(axis=1) < 16, axis=1)
    hashes[-copies:, 0] = hashes[:copies, 0] ^ changed

    def every_pair() -> set[tuple[int, int]]:
        signs = np.unpackbits(hashes, axis=2).astype(np.float32) * 2 - 1
        pairs = set()
        for start in range(0, count, 100):
            agreeing = signs[start : start + 100].reshape(-1, 256) @ signs[:, 0].T
            ones, others = np.nonzero(agreeing >= 256 - 2 * 32)
            pairs |= set(zip((start + ones // 8).tolist(), others.tolist(), strict=True))
        return {(one, other) for one, other in pairs if one < other}

    def ours() -> set[tuple[int, int]]:
        return set(map(tuple, np.sort(near_pairs(hashes)[:, :2]).tolist()))

    work = f"near pairs among {count:,} hashes"
    return bench.compare(work, ours, "every pair, by matrix product", every_pair, slow_peer=True)
