"""Each conversion and fuse as a whole process, and stitch, against plain versions on as many cores.

Times are for one image. The plain version is given the first tenth of the images.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import panopticeval as pe
from benchmarks import plain_conversions as plain
from benchmarks.harness import Bench, Finished, Row, cli, process
from benchmarks.workloads import Workload
from panopticeval.io.workers import usable_cpus

PEER = "Pillow, NumPy, pycocotools"
_CHECKED = 20  # images whose output is compared
_DISTINCT = 20


def run(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _on_files(bench, Path(folder))
    yield _stitch(bench)


def _on_files(bench: Bench, folder: Path) -> Iterator[Row]:
    def compare(
        work: str,
        name: str,
        output: str,
        full: int,
        make: Callable[[int, Path], Sequence[Any]],
        *options: Any,
    ) -> Row:
        """`make` gives the inputs for a count of images; options may be functions of the count."""
        count, few = bench.count(full), bench.count(full // 10)
        inputs, peer_inputs = make(count, folder / "in"), make(few, folder / "peer-in")
        command = "fuse" if name == "fuse" else "convert"
        dst = folder / "out" / output

        def checked(start: Callable[[], Finished]) -> Finished:
            dst.parent.mkdir()
            finished = start()._replace(answer=_contents(dst, min(few, _CHECKED)))
            shutil.rmtree(dst.parent)
            return finished

        arguments = [command, *inputs[: 1 + (name == "fuse")], dst, *options]
        arguments += ["--images", inputs[-1]] if len(inputs) > 1 else []
        peer = ["-m", "benchmarks.plain_conversions", name, usable_cpus(), dst, *peer_inputs]
        row = bench.compare(
            f"{work}, {count:,} masks",
            lambda: checked(lambda: cli(*arguments)),
            PEER,
            lambda: checked(lambda: process(*peer)),
            per=count,
            peer_per=few,
            slow_peer=True,
        )
        for made in ("in", "peer-in"):
            shutil.rmtree(folder / made, ignore_errors=True)
        return row

    def truth(count: int, _: Path) -> list[Path]:
        return [bench.workloads.pairs(count).gt]

    def instances(count: int, place: Path) -> list[Path]:
        return [pe.convert(*truth(count, place), place / "i.json", to_format="instances").path]

    def repeated(
        name: str, draw: Callable[[pe.Panoptic], np.ndarray], *, with_images: bool = False
    ) -> Any:
        return lambda count, place: [
            _repeated(bench, count, place / "maps", name, draw),
            *(truth(count, place) if with_images else ()),
        ]

    def predictions(count: int, place: Path) -> list[Path]:
        return _predictions(bench.workloads.pairs(count), place)

    yield compare("Panoptic to panoptic", "to_panoptic", "p.json", 5000, truth)
    yield compare("To instances", "to_instances", "i.json", 5000, truth, "--to", "instances")
    yield compare("To semantic", "to_semantic", "maps", 5000, truth, "--to", "semantic")
    yield compare("To two-channel", "to_two_channel", "maps", 5000, truth, "--to", "two-channel")
    yield compare(
        "From instances", "from_instances", "p.json", 5000, instances, "--from", "instances"
    )
    things = {c["id"] for c in bench.workloads.categories if c["isthing"]}
    for source, full, make, options in (
        ("two-channel", 5000, repeated("{:012}.png", _two_channel, with_images=True), ()),
        (
            "label-maps",
            5000,
            repeated("{:012}.png", _label_map, with_images=True),
            ("--divisor", 256, "--zero", "void"),
        ),
        (
            "cityscapes",
            200,
            repeated("c_{:06}_gtFine_instanceIds.png", lambda p: _cityscapes(p, things)),
            (),
        ),
        ("step", 1000, repeated("0000/{:06}.png", lambda p: _step(p, things)), ()),
    ):
        name = "from_" + source.replace("-", "_")
        yield compare(f"From {source}", name, "p.json", full, make, "--from", source, *options)
    yield compare("Fuse", "fuse", "p.json", 2000, predictions)


def _contents(path: Path, count: int) -> Any:
    """The first images of an output, in a form that does not depend on segment ids."""
    if path.is_dir():
        return [plain.read_ids(file).tobytes() for file in sorted(path.iterdir())[:count]]
    annotations = json.loads(path.read_text())["annotations"]
    if "segmentation" in annotations[0]:
        return [(a["category_id"], a["segmentation"]) for a in annotations if a["image_id"] < count]
    if "video_id" in annotations[0]:
        video = annotations[0]
        annotations = [
            {**a, "file_name": f"{video['video_id']}/{a['file_name']}"}
            for a in video["annotations"]
        ]
    images = []
    for annotation in annotations[:count]:
        ids = plain.read_ids(path.with_suffix("") / annotation["file_name"])
        images.append(
            sorted(
                (s["category_id"], s["area"], s["bbox"], hash((ids == s["id"]).tobytes()))
                for s in annotation["segments_info"]
            )
        )
    return images


def _repeated(
    bench: Bench, count: int, folder: Path, name: str, draw: Callable[[pe.Panoptic], np.ndarray]
) -> Path:
    """`count` files, drawn from the truths of the workload of that many pairs."""
    sources = bench.workloads.sources[: 100 if name.startswith("{") else _DISTINCT]
    (folder / name).parent.mkdir(parents=True)
    for at in range(count):
        if at < len(sources):
            Image.fromarray(draw(sources[at][0])).save(folder / name.format(at))
        else:
            shutil.copyfile(folder / name.format(at % len(sources)), folder / name.format(at))
    return folder


def _painted(
    panoptic: pe.Panoptic, value_of: Callable[[int, int], int], void: int = 0
) -> np.ndarray:
    """Each segment as the value for its category and its number."""
    values = np.full(panoptic.shape, void, np.int32)
    for number, entry in enumerate(panoptic.segments_info, 1):
        values[panoptic.data == entry["id"]] = value_of(entry["category_id"], number)
    return values


def _two_channel(panoptic: pe.Panoptic) -> np.ndarray:
    return pe.ids_to_rgb(_painted(panoptic, lambda category, number: category + 256 * number))


def _label_map(panoptic: pe.Panoptic) -> np.ndarray:
    return _painted(panoptic, lambda category, number: 256 * category + number).astype(np.uint16)


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.NEAREST))


def _cityscapes(panoptic: pe.Panoptic, things: set[int]) -> np.ndarray:
    labels = plain.CITYSCAPES_LABELS
    values = _painted(panoptic, lambda c, n: 26000 + n if c in things else labels[c % 11])
    return _resized(values, (2048, 1024)).astype(np.uint16)


def _step(panoptic: pe.Panoptic, things: set[int]) -> np.ndarray:
    values = _painted(panoptic, lambda c, n: 13 + 65536 * n if c in things else c % 11, void=255)
    return pe.ids_to_rgb(_resized(values, (1242, 375)))


def _predictions(workload: Workload, folder: Path) -> list[Path]:
    """Both sides' things as scored results, which overlap; class maps; and the images."""
    results = []
    for at, side in enumerate(workload):
        options: Any = {"categories": workload.gt, "things_only": True, "results": True}
        path = pe.convert(side, folder / f"{at}.json", to_format="instances", **options).path
        for record in json.loads(path.read_text()):
            seed = (record["image_id"] % 100, record["segment_id"], at)
            results.append({**record, "iscrowd": 0, "score": hash(seed) % 1000 / 1000})
    (folder / "results.json").write_text(json.dumps(results))
    maps = pe.convert(workload.gt, folder / "maps", to_format="semantic").path
    return [folder / "results.json", maps, workload.gt]


