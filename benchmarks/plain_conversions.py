"""The conversions as people write them with Pillow, NumPy and pycocotools, a process to a core.

Run as: python -m benchmarks.plain_conversions NAME PROCESSES DST INPUT...
"""

from __future__ import annotations

import json
import multiprocessing
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

Record = dict[str, Any]
CITYSCAPES_LABELS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


def read_ids(path: Path) -> np.ndarray:
    rgb = np.asarray(Image.open(path), np.int32)
    return rgb if rgb.ndim == 2 else rgb[..., 0] + 256 * rgb[..., 1] + 65536 * rgb[..., 2]


def save_ids(ids: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    channels = ids.astype("<u4", order="C").view(np.uint8).reshape(*ids.shape, 4)
    Image.fromarray(channels[..., :3]).save(path)


def _annotation(ids: np.ndarray, entries: list[Record], dst: Path, name: str) -> Record:
    """Save a mask, and measure the entries that have pixels."""
    save_ids(ids, dst.with_suffix("") / name)
    records = []
    for entry in entries:
        mask = ids == entry["id"]
        xs, ys = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
        if len(xs):
            box = [int(n) for n in (xs[0], ys[0], xs[-1] - xs[0] + 1, ys[-1] - ys[0] + 1)]
            records.append({"iscrowd": 0, **entry, "area": np.count_nonzero(mask), "bbox": box})
    return {"image_id": name[:-4], "file_name": name, "segments_info": records}


def to_panoptic(src: Path, dst: Path, annotation: Record) -> Record:
    ids = read_ids(src.with_suffix("") / annotation["file_name"])
    return _annotation(ids, annotation["segments_info"], dst, annotation["file_name"])


def to_instances(src: Path, dst: Path, annotation: Record) -> list[Record]:
    ids = np.asfortranarray(read_ids(src.with_suffix("") / annotation["file_name"]))
    records = []
    for entry in annotation["segments_info"]:
        rle = coco_mask.encode((ids == entry["id"]).view(np.uint8))
        rle["counts"] = rle["counts"].decode()
        records.append({**entry, "image_id": annotation["image_id"], "segmentation": rle})
    return records


def to_semantic(src: Path, dst: Path, annotation: Record) -> None:
    ids = read_ids(src.with_suffix("") / annotation["file_name"])
    classes = np.zeros(ids.shape, np.uint8)
    for entry in annotation["segments_info"]:
        classes[ids == entry["id"]] = entry["category_id"]
    dst.mkdir(exist_ok=True)
    Image.fromarray(classes).save(dst / annotation["file_name"])


def to_two_channel(src: Path, dst: Path, annotation: Record) -> None:
    ids = read_ids(src.with_suffix("") / annotation["file_name"])
    values, counts = np.zeros_like(ids), defaultdict(int)
    for entry in annotation["segments_info"]:
        values[ids == entry["id"]] = entry["category_id"] + 256 * counts[entry["category_id"]]
        counts[entry["category_id"]] += 1
    save_ids(values, dst / annotation["file_name"])


def from_instances(src: Path, dst: Path, job: tuple[Record, list[Record]]) -> Record:
    image, annotations = job
    ids, entries = np.zeros((image["height"], image["width"]), np.int32, order="F"), []
    for number, record in enumerate(sorted(annotations, key=lambda a: -a["area"]), 1):
        ids[coco_mask.decode(record["segmentation"]).view(bool)] = number
        entries.append(
            {"id": number, "category_id": record["category_id"], "iscrowd": record["iscrowd"]}
        )
    return _annotation(ids, entries, dst, image["file_name"][:-4] + ".png")


def _from_values(src: Path, dst: Path, path: Path, category_of: Any, name: str = "") -> Record:
    values = read_ids(path)
    ids, entries = np.zeros_like(values), []
    for number, value in enumerate(np.unique(values).tolist(), 1):
        if (category := category_of(value)) is not None:
            ids[values == value] = number
            entries.append({"id": number, "category_id": category})
    return _annotation(ids, entries, dst, name or path.relative_to(src).as_posix())


def from_two_channel(src: Path, dst: Path, path: Path) -> Record:
    return _from_values(src, dst, path, lambda value: value & 255 or None)


def from_label_maps(src: Path, dst: Path, path: Path) -> Record:
    return _from_values(src, dst, path, lambda value: value // 256 or None)


def from_step(src: Path, dst: Path, path: Path) -> Record:
    return _from_values(src, dst, path, lambda value: None if value == 255 else value & 255)


def from_cityscapes(src: Path, dst: Path, path: Path) -> Record:
    def category_of(value: int) -> int | None:
        label = value // 1000 or value
        return label if label in CITYSCAPES_LABELS else None

    return _from_values(src, dst, path, category_of, path.name.replace("instanceIds", "panoptic"))


def fuse(maps: Path, stuff: set[int], dst: Path, job: tuple[Record, list[Record]]) -> Record:
    image, results = job
    name = image["file_name"][:-4] + ".png"
    classes = np.asarray(Image.open(maps / name))
    ids, entries = np.zeros(classes.shape, np.int32, order="F"), []
    for result in sorted((r for r in results if r["score"] >= 0.5), key=lambda r: -r["score"]):
        mask = coco_mask.decode(result["segmentation"]).view(bool)
        free = mask & (ids == 0)
        if 2 * np.count_nonzero(free) >= np.count_nonzero(mask):
            entries.append({"id": len(entries) + 1, "category_id": result["category_id"]})
            ids[free] = len(entries)
    ids = np.ascontiguousarray(ids)
    for category in stuff.intersection(np.unique(classes).tolist()):
        free = (classes == category) & (ids == 0)
        if np.count_nonzero(free) >= 4096:
            entries.append({"id": len(entries) + 1, "category_id": category})
            ids[free] = len(entries)
    return _annotation(ids, entries, dst, name)


def stitch(tiles: list[tuple[np.ndarray, tuple[int, int]]], shape: tuple[int, int]) -> np.ndarray:
    """Tiles of objects of one category: each takes the id of what it mostly covers so far."""
    canvas, used = np.zeros(shape, np.int32), 0
    for ids, (top, left) in tiles:
        window = canvas[top : top + ids.shape[0], left : left + ids.shape[1]]
        new_ids = np.arange(used, used + ids.max() + 1, dtype=np.int32)
        used, new_ids[0] = new_ids[-1], 0
        both = (window > 0) & (ids > 0)
        pairs, counts = np.unique(
            ids[both].astype(np.int64) << 32 | window[both], return_counts=True
        )
        pairs = pairs[np.argsort(counts)]
        new_ids[pairs >> 32] = pairs & 0xFFFFFFFF
        window[...] = new_ids[ids]
    return canvas


def _by_image(images: list[Record], annotations: list[Record]) -> list[Any]:
    groups = defaultdict(list)
    for annotation in annotations:
        groups[annotation["image_id"]].append(annotation)
    return [(image, groups[image["id"]]) for image in images]


def main(name: str, processes: int, dst: Path, src: Path, *more: Path) -> None:
    document: Any = {} if src.is_dir() else json.loads(src.read_text())
    work = partial(globals()[name], src, dst)
    if name == "fuse":
        results, document = document, json.loads(more[1].read_text())
        stuff = {category["id"] for category in document["categories"] if not category["isthing"]}
        work, jobs = partial(fuse, more[0], stuff, dst), _by_image(document["images"], results)
    elif name == "from_instances":
        jobs = _by_image(document["images"], document["annotations"])
    else:
        jobs = document.get("annotations") or sorted(src.rglob("*.png"))
    with multiprocessing.Pool(processes) as pool:
        annotations = pool.map(work, jobs)
    if name == "to_instances":
        annotations = [record for records in annotations for record in records]
    if dst.suffix:
        dst.write_text(json.dumps({**document, "annotations": annotations}, default=int))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), *map(Path, sys.argv[3:]))
