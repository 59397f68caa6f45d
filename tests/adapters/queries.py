"""Made-up logits, a plain post-processing, and a perfect model with a dataset for it."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support import CATEGORIES, write_json

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # on tensors this small, further threads only wait

# Both orientations, and two that are alike.
SIZES = [(48, 96), (96, 48), (64, 64), (48, 96), (80, 60)]


def resized(logits, size):
    return torch.nn.functional.interpolate(logits[None], size, mode="bilinear")[0]


def random_logits(seed, images=3, queries=14, shape=(12, 12)):
    """Blobs that overlap, so that queries are kept, dropped, joined and outbid."""
    generator = torch.Generator().manual_seed(seed)
    classes = 5 * torch.randn(images, queries, len(CATEGORIES) + 1, generator=generator)
    coarse = 6 * torch.randn(images * queries, 4, 4, generator=generator) - 6
    return classes, resized(coarse, shape).reshape(images, queries, *shape)


def plain(classes, masks, size, padded=None, crop=None, rule="mask2former", **limits):
    """One image's (category, flat pixels) for each segment, step by step as each paper has it."""
    threshold = limits.get("threshold", {"detr": 0.85, "maskdino": 0.25}.get(rule, 0.8))
    if padded is not None:
        masks = resized(masks, padded)[:, : crop[0], : crop[1]]
    if rule == "maskdino":
        kept = classes.sigmoid().amax(-1) > threshold
        scores, labels = (classes.sigmoid() / 0.06).softmax(-1).max(-1)
    else:
        scores, labels = classes.softmax(-1).max(-1)
        kept = (labels < len(CATEGORIES)) & (scores > threshold)
    if not kept.any():
        return []
    if rule == "detr":
        at_input = masks if padded is not None else resized(masks, size)
        return plain_detr(labels[kept].tolist(), at_input[kept], size)
    chances = resized(masks, size).sigmoid()[kept]
    winner, found = (scores[kept, None, None] * chances).argmax(0), {}
    for query, label in enumerate(labels[kept].tolist()):
        won, own = winner == query, chances[query] >= 0.5
        given = won if rule == "maskformer" else won & own
        if (
            given.any()
            and own.any()
            and int(won.sum()) / int(own.sum()) >= limits.get("overlap", 0.8)
        ):
            key = CATEGORIES[label]["id"], query if CATEGORIES[label]["isthing"] else -1
            found.setdefault(key, []).extend(np.flatnonzero(given).tolist())
    return sorted((category, sorted(pixels)) for (category, _), pixels in found.items())


def plain_detr(labels, masks, size):
    remaining = list(range(len(labels)))
    credited = [q if CATEGORIES[c]["isthing"] else labels.index(c) for q, c in enumerate(labels)]
    while remaining:
        winner = np.int32(credited)[masks[remaining].argmax(0)]
        winner = np.asarray(Image.fromarray(winner).resize(size[::-1], Image.Resampling.NEAREST))
        large = [query for query in remaining if (winner == query).sum() > 4]
        if large == remaining:
            pixels = {query: np.flatnonzero(winner == query).tolist() for query in large}
            return sorted((CATEGORIES[labels[query]]["id"], pixels[query]) for query in large)
        remaining = credited = large
    return []


# Each region has a colour, from which the perfect model reads it. Padding is black or grey.
COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0], [255, 0, 255]], np.uint8)
CLASSES = [2, 3, 0, 0, 1]  # sky, road, two cats and a dog


def write_dataset(folder, categories=CATEGORIES):
    """gt.json, its masks and photographs, and the data.yaml that is returned."""
    images = {}
    (folder / "images").mkdir(parents=True)
    for image_id, (height, width) in enumerate(SIZES, 1):
        regions = np.zeros((height, width), int)
        regions[height // 4 :] = 1
        regions[height // 2 :] = 2 + (np.arange(width) * 3 // width + image_id) % 3
        Image.fromarray(COLOURS[regions]).save(folder / "images" / f"{image_id}.jpg", "PNG")
        entries = [
            {"id": at + 1, "category_id": categories[c]["id"]} for at, c in enumerate(CLASSES)
        ]
        images[image_id] = regions + 1, entries
    write_json(folder / "gt.json", images, categories)
    paths = {"val": "images", "annotations": {"val": "gt.json"}, "panoptic_dir": "gt"}
    names = [category["name"] for category in categories]
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder), **paths, "names": names}))
    return folder / "data.yaml"


def perfect_logits(pixel_values, labels=CLASSES, count=4):
    """From normalised, padded photographs of `write_dataset`, at half their resolution."""
    signs = torch.tensor(COLOURS > 0, dtype=pixel_values.dtype) * 2 - 1
    agreement = (pixel_values[:, None] * signs[None, :, :, None, None]).amin(2)
    classes = 20.0 * torch.nn.functional.one_hot(torch.tensor(labels), count + 1)
    masks = torch.nn.functional.avg_pool2d(10 * agreement - 1, 2)
    return classes.expand(len(masks), -1, -1), masks
