"""The numbers that a benchmark fixes, each compared with a copy from its own description."""

import numpy as np
import pytest

import panopticeval as pe
from tests.grid import files

# From semantic-kitti.yaml: `learning_map`, in the names of `learning_map_inv`.
KITTI_CLASSES = {
    0: None, 1: None, 10: "car", 11: "bicycle", 13: "other-vehicle", 15: "motorcycle",
    16: "other-vehicle", 18: "truck", 20: "other-vehicle", 30: "person", 31: "bicyclist",
    32: "motorcyclist", 40: "road", 44: "parking", 48: "sidewalk", 49: "other-ground",
    50: "building", 51: "fence", 52: None, 60: "road", 70: "vegetation", 71: "trunk",
    72: "terrain", 80: "pole", 81: "traffic-sign", 99: None, 252: "car", 253: "bicyclist",
    254: "person", 255: "motorcyclist", 256: "other-vehicle", 257: "other-vehicle", 258: "truck",
    259: "other-vehicle",
}  # fmt: skip
PASCAL_CLASSES = [
    None, "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
]  # fmt: skip


def class_of_each_pixel(dataset):
    """Of its first image; None for void."""
    panoptic = dataset[0].panoptic
    names = {entry["id"]: dataset.names[entry["category_id"]] for entry in panoptic.segments_info}
    return [names.get(segment_id) for segment_id in np.ravel(panoptic.data).tolist()]


def save_scan(root, sequence, values):
    path = root / "sequences" / f"{sequence:02}" / "labels" / "000000.label"
    np.array(values, "<u4").tofile(files.made(path))


def test_each_raw_class_of_semantickitti(tmp_path):
    save_scan(tmp_path, 8, list(KITTI_CLASSES))
    dataset = pe.PanopticDataset(tmp_path, from_format="semantickitti")
    assert class_of_each_pixel(dataset) == list(KITTI_CLASSES.values())


@pytest.mark.parametrize(
    ("split", "sequences"), [("train", [0, 1, 2, 3, 4, 5, 6, 7, 9, 10]), ("val", [8]), (None, [8])]
)
def test_the_sequences_of_each_split_of_semantickitti(split, sequences, tmp_path):
    for sequence in range(12):
        save_scan(tmp_path, sequence, [40, 40])
    dataset = pe.PanopticDataset(tmp_path, from_format="semantickitti", split=split)
    assert [item.image_id for item in dataset] == [f"{n:02}/000000" for n in sequences]


def test_each_class_of_pascal_voc(tmp_path):
    root, numbers = tmp_path / "VOC2012", np.arange(len(PASCAL_CLASSES))[None]
    for folder in ("SegmentationClass", "SegmentationObject"):
        files.save_map(root / folder / "2007_000032", numbers, "palette")
    dataset = pe.PanopticDataset(root, from_format="voc", zero="void")
    assert class_of_each_pixel(dataset) == PASCAL_CLASSES


def test_a_track_of_step_takes_both_green_and_blue(tmp_path):
    car, tracks = 13, np.array([[1, 256, 257, 65535]])
    path = tmp_path / "0002" / "000000.png"
    files.save_channels(path, np.full_like(tracks, car), tracks >> 8, tracks & 255)
    panoptic = pe.PanopticDataset(tmp_path, from_format="step")[0].panoptic
    assert np.array_equal(panoptic.data, (car + 1) * 65536 + tracks)
    assert not any(entry["iscrowd"] for entry in panoptic.segments_info)
