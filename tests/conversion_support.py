"""What the tests of convert, fuse and stitch share."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

import panopticeval as pe
from tests.support import CATEGORIES, read_images


def segments(ids, entries, crowds=True):
    """An image's segments, whatever their ids."""
    return sorted(
        (e["category_id"], crowds and bool(e.get("iscrowd")), np.packbits(ids == e["id"]).tobytes())
        for e in entries
    )


def segments_by_image(path, crowds=True):
    return {key: segments(*image, crowds) for key, image in read_images(path).items()}


def checked(result):
    """The images of a panoptic output, which must pass the validator with full records."""
    found = pe.validate(result.path)
    assert found.errors == []
    assert [finding for finding in found.findings if finding.name == "key-absent"] == []
    return read_images(result.path)


def names_of(findings):
    return sorted({finding.name for finding in findings})


def rle(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def box(top, left, bottom, right, shape=(6, 8)):
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def load(path):
    return json.loads(path.read_text())


def dump(path, document):
    path.write_text(json.dumps(document))
    return path


def write_instances(path, annotations, categories=CATEGORIES, shape=(6, 8)):
    """One image, with (category id, mask or segmentation, further keys) for each annotation."""
    records = [
        {
            "id": 100 + at,
            "image_id": 1,
            "category_id": category,
            "segmentation": rle(mask) if isinstance(mask, np.ndarray) else mask,
            **(more[0] if more else {}),
        }
        for at, (category, mask, *more) in enumerate(annotations)
    ]
    images = [{"id": 1, "file_name": "a.b.jpg", "height": shape[0], "width": shape[1]}]
    return dump(path, {"images": images, "annotations": records, "categories": categories})


def save(path, pixels, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, dtype)).save(path)
    return path.parent


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)
