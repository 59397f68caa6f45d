"""Builders that tests share. Files are written with Pillow, never with the code under test."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import strategies as st
from PIL import Image

from panopticeval.cli import cli

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "fixtures" / "demo"
CASES = ROOT / "fixtures" / "cases"
CAT, DOG, SKY, ROAD = 17, 18, 187, 149
CATEGORIES = [
    {"id": CAT, "name": "cat", "isthing": 1},
    {"id": DOG, "name": "dog", "isthing": 1},
    {"id": SKY, "name": "sky", "isthing": 0},
    {"id": ROAD, "name": "road", "isthing": 0},
]


def run(*arguments):
    """Run the CLI in this process. The result has exit_code, stdout and stderr."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def seg(segment_id, category_id, **more):
    return {"id": segment_id, "category_id": category_id, **more}


def to_rgb(ids):
    ids = np.asarray(ids)
    return np.stack([ids % 256, ids // 256 % 256, ids // 65536], axis=-1).astype(np.uint8)


def read_ids(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(np.int64) @ [1, 256, 65536]


def read_images(path):
    """{image id: (id map, segments_info)} of X.json and X/."""
    return {
        a["image_id"]: (read_ids(path.with_suffix("") / a["file_name"]), a["segments_info"])
        for a in json.loads(path.read_text())["annotations"]
    }


def write_json(path, images, categories=None):
    """Write X.json and X/ from {image id: (id map, segments_info)}, or a list of such pairs.

    With categories it is a truth, and entries get any area, bbox and iscrowd that they lack.
    """
    images = images if isinstance(images, dict) else dict(enumerate(images, 1))
    path.with_suffix("").mkdir(parents=True, exist_ok=True)
    document = {"annotations": []}
    if categories is not None:
        document |= {"images": [], "categories": categories}
    for image_id, (ids, entries) in images.items():
        ids = np.asarray(ids)
        Image.fromarray(to_rgb(ids)).save(path.with_suffix("") / f"{image_id}.png")
        if categories is not None:
            entries = [{"iscrowd": 0, **_measured(ids == e["id"]), **e} for e in entries]
            size = {"height": ids.shape[0], "width": ids.shape[1]}
            document["images"].append({"id": image_id, "file_name": f"{image_id}.jpg", **size})
        document["annotations"].append(
            {"image_id": image_id, "file_name": f"{image_id}.png", "segments_info": entries}
        )
    path.write_text(json.dumps(document))
    return path


def write_pair(folder, gt, pred, categories=CATEGORIES):
    return write_json(folder / "gt.json", gt, categories), write_json(folder / "pred.json", pred)


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def _measured(mask):
    ys, xs = np.nonzero(mask)
    box = [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1] if len(xs) else [0, 0, 0, 0]
    return {"area": len(xs), "bbox": list(map(int, box))}


@st.composite
def image_pairs(draw, crowds=True, void=True, largest=14):
    """((gt ids, entries), (pred ids, entries)), alike enough for segments to match."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height, width = draw(st.integers(1, largest)), draw(st.integers(1, largest))

    def scribble(labels, strokes):
        for _ in range(strokes):
            y, x = rng.integers(height), rng.integers(width)
            tall, wide = rng.integers(1, height + 1), rng.integers(1, width + 1)
            labels[y : y + tall, x : x + wide] = rng.integers(0 if void else 1, 8)
        return labels

    gt = scribble(np.full((height, width), rng.integers(0 if void else 1, 3)), rng.integers(9))
    pred = scribble(gt.copy(), rng.integers(4))
    classes = rng.choice([CAT, CAT, DOG, SKY, ROAD], 8)
    sides = []
    for labels in (gt, pred):
        ids = np.concatenate(
            [[0], rng.choice([1, 2, 255, 256, 65536, 9077, 2**23, 2**24 - 1], 7, False)]
        )
        entries = [
            seg(int(ids[label]), int(classes[label] if rng.random() < 0.9 else DOG))
            for label in rng.permutation(np.unique(labels[labels > 0]))
        ]
        sides.append((ids[labels], entries))
    for entry in sides[0][1]:
        entry["iscrowd"] = int(crowds and entry["category_id"] in (CAT, DOG) and rng.random() < 0.3)
    return tuple(sides)


def link(path, target):
    """A symbolic link; Windows grants those only to some users."""
    with contextlib.suppress(OSError):
        path.symlink_to(target, target_is_directory=target.is_dir())
    if not path.is_symlink():
        pytest.skip("needs symbolic links")
