"""Generated street scenes, and flawed predictions for any truth."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import panopticeval as pe

# Ids have gaps, as COCO's do.
CATEGORIES = [
    {"id": category_id, "name": name, "isthing": isthing, "color": list(colour)}
    for category_id, name, isthing, colour in [
        (1, "person", 1, (205, 92, 76)),
        (3, "car", 1, (58, 104, 178)),
        (8, "truck", 1, (226, 174, 64)),
        (13, "stop sign", 1, (200, 40, 52)),
        (149, "road", 0, (96, 98, 106)),
        (184, "tree", 0, (62, 122, 74)),
        (187, "sky", 0, (168, 206, 236)),
        (193, "grass", 0, (128, 172, 92)),
        (197, "building", 0, (186, 168, 150)),
    ]
]
_BY_NAME = {category["name"]: category for category in CATEGORIES}
# Shapes within a unit box, and the box's width and height as shares of the image's height.
_THINGS = {
    "person": (0.09, 0.27, [("ellipse", 0.25, 0, 0.75, 0.2), ("ellipse", 0, 0.17, 1, 0.68),
                            ("rectangle", 0.2, 0.5, 0.45, 1), ("rectangle", 0.55, 0.5, 0.8, 1)]),
    "car": (0.36, 0.16, [("ellipse", 0.18, 0, 0.8, 0.8), ("rectangle", 0, 0.38, 1, 0.82),
                         ("ellipse", 0.1, 0.6, 0.28, 1), ("ellipse", 0.72, 0.6, 0.9, 1)]),
    "truck": (0.46, 0.25, [("rectangle", 0, 0, 0.7, 0.85), ("rectangle", 0.7, 0.3, 1, 0.85),
                           ("ellipse", 0.1, 0.7, 0.27, 1), ("ellipse", 0.75, 0.7, 0.92, 1)]),
    "stop sign": (0.08, 0.24, [("ellipse", 0, 0, 1, 0.33), ("rectangle", 0.42, 0.3, 0.58, 1)]),
}  # fmt: skip


def scene(rng: np.random.Generator, width: int = 640, height: int = 480) -> pe.Panoptic:
    canvas = Image.new("I", (width, height))
    draw = ImageDraw.Draw(canvas)
    entries: list[dict[str, Any]] = []

    def segment(name: str, crowd: bool = False) -> int:
        segment_id = int(rng.integers(1, 1 << 18)) * 64 + len(entries)
        entries.append({"id": segment_id, "category_id": _BY_NAME[name]["id"], "iscrowd": +crowd})
        return segment_id

    def below(level: float, roughness: float, fill: int) -> None:
        xs = np.linspace(0, width, 40)
        ys = height * (level + roughness * np.cumsum(rng.normal(size=len(xs))))
        draw.polygon([*zip(xs, ys, strict=True), (width, height), (0, height)], fill, outline=0)

    def thing(name: str, x: float, ground: float, fill: int) -> None:
        box_width, box_height, shapes = _THINGS[name]
        w, h = (height * side * (2.4 * ground - 1.1) for side in (box_width, box_height))
        left, top = x * width - w / 2, ground * height - h
        for shape, x0, y0, x1, y1 in shapes:
            getattr(draw, shape)((left + x0 * w, top + y0 * h, left + x1 * w, top + y1 * h), fill)

    below(-0.1, 0, segment("sky"))
    building = segment("building")
    for x, w, top in rng.uniform((0, 0.08, 0.1), (0.9, 0.2, 0.35), (3, 3)):
        draw.rectangle((x * width, top * height, (x + w) * width, height), building)
    below(0.44, 0.012, segment("tree"))
    below(0.58, 0.003, segment("grass"))
    below(0.7, 0.002, segment("road"))
    if rng.random() < 0.3:
        crowd, centre = segment("person", crowd=True), rng.uniform(0.2, 0.8)
        for x in rng.normal(centre, 0.04, 9):
            thing("person", x, rng.uniform(0.62, 0.66), crowd)
    for ground in np.sort(rng.uniform(0.66, 0.98, rng.integers(3, 9))):
        name = str(rng.choice(list(_THINGS), p=(0.45, 0.3, 0.13, 0.12)))
        thing(name, rng.uniform(0.05, 0.95), ground, segment(name))
    return _visible(np.asarray(canvas), entries)


def photograph(truth: pe.Panoptic, rng: np.random.Generator) -> Image.Image:
    """A picture of a generated scene."""
    colours = {category["id"]: category["color"] for category in CATEGORIES}
    pixels = np.full((*truth.shape, 3), 70.0)
    for entry in truth.segments_info:
        pixels[truth.segment_mask(entry["id"])] = colours[entry["category_id"]] + rng.normal(
            0, 9, 3
        )
    light = np.linspace(1.08, 0.88, truth.shape[0])[:, None, None]
    return Image.fromarray((pixels * light).clip(0, 255).astype(np.uint8))


def predict(
    truth: pe.Panoptic, categories: list[Any], rng: np.random.Generator, flaws: float = 1.0
) -> pe.Panoptic:
    """The truth with outlines moved, and things missed, mislabelled, split, merged or invented."""
    things = [category["id"] for category in categories if category["isthing"]]
    height, width = truth.shape
    ids = np.zeros(truth.shape, np.int32)
    entries: list[dict[str, Any]] = []

    def add(mask: Any, category_id: int) -> None:
        score = round(rng.uniform(0.5, 1), 3)
        entries.append({"id": len(entries) + 1, "category_id": category_id, "score": score})
        ids[mask] = len(entries)

    for record in sorted(truth.full_records(), key=lambda r: r["category_id"] in things):
        category_id, (x, _, box_width, _) = record["category_id"], record["bbox"]
        shift = rng.normal(0, flaws * height / 160, 2).round().astype(int)
        mask = np.roll(truth.segment_mask(record["id"]), shift, (0, 1))
        fault = int(rng.random() / (0.06 * flaws)) if category_id in things else -1
        alike = [entry["id"] for entry in entries if entry["category_id"] == category_id]
        if fault == 1:
            add(mask, int(rng.choice(things)))
        elif fault == 2:
            left = np.arange(width) < x + box_width / 2
            add(mask & left, category_id)
            add(mask & ~left, category_id)
        elif alike and (fault == 3 or category_id not in things):
            ids[mask] = alike[-1]
        elif fault != 0:
            add(mask, category_id)
    if things and rng.random() < 0.3 * flaws:
        y, x = np.ogrid[:height, :width]
        distance = np.hypot(y - rng.uniform(0.5, 1) * height, x - rng.uniform(0, 1) * width)
        add(distance < height / 20, int(rng.choice(things)))
    return _visible(ids, entries)


def _visible(ids: Any, entries: list[dict[str, Any]]) -> pe.Panoptic:
    present = set(np.unique(ids).tolist())
    return pe.Panoptic(ids, [entry for entry in entries if entry["id"] in present])
