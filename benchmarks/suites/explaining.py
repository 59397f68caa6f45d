"""What explaining costs on top of a plain score, and pictures against plain Pillow and NumPy."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks import peers
from benchmarks.harness import Bench, Finished, Row, cli
from benchmarks.workloads import Workload
from panopticeval.report.colours import category_styles
from panopticeval.report.render import render_dataset
from panopticeval.schema.coco import CATEGORY

_PLAIN = "our plain score"
_GRAIN = ((1, 25), (4, 50), (32, 150))  # its size in pixels, and its strength


def run(bench: Bench) -> Iterator[Row]:
    count = bench.count(5000)
    workload = bench.workloads.pairs(count)

    def plain() -> Finished:
        return peers.ours(workload)

    def explained() -> Finished:
        return cli("score", *workload, "--metrics", "errors", "--json", answer=_pq_from_causes)

    def compared() -> Finished:  # B is the truth itself, whose PQ is 1
        return cli("compare", *workload, workload.gt, "--json", answer=_pq_from_delta)

    yield bench.compare(f"score with errors, {count:,} pairs", explained, _PLAIN, plain)
    yield bench.compare(f"compare, 1,000 resamples, {count:,} images", compared, _PLAIN, plain)
    with tempfile.TemporaryDirectory() as folder:
        for label, more in (
            ("one model", ()),
            ("one model over photographs", ("--image-dir", _photographs(workload, Path(folder)))),
            ("two models", (workload.gt,)),
        ):
            yield bench.compare(
                f"report, {label}, {count:,} images",
                lambda more=more: _report(Path(folder, "report.html"), *workload, *more),
                _PLAIN,
                plain,
                agree=lambda shown, pq: abs(shown - 100 * pq) <= 0.05,
            )
        yield _pictures(bench, Path(folder))


def _pq_from_causes(output: str) -> float:
    return 1 - sum(json.loads(output)["errors"].values())


def _pq_from_delta(output: str) -> float:
    return 1 - json.loads(output)["delta"]["metrics/PQ"]["value"]


def _photographs(workload: Workload, folder: Path) -> Path:
    """Grain at several scales, which takes about as many bytes as COCO's photographs do."""
    rng, made = np.random.default_rng(0), dict[tuple[int, int], Path]()
    (folder := folder / "photographs").mkdir()
    for image in json.loads(workload.gt.read_text())["images"]:
        path, size = folder / image["file_name"], (image["width"], image["height"])
        if made.setdefault(size, path) != path:
            path.hardlink_to(made[size])
            continue
        grains = (
            rng.uniform(0, top, (size[1] // by + 1, size[0] // by + 1, 3)) for by, top in _GRAIN
        )
        layers = [Image.fromarray(grain.astype(np.uint8)).resize(size) for grain in grains]
        Image.fromarray(np.sum(layers, axis=0, dtype=np.uint8)).save(path, quality=95)
    return folder


def _report(page: Path, *arguments: Path | str) -> Finished:
    page.unlink(missing_ok=True)
    done = cli("report", *arguments, "-o", page)
    if page.stat().st_size >= 10_000_000:
        raise AssertionError("the report has 10 MB or more")
    return done._replace(answer=float(re.findall(r"<dd[^>]*>([\d.]+)", page.read_text("utf-8"))[0]))


def _pictures(bench: Bench, folder: Path) -> Row:
    count = bench.count(200)
    workload = bench.workloads.pairs(count)

    def ours() -> Path:
        render_dataset(workload.gt, folder / "ours", overwrite=True, workers=1)
        return folder / "ours"

    return bench.compare(
        f"render, {count:,} masks, one thread",
        ours,
        "Pillow and NumPy",
        lambda: _draw_plainly(workload, folder / "plain"),
        agree=_look_alike,
        slow_peer=True,
    )


def _draw_plainly(workload: Workload, output: Path) -> Path:
    """Fills, outlines and labels, without the stripes and the shades of instances."""
    document = json.loads(workload.gt.read_text())
    styles = category_styles(map(CATEGORY.validate_python, document["categories"]))
    output.mkdir(exist_ok=True)
    for annotation in document["annotations"]:
        rgb = np.asarray(Image.open(workload.gt.with_suffix("") / annotation["file_name"]))
        ids = rgb.astype(np.int32) @ np.array([1, 256, 65536], np.int32)
        pixels = np.zeros_like(rgb)
        labels: list[tuple[str, tuple[int, int]]] = []
        for segment in annotation["segments_info"]:
            name, colour = styles[segment["category_id"]]
            pixels[ids == segment["id"]] = colour
            x, y, width, height = segment["bbox"]
            labels.append((name, (x + width // 2, y + height // 2)))
        pixels[1:][ids[1:] != ids[:-1]] = 0
        pixels[:, 1:][ids[:, 1:] != ids[:, :-1]] = 0
        picture = Image.fromarray(pixels)
        pen = ImageDraw.Draw(picture)
        for name, middle in labels:
            pen.text(middle, name, "white", anchor="mm")
        picture.save(output / annotation["file_name"])
    return output


def _look_alike(ours: Path, theirs: Path) -> bool:
    """The same files, and most pixels of a sample have the very same colour."""
    names = sorted(path.name for path in theirs.iterdir())
    same = [
        np.equal(Image.open(ours / name), Image.open(theirs / name)).all(axis=-1).mean()
        for name in names[:20]
    ]
    return names == sorted(path.name for path in ours.iterdir()) and np.mean(same) > 0.6