def _stitch(bench: Bench) -> Row:
    """Tiles of 1,024 pixels that overlap by 128, over a disc in every 32-pixel cell."""
    side, categories = 896 * bench.count(6) + 128, [{"id": 1, "name": "cell", "isthing": 1}]
    y, x = np.ogrid[16 : side + 16, 16 : side + 16]
    image = (y // 32 * 1000 + x // 32 + 1).astype(np.int32) * (
        np.hypot(y % 32 - 16, x % 32 - 16) < 12
    )
    tiles = []
    for top in range(0, side - 128, 896):
        for left in range(0, side - 128, 896):
            window = image[top : top + 1024, left : left + 1024]
            ids = np.unique(window).searchsorted(window).astype(np.int32)
            tiles.append((ids, (top, left)))

    def ours() -> list[int]:
        entries = (
            [{"id": i, "category_id": 1} for i in range(1, ids.max() + 1)] for ids, _ in tiles
        )
        panoptics = (
            (pe.Panoptic(ids, e), corner) for (ids, corner), e in zip(tiles, entries, strict=True)
        )
        return sorted(record["area"] for record in pe.stitch(panoptics, categories).full_records())

    def theirs() -> list[int]:
        areas = np.bincount(plain.stitch(tiles, (side, side)).reshape(-1))[1:]
        return sorted(areas[areas > 0].tolist())

    return bench.compare(f"Stitch {len(tiles)} tiles into {side:,}×{side:,}", ours, "NumPy", theirs)
