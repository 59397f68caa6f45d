"""Damaged exports of annotation tools are read or refused."""

import json

import numpy as np
import pytest

import panopticeval as pe
from tests.fuzz.damage import damaged_bytes, damaged_json, damaged_text, fuzz
from tests.grid import files
from tests.support import ROOT

MASK = np.eye(6, 8, dtype=bool)
SIZE = {"original_height": 6, "original_width": 8}
VALUES = [
    {"points": [[0, 0], [50, 0], [50, 50]], "polygonlabels": ["a"]},
    {"rle": files.brush(MASK[:, ::-1] & (np.arange(8) > 6)), "brushlabels": ["b"]},
    {"x": 9, "y": 9, "width": 30, "height": 30, "rotation": 10, "rectanglelabels": ["a"]},
    {"x": 50, "y": 50, "radiusX": 30, "radiusY": 20, "ellipselabels": ["a"]},
]
RESULTS = [{"id": str(at), "type": "x", "value": own, **SIZE} for at, own in enumerate(VALUES)]
VIA_SHAPES = [
    {"name": "polyline", "all_points_x": [0, 5, 5], "all_points_y": [0, 0, 4]},
    {"name": "ellipse", "cx": 4, "cy": 3, "rx": 2, "ry": 1, "theta": 1},
    {"name": "circle", "cx": 4, "cy": 3, "r": 2},
    {"name": "rect", "x": 4, "y": 3, "width": 2, "height": 1},
]
REGIONS = [{"shape_attributes": own, "region_attributes": {"k": "a"}} for own in VIA_SHAPES]
RINGS = {"exterior": [[0, 0], [7, 0], [7, 5]], "interior": [[[4, 1], [6, 1], [6, 3]]]}
BITMAP = {"data": files.packed_bitmap(MASK), "origin": [1, 0]}
OBJECTS = [
    {"classTitle": "a", "geometryType": "polygon", "points": RINGS, "instance": "k"},
    {"classTitle": "b", "geometryType": "bitmap", "bitmap": BITMAP},
]
RESULT = {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "score": 0.5}
DOCUMENTS = {
    "label-studio": [
        [{"id": 1, "data": {"image": "/u/a.jpg"}, "annotations": [{"result": RESULTS}]}],
        [{"id": 1, "image": "a.jpg", "annotation_id": 1, "tool": [own | SIZE for own in VALUES]}],
    ],
    "via": [
        {
            "_via_img_metadata": {"a": {"filename": "a.jpg", "regions": REGIONS}},
            "_via_attributes": {"region": {"k": {"type": "radio"}}},
        }
    ],
    "supervisely": [{"size": {"height": 6, "width": 8}, "tags": [], "objects": OBJECTS}],
    "ultralytics": [[RESULT | {"segmentation": files.compressed_rle(MASK)}]],
}
XML_WORDS = [b"<!DOCTYPE a>", b"&amp;", b"&#0;", b"<![CDATA[", b"<track/>", b"utf-16", b"big5"]


def reader(path, name):
    def read():
        stats = pe.stats(path, from_format=name, workers=1)
        assert str(stats) and stats.to_json()
        return stats

    return read


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json(tmp_path, name):
    files.save_photograph(tmp_path / "a.jpg", MASK.shape)
    sound = [json.dumps(document).encode() for document in DOCUMENTS[name]]
    fuzz(tmp_path / "a.json", sound, damaged_json, reader(tmp_path, name), 150, names_file=False)


def test_cvat(tmp_path):
    path, sound = tmp_path / "a.xml", (ROOT / "fixtures/exports/yard.xml").read_bytes()

    def damage(data, rng):
        return damaged_text(data, rng, XML_WORDS)

    fuzz(path, [sound], damage, reader(path, "cvat"), 200)


@pytest.mark.kernels
def test_brush_masks(tmp_path):
    path = tmp_path / "a.json"

    def document(rle):
        row = {"annotation_id": 1, "tool": [{"rle": list(rle), **SIZE}]}
        return json.dumps([row]).encode()

    def damage(_, rng):
        return document(damaged_bytes(bytes(files.brush(MASK)), rng))

    fuzz(path, [document(files.brush(MASK))], damage, reader(path, "label-studio"), 100)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("_classes.csv", b"Pixel Value, Class\n0, background\n1, a\n"),
        ("label_colors.txt", b"0 0 0\tVoid\n1 1 1 a b\n"),
        ("class_dict.csv", b"name,r,g,b\nVoid,0,0,0\na, 1, 1, 1\n"),
        ("obj_class_to_machine_color.json", b'{"a": [1, 1, 1], "b": [2, 2, 2]}'),
    ],
)
def test_lists_of_classes(tmp_path, name, text):
    files.save_channels(tmp_path / "a.png", MASK, MASK, MASK)
    damage = damaged_json if name.endswith("json") else damaged_text
    fuzz(tmp_path / name, [text], damage, reader(tmp_path, "semantic"), 60, names_file=False)


@pytest.mark.parametrize("name", ["semantic", "object-masks"])
def test_masks(tmp_path, name):
    path = tmp_path / "a/masks/k.png"
    files.save_map(path, MASK, "8-bit")
    fuzz(path, [path.read_bytes()], damaged_bytes, reader(tmp_path, name), 60, names_file=False)
