"""The same scenes in each format that the `formats` suite times."""

from __future__ import annotations

import base64
import io
import json
import os
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from panopticeval.typedefs import Array, Record

Shapes = list[tuple[int, Array]]  # a class, and a polygon
Content = Image.Image | str

_SIZE, _CLASSES, _DISTINCT = (640, 480), 8, 20
_NAMES = [f"class{label}" for label in range(_CLASSES)]
# The pixel of an object, from its class and number; that of the rest; and a file's name.
_MAPS: dict[str, tuple[Callable[[int, int], Any], Any, str]] = {
    "label-maps": (lambda _, n: n, 0, "{:06}.png"),
    "cityscapes": (lambda c, n: (24 + c % 5) * 1000 + n, 7, "{:06}_gtFine_instanceIds.png"),
    "step": (lambda c, n: (11 + c % 2 * 2, 0, n), (0, 0, 0), "0000/{:06}.png"),
    "semantic": (lambda c, _: c + 1, 0, "{:06}.png"),
    "two-channel": (lambda c, n: (c, n, 0), (255, 0, 0), "{:06}.png"),
}
# A format, and after a comma what its shapes are, unless they are polygons.
KINDS = (
    *("instances", "ultralytics", "yolo", "labelme", "supervisely", "supervisely, bitmaps"),
    *("cvat", "cvat, masks", "label-studio", "label-studio, brushes", "via", "object-masks"),
    *("voc", *_MAPS),
)


def write_export(kind: str, root: Path, count: int, shift: int) -> tuple[Path, list[Any]]:
    """Returns its path, and the options that read it. `shift` moves the objects."""
    scenes, names = _scenes(shift), root.with_name("classes.txt")
    names.write_text("\n".join(_NAMES))
    root.mkdir()
    if kind in _ONE_FILE:
        file_name, text_of = _ONE_FILE[kind]
        (root / file_name).write_text(text_of(scenes, count))
    else:
        for at, shapes in enumerate(scenes[:count]):
            for pattern, content in _files(kind, shapes).items():
                _write_copies(
                    [root / pattern.format(n) for n in range(at, count, _DISTINCT)], content
                )
    if kind == "voc":
        lines = [f"{name}:{label},9,0::\n" for label, name in enumerate(_NAMES)]
        (root / "labelmap.txt").write_text("".join(lines))
    if kind == "via":
        photographs = [root / f"{at:06}.jpg" for at in range(count)]
        _write_copies(photographs, Image.new("RGB", _SIZE))
    options = ["--from", kind.partition(",")[0]]
    if kind in ("label-maps", "object-masks"):
        return root, [*options, "--category", "cell"]
    if kind == "instances":
        return root / _ONE_FILE[kind][0], options
    if kind in ("ultralytics", "cityscapes", "step", "semantic"):
        return root, options
    return root, [*options, "--categories", names, "--things", "all"]


def _scenes(shift: int) -> list[Shapes]:
    """4 to 20 objects of 8 to 72 vertices, which overlap and are cut off by the image's edge."""
    rng, scenes = np.random.default_rng(0), []
    for _ in range(_DISTINCT):
        shapes = []
        for _ in range(rng.integers(4, 21)):
            turns = np.linspace(0, 2 * np.pi, rng.integers(8, 73), endpoint=False)
            circle = np.stack([np.cos(turns), np.sin(turns)], axis=1)
            radii = rng.uniform(15, 105, 2) * rng.uniform(0.85, 1.15, (len(turns), 1))
            polygon = rng.uniform((0, 0), _SIZE) + (shift, 0) + circle * radii
            shapes.append((int(rng.integers(_CLASSES)), polygon.clip(0, _SIZE)))
        scenes.append(shapes)
    return scenes


def _write_copies(paths: list[Path], content: Content) -> None:
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        paths[0].write_text(content)
    else:
        content.save(paths[0])
    for path in paths[1:]:
        os.link(paths[0], path)


