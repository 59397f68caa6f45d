"""The steps that several writers share: images in each pixel type, and masks as shapes."""

import base64
import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

# No two colours are alike, and none spells its own index.
PALETTE = np.array([(i * 37 % 256, i * 101 % 256, i * 11 % 256) for i in range(256)], np.uint8)
DTYPES = {
    "1-bit": bool,
    "8-bit": np.uint8,
    "palette": np.uint8,
    "16-bit": np.uint16,
    "TIFF": np.uint16,
    "npy": np.int32,
}


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_json(path, document):
    made(path).write_text(json.dumps(document))
    return path


def save_lines(path, lines):
    made(path).write_text("".join(f"{line}\n" for line in lines))
    return path


def save_channels(path, *channels):
    Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8)).save(made(path))


def save_map(stem, values, pixels):
    """A map of numbers, in the file that this pixel type is kept in."""
    typed = values.astype(DTYPES[pixels])
    assert np.array_equal(typed, values), f"{pixels} cannot hold these values"
    if pixels == "npy":
        np.save(made(stem.with_suffix(".npy")), typed)
    elif pixels == "TIFF":
        tifffile = pytest.importorskip("tifffile")
        tifffile.imwrite(made(stem.with_suffix(".tif")), typed, compression="zlib")
    else:
        image = Image.fromarray(typed)
        if pixels == "palette":
            image.putpalette(PALETTE.tobytes())
        image.save(made(stem.with_suffix(".png")))


def save_photograph(path, shape):
    Image.new("RGB", shape[::-1], (200, 120, 40)).save(made(path))


def rectangles(mask):
    """(left, top, right, bottom) of boxes that tile the mask. Right and bottom lie outside."""
    edges = np.diff(mask, axis=1, prepend=False, append=False)
    rows, columns = np.nonzero(edges)
    tops = {}  # by (left, right, bottom)
    for row, (left, right) in zip(rows[::2].tolist(), columns.reshape(-1, 2).tolist(), strict=True):
        tops[left, right, row + 1] = tops.pop((left, right, row), row)
    return [(left, top, right, bottom) for (left, right, bottom), top in tops.items()]


def polygon(mask):
    """x and y in turn, along the pixels' edges. As in Ultralytics' labels, lines of no width join
    the parts of an object."""
    boxes = rectangles(mask)
    x, y = boxes[0][:2]
    points = []
    for left, top, right, bottom in boxes:
        corners = [left, top, right, top, right, bottom, left, bottom]
        bridge = [x, y, left, y]
        points += corners if len(boxes) == 1 else [*bridge, *corners, left, top, left, y]
    return points


def compressed_rle(mask):
    rle = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def plain_rle(mask):
    changes = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=False))
    counts = np.diff(changes, prepend=0, append=mask.size)
    return {"size": mask.shape, "counts": counts.tolist()}


def brush(mask):
    """Label Studio's runs of RGBA bytes, here each with a length of 16 bits."""
    values = np.repeat(mask.ravel() * 255, 4)
    starts = np.union1d(np.flatnonzero(np.diff(values)) + 1, range(0, len(values), 1 << 16))
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for start, length in zip(starts, np.diff(starts, append=len(values)), strict=True):
        bits += f"111{length - 1:016b}{values[start]:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def packed_bitmap(mask):
    """Supervisely's: a palette PNG whose 0 is transparent, deflated again, in base64."""
    image, file = Image.fromarray(mask.astype(np.uint8)), io.BytesIO()
    image.putpalette([0, 0, 0, 255, 255, 255])
    image.save(file, "PNG", transparency=0)
    return base64.b64encode(zlib.compress(file.getvalue())).decode()


def area_and_box(mask):
    rle = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"area": int(coco_masks.area(rle)), "bbox": coco_masks.toBbox(rle).tolist()}
