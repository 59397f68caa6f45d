"""Commands on other formats, as whole processes, against converting first."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import panopticeval as pe
from benchmarks.harness import Bench, Finished, Row, cli
from panopticeval.typedefs import Array

Shapes = list[tuple[int, Array]]  # a class, and a polygon

_SIZE, _CLASSES, _DISTINCT = (640, 480), 8, 20
_NAMES = [f"class{label}" for label in range(_CLASSES)]
_PEER = "Converting first"
# The pixel of an object, from its class and number; that of the rest; and a file's name.
_MAPS: dict[str, tuple[Callable[[int, int], Any], Any, str]] = {
    "label-maps": (lambda _, n: n, 0, "{:06}.png"),
    "cityscapes": (lambda c, n: (24 + c % 5) * 1000 + n, 7, "{:06}_gtFine_instanceIds.png"),
    "step": (lambda c, n: (11 + c % 2 * 2, 0, n), (0, 0, 0), "0000/{:06}.png"),
    "semantic": (lambda c, _: c + 1, 0, "{:06}.png"),
    "two-channel": (lambda c, n: (c, n, 0), (255, 0, 0), "{:06}.png"),
    "bdd100k": (lambda c, n: (31 + c, 0, 0, n), (7, 0, 0, 255), "{:06}.png"),
}


def run(bench: Bench) -> Iterator[Row]:
    count = bench.count(1000)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ("instances", "yolo", "labelme", "supervisely", *_ONE_FILE, "voc", *_MAPS):
            sides = [_export(name, root / f"{name}{shift}", count, shift) for shift in (0, 4)]
            paths, options = [path for path, _ in sides], sides[0][1]
            row = partial(_row, bench, root / "out", ["--from", name, *options])
            yield row(f"`score`, {count:,} pairs as {name}", "score", paths)
            if name == "label-maps":
                zips = [Path(shutil.make_archive(str(path), "zip", path)) for path in paths]
                yield row(f"`score`, {count:,} pairs as zipped {name}", "score", zips)
            if name == "yolo":
                for command in ("validate", "stats", "repair"):
                    yield row(f"`{command}`, {count:,} images as {name}", command, paths[:1])
                for command in ("compare", "report"):
                    yield row(
                        f"`{command}`, {count:,} images as {name}", command, [*paths, paths[0]]
                    )


def _row(
    bench: Bench, out: Path, options: list[Any], work: str, command: str, paths: list[Path]
) -> Row:
    def timed(convert_first: bool) -> Finished:
        out.mkdir()
        steps, inputs = [], paths
        if convert_first:
            inputs = [out / f"{at}.json" for at in range(len(paths))]
            steps = [cli("convert", *pair, *options) for pair in zip(paths, inputs, strict=True)]
        last = {"repair": [out / "r.json", "--json"], "report": ["-o", out / "r.html"]}
        arguments = [*inputs, *last.get(command, ["--json"]), *options * (not convert_first)]
        steps.append(cli(command, *arguments))
        answer = _answer(command, steps[-1].answer, out)
        shutil.rmtree(out)
        return Finished(answer, sum(s.seconds for s in steps), max(s.megabytes for s in steps))

    return bench.compare(work, partial(timed, False), _PEER, partial(timed, True))


def _answer(command: str, printed: str, out: Path) -> Any:
    if command == "report":
        return (out / "r.html").read_text("utf-8").count("<table")
    if command == "repair":
        return json.loads((out / "r.json").read_text())["annotations"]
    document = json.loads(printed)
    if command == "validate":
        return [finding for finding in document["findings"] if finding["severity"] == "error"]
    if command == "score":  # class masks give mIoU too, and their converted copies do not
        return {key: value for key, value in document["metrics"].items() if "Q" in key}
    return document[{"stats": "per_class", "compare": "delta"}[command]]


def _scenes(shift: int) -> list[Shapes]:
    """Twelve objects each, which `shift` moves."""
    rng, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    centres = [(80 + 160 * x + shift, 80 + 160 * y) for x in range(4) for y in range(3)]
    return [
        [(int(rng.integers(_CLASSES)), c + circle * rng.uniform(50, 70, (40, 1))) for c in centres]
        for _ in range(_DISTINCT)
    ]


def _painted(shapes: Shapes, value: Callable[[int, int], Any], rest: Any) -> Image.Image:
    mode = "I;16" if isinstance(rest, int) else "RGBA"[: len(rest)]
    canvas = Image.new("I" if mode == "I;16" else mode, _SIZE, rest)
    for number, (label, polygon) in enumerate(shapes, 1):
        ImageDraw.Draw(canvas).polygon(polygon.ravel().tolist(), value(label, number))
    return canvas.convert(mode)


def _export(name: str, root: Path, count: int, shift: int) -> tuple[Path, list[Any]]:
    scenes, names = _scenes(shift), root.with_name("classes.txt")
    names.write_text("\n".join(_NAMES))

    def repeat(pattern: str, make: Callable[[Shapes], Image.Image | str]) -> None:
        (root / pattern).parent.mkdir(parents=True, exist_ok=True)
        for at in range(count):
            path = root / pattern.format(at)
            if at >= _DISTINCT:
                shutil.copyfile(root / pattern.format(at % _DISTINCT), path)
            else:
                made = make(scenes[at])
                path.write_text(made) if isinstance(made, str) else made.save(path)

    listed = ["--categories", names, "--things", "all"]
    if name in _MAPS:
        value, rest, pattern = _MAPS[name]
        repeat(pattern, partial(_painted, value=value, rest=rest))
        return root, {"label-maps": ["--category", "cell"], "two-channel": listed}.get(name, [])
    if name == "voc":
        repeat(
            "SegmentationObject/{:06}.png", lambda s: _painted(s, lambda _, n: (n, 9, 0), (0,) * 3)
        )
        repeat(
            "SegmentationClass/{:06}.png", lambda s: _painted(s, lambda c, _: (c, 9, 0), (0,) * 3)
        )
        (root / "labelmap.txt").write_text(
            "".join(f"{n}:{c},9,0::\n" for c, n in enumerate(_NAMES))
        )
    elif name == "labelme":
        repeat("{:06}.json", _labelme)
    elif name == "supervisely":
        repeat("ann/{:06}.jpg.json", _supervisely)
    elif name in _ONE_FILE:
        file_name, text_of = _ONE_FILE[name]
        root.mkdir()
        (root / file_name).write_text(text_of([scenes[at % _DISTINCT] for at in range(count)]))
    else:
        repeat("images/{:06}.jpg", lambda _: Image.new("RGB", _SIZE))
        repeat("labels/{:06}.txt", _yolo)
    if name == "instances":
        options: Any = {"categories": names, "things": "all"}
        return pe.convert(root, root / "i.json", "yolo", "instances", **options).path, []
    return root, listed


def _labelme(shapes: Shapes) -> str:
    drawn = [{"label": _NAMES[label], "points": polygon.tolist()} for label, polygon in shapes]
    return json.dumps({"shapes": drawn, "imageWidth": _SIZE[0], "imageHeight": _SIZE[1]})


def _supervisely(shapes: Shapes) -> str:
    objects = [
        {"classTitle": _NAMES[label], "points": {"exterior": polygon.astype(int).tolist()}}
        for label, polygon in shapes
    ]
    return json.dumps({"size": {"width": _SIZE[0], "height": _SIZE[1]}, "objects": objects})


def _cvat(images: list[Shapes]) -> str:
    lines = []
    for at, shapes in enumerate(images):
        lines.append(f'<image name="{at:06}.jpg" width="{_SIZE[0]}" height="{_SIZE[1]}">')
        for label, polygon in shapes:
            points = ";".join(f"{x:.2f},{y:.2f}" for x, y in polygon)
            lines.append(f'<polygon label="{_NAMES[label]}" points="{points}"/>')
        lines.append("</image>")
    return "\n".join(["<annotations>", *lines, "</annotations>"])


def _label_studio(images: list[Shapes]) -> str:
    size, tasks = {"original_width": _SIZE[0], "original_height": _SIZE[1]}, []
    for at, shapes in enumerate(images):
        results = []
        for label, polygon in shapes:
            value = {"points": (100 * polygon / _SIZE).tolist(), "polygonlabels": [_NAMES[label]]}
            results.append({"value": value, **size})
        tasks.append({"data": {"image": f"{at:06}.jpg"}, "annotations": [{"result": results}]})
    return json.dumps(tasks)


_ONE_FILE = {"cvat": ("annotations.xml", _cvat), "label-studio": ("tasks.json", _label_studio)}


def _yolo(shapes: Shapes) -> str:
    rows = (
        [str(label), *(f"{v:.6f}" for v in (polygon / _SIZE).flat)] for label, polygon in shapes
    )
    return "\n".join(map(" ".join, rows))