def _files(kind: str, shapes: Shapes) -> dict[str, Content]:
    """One image's files, by the patterns of their names."""
    if kind in _MAPS:
        value, rest, pattern = _MAPS[kind]
        return {pattern: _painted(shapes, value, rest)}
    if kind == "voc":
        return {
            "SegmentationObject/{:06}.png": _painted(shapes, lambda _, n: (n, 9, 0), (0, 0, 0)),
            "SegmentationClass/{:06}.png": _painted(shapes, lambda c, _: (c, 9, 0), (0, 0, 0)),
        }
    if kind == "object-masks":
        masks = [_mask(polygon) for _, polygon in shapes]
        return {f"{{:06}}/masks/{at}.png": mask for at, mask in enumerate(masks)}
    if kind == "yolo":
        return {"images/{:06}.jpg": Image.new("RGB", _SIZE), "labels/{:06}.txt": _yolo(shapes)}
    if kind == "labelme":
        return {"{:06}.json": _labelme(shapes)}
    geometry = _supervisely_polygon if kind == "supervisely" else _supervisely_bitmap
    objects = [{"classTitle": _NAMES[label], **geometry(polygon)} for label, polygon in shapes]
    page = {"size": {"width": _SIZE[0], "height": _SIZE[1]}, "objects": objects}
    return {"ann/{:06}.jpg.json": json.dumps(page)}


def _painted(shapes: Shapes, value: Callable[[int, int], Any], rest: Any) -> Image.Image:
    is_grey = isinstance(rest, int)
    canvas = Image.new("I" if is_grey else "RGB", _SIZE, rest)
    for number, (label, polygon) in enumerate(shapes, 1):
        ImageDraw.Draw(canvas).polygon(polygon.ravel().tolist(), value(label, number))
    return canvas.convert("I;16") if is_grey else canvas


def _mask(polygon: Array) -> Image.Image:
    return _painted([(0, polygon)], lambda *_: 255, 0).convert("L")


def _run_lengths(values: Array) -> list[int]:
    """Of zeros and of other values in turn."""
    changes = np.flatnonzero(np.diff(values.ravel() != 0, prepend=False))
    return np.diff(changes, prepend=0, append=values.size).tolist()


def _yolo(shapes: Shapes) -> str:
    lines = []
    for label, polygon in shapes:
        lines.append(f"{label} " + " ".join(f"{value:.6f}" for value in (polygon / _SIZE).flat))
    return "\n".join(lines)


def _labelme(shapes: Shapes) -> str:
    drawn = [{"label": _NAMES[label], "points": polygon.tolist()} for label, polygon in shapes]
    return json.dumps({"shapes": drawn, "imageWidth": _SIZE[0], "imageHeight": _SIZE[1]}, indent=2)


def _supervisely_polygon(polygon: Array) -> Record:
    return {"points": {"exterior": polygon.astype(int).tolist()}}


def _supervisely_bitmap(polygon: Array) -> Record:
    mask, file = _mask(polygon), io.BytesIO()
    box = mask.getbbox()
    mask.crop(box).convert("1").convert("P").save(file, "PNG", transparency=0)
    data = base64.b64encode(zlib.compress(file.getvalue())).decode()
    return {"bitmap": {"data": data, "origin": box[:2]}}


def _cvat(element: Callable[[str, Array], str], scenes: list[Shapes], count: int) -> str:
    texts = ["\n".join(element(_NAMES[label], p) for label, p in shapes) for shapes in scenes]
    lines = ["<annotations>"]
    for at in range(count):
        opening = f'<image name="{at:06}.jpg" width="{_SIZE[0]}" height="{_SIZE[1]}">'
        lines += [opening, texts[at % _DISTINCT], "</image>"]
    return "\n".join([*lines, "</annotations>"])


def _cvat_polygon(name: str, polygon: Array) -> str:
    points = ";".join(f"{x:.2f},{y:.2f}" for x, y in polygon)
    return f'<polygon label="{name}" points="{points}"/>'


