"""Workloads of any size and style, as separate files, from a few source masks."""

from __future__ import annotations

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import panopticeval as pe
from benchmarks import scenes

Pair = tuple[pe.Panoptic, pe.Panoptic]


class Workload(NamedTuple):
    """Two panoptic JSON files, each with its masks in the folder of the same name."""

    gt: Path
    pred: Path


@dataclass
class Workloads:
    folder: Path
    truth: Path | None = None  # generated scenes without it
    pred: Path | None = None  # generated from the truth without it

    @cached_property
    def categories(self) -> list[dict[str, Any]]:
        return pe.PanopticDataset(self.truth).categories if self.truth else scenes.CATEGORIES

    @cached_property
    def sources(self) -> list[Pair]:
        """Up to 100 (truth, prediction) pairs."""
        rng = np.random.default_rng(0)
        if self.truth is None:
            truths = {at: scenes.scene(rng) for at in range(100)}
        else:
            dataset = pe.PanopticDataset(self.truth)
            items = (dataset[at] for at in range(min(100, len(dataset))))
            truths = {item.image_id: item.panoptic for item in items}  # type: ignore[misc]
        if self.pred is None:
            return [(gt, scenes.predict(gt, self.categories, rng)) for gt in truths.values()]
        records = {a["image_id"]: a for a in json.loads(self.pred.read_text())["annotations"]}
        pairs = []
        for image_id, gt in truths.items():
            image = Image.open(self.pred.with_suffix("") / records[image_id]["file_name"])
            pairs.append(
                (gt, pe.Panoptic(pe.rgb_to_ids(image), records[image_id]["segments_info"]))
            )
        return pairs

    def pairs(
        self, count: int, size: tuple[int, int] | None = None, style: str = "pillow"
    ) -> Workload:
        """`count` pairs, resized to (width, height) if given.

        Styles: pillow, opencv, rgba, palette and grey name how both sides are saved; speckled
        and noise spoil the prediction; nuclei has thousands of small objects in each mask.
        """
        name = f"{count}-{style}" + (f"-{size[0]}x{size[1]}" if size else "")
        workload = Workload(self.folder / name / "gt.json", self.folder / name / "pred.json")
        if not workload.pred.exists():
            distinct = min(count, 20 if size or style in _SPOILERS else 100)
            rng = np.random.default_rng(1)
            pairs = [(_resized(gt, size), _resized(p, size)) for gt, p in self.sources[:distinct]]
            if style in _SPOILERS:
                pairs = [_SPOILERS[style](gt, pred, self.categories, rng) for gt, pred in pairs]
            for side, path in enumerate(workload):
                self._write(path, [pair[side] for pair in pairs], count, style, is_truth=not side)
        return workload

    def _write(
        self, path: Path, masks: list[pe.Panoptic], count: int, style: str, *, is_truth: bool
    ) -> None:
        if style == "grey":
            masks = [_numbered_from_one(mask) for mask in masks]
        files = [_png(mask, style) for mask in masks]
        records = [mask.full_records() if is_truth else mask.segments_info for mask in masks]
        path.with_suffix("").mkdir(parents=True, exist_ok=True)
        annotations, images = [], []
        for image_id in range(count):
            at, stem = image_id % len(masks), f"{image_id:012}"
            (path.with_suffix("") / f"{stem}.png").write_bytes(files[at])
            annotations.append(
                {"image_id": image_id, "file_name": f"{stem}.png", "segments_info": records[at]}
            )
            height, width = masks[at].shape
            images.append(
                {"id": image_id, "file_name": f"{stem}.jpg", "height": height, "width": width}
            )
        more = {"images": images, "categories": self.categories} if is_truth else {}
        path.write_text(json.dumps({"annotations": annotations, **more}))


def _resized(mask: pe.Panoptic, size: tuple[int, int] | None) -> pe.Panoptic:
    if size is None:
        return mask
    ids = Image.fromarray(mask.data).resize(size, Image.Resampling.NEAREST)
    return pe.Panoptic(np.asarray(ids), mask.segments_info)


def _numbered_from_one(mask: pe.Panoptic) -> pe.Panoptic:
    ids = sorted([0, *mask.segment_ids])
    entries = [{**entry, "id": ids.index(entry["id"])} for entry in mask.segments_info]
    return pe.Panoptic(np.searchsorted(ids, mask.data), entries)


def _png(mask: pe.Panoptic, style: str) -> bytes:
    """Written by the libraries that users write with, never by our own writer."""
    rgb = pe.ids_to_rgb(mask.data)
    if style == "opencv":
        import cv2

        return cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()
    image = Image.fromarray(rgb[..., 0] if style == "grey" else rgb)
    if style == "rgba":
        image = image.convert("RGBA")
    if style == "palette":
        ids = np.array(sorted([0, *mask.segment_ids]))
        image = Image.fromarray(np.searchsorted(ids, mask.data).astype(np.uint8))
        image.putpalette(pe.ids_to_rgb(ids).tobytes())
    out = io.BytesIO()
    image.save(out, "PNG")
    return out.getvalue()


def _scattered(share: float) -> Callable[..., Pair]:
    def spoil(gt: pe.Panoptic, pred: pe.Panoptic, _: Any, rng: np.random.Generator) -> Pair:
        noise = rng.choice([0, *pred.segment_ids], pred.shape)
        ids = np.where(rng.random(pred.shape) < share, noise, pred.data)
        return gt, pe.Panoptic(ids, pred.segments_info)

    return spoil


def _nuclei(gt: pe.Panoptic, _: Any, categories: list[Any], rng: np.random.Generator) -> Pair:
    """A disc in every 16-pixel cell."""
    thing = next(category["id"] for category in categories if category["isthing"])
    y, x = np.indices(gt.shape)
    cells = y // 16 * (gt.shape[1] // 16 + 1) + x // 16 + 1
    entries = [{"id": cell, "category_id": thing} for cell in np.unique(cells).tolist()]

    def discs() -> pe.Panoptic:
        dy, dx, radius = rng.uniform((6, 6, 4), (10, 10, 6), (cells.max() + 1, 3)).T[:, cells]
        return pe.Panoptic(cells * (np.hypot(y % 16 - dy, x % 16 - dx) < radius), entries)

    return discs(), discs()


_SPOILERS = {"speckled": _scattered(0.05), "noise": _scattered(1.0), "nuclei": _nuclei}