def _cvat_mask(name: str, polygon: Array) -> str:
    mask = _mask(polygon)
    left, top, right, bottom = box = mask.getbbox()
    rle = ", ".join(map(str, _run_lengths(np.asarray(mask.crop(box)))))
    place = f'left="{left}" top="{top}" width="{right - left}" height="{bottom - top}"'
    return f'<mask label="{name}" rle="{rle}" {place}/>'


def _label_studio(value: Callable[[str, Array], Record], scenes: list[Shapes], count: int) -> str:
    size, results = {"original_width": _SIZE[0], "original_height": _SIZE[1]}, []
    for shapes in scenes:
        results.append([{"value": value(_NAMES[label], p), **size} for label, p in shapes])
    tasks = [
        {"data": {"image": f"{at:06}.jpg"}, "annotations": [{"result": results[at % _DISTINCT]}]}
        for at in range(count)
    ]
    return json.dumps(tasks, separators=(",", ":"))


def _label_studio_polygon(name: str, polygon: Array) -> Record:
    return {"points": (100 * polygon / _SIZE).tolist(), "polygonlabels": [name]}


def _label_studio_brush(name: str, polygon: Array) -> Record:
    values = np.asarray(_mask(polygon)).repeat(4)
    bits = f"{values.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for turn, length in enumerate(_run_lengths(values)):
        for start in range(0, length, 1 << 16):
            bits += f"111{min(length - start, 1 << 16) - 1:016b}{turn % 2 * 255:08b}"
    rle = np.packbits([bit == "1" for bit in bits]).tolist()
    return {"format": "rle", "rle": rle, "brushlabels": [name]}


def _via(scenes: list[Shapes], count: int) -> str:
    regions = [[_via_region(*shape) for shape in shapes] for shapes in scenes]
    names = [f"{at:06}.jpg" for at in range(count)]
    return json.dumps(
        {n: {"filename": n, "regions": regions[at % _DISTINCT]} for at, n in enumerate(names)}
    )


def _via_region(label: int, polygon: Array) -> Record:
    xs, ys = polygon.T.astype(int).tolist()
    outline = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
    return {"shape_attributes": outline, "region_attributes": {"class": _NAMES[label]}}


def _instances(scenes: list[Shapes], count: int) -> str:
    images, annotations = [], []
    for at in range(count):
        size = {"width": _SIZE[0], "height": _SIZE[1]}
        images.append({"id": at, "file_name": f"{at:06}.jpg", **size})
        for label, polygon in scenes[at % _DISTINCT]:
            ids = {"id": len(annotations) + 1, "image_id": at, "category_id": label + 1}
            annotations.append(ids | {"segmentation": [polygon.ravel().round(2).tolist()]})
    categories = [{"id": at, "name": name, "isthing": 1} for at, name in enumerate(_NAMES, 1)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def _ultralytics(scenes: list[Shapes], count: int) -> str:
    results = [[_ultralytics_result(*shape) for shape in shapes] for shapes in scenes]
    listed = []
    for at in range(count):
        image = {"image_id": at, "file_name": f"{at:06}.jpg"}
        listed += [image | result for result in results[at % _DISTINCT]]
    return json.dumps(listed)


def _ultralytics_result(label: int, polygon: Array) -> Record:
    rle = coco_mask.encode(np.asfortranarray(_mask(polygon)) // 255)
    rle["counts"] = rle["counts"].decode()
    return {"category_id": label + 1, "score": 0.5 + len(polygon) / 200, "segmentation": rle}


_ONE_FILE: dict[str, tuple[str, Callable[[list[Shapes], int], str]]] = {
    "instances": ("instances.json", _instances),
    "ultralytics": ("predictions.json", _ultralytics),
    "cvat": ("annotations.xml", partial(_cvat, _cvat_polygon)),
    "cvat, masks": ("annotations.xml", partial(_cvat, _cvat_mask)),
    "label-studio": ("tasks.json", partial(_label_studio, _label_studio_polygon)),
    "label-studio, brushes": ("tasks.json", partial(_label_studio, _label_studio_brush)),
    "via": ("via_region_data.json", _via),
}
