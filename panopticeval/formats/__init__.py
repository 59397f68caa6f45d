"""File formats. To add one, write a module with `open_dataset` or `open_writer`, and a line here.

Outside this package, code asks a `Format` for its traits and never compares its name.
"""

from __future__ import annotations

import importlib
from functools import partial
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    """A format that can be read. Its module has `open_dataset(path, reading, report)`.

    `sign`, `opening` and `marks` are how it is recognised, without importing that module.
    """

    module_name: str  # in this package; imported on use, which keeps --help quick
    options: tuple[str, ...] = ()  # the reading options that not every format has
    sign: str | None = None  # of a format that is a folder: a pattern that some file's path fits
    opening: bytes = b""  # and a pattern in the first bytes of that file
    marks: tuple[bytes, ...] = ()  # of a format that is a file: patterns that are all in it
    by_pixels: bool = False  # its sign fits other formats too, so only the pixels can tell
    isthing: bool | None = None  # what its classes are, where nothing else says

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module_name}")

    @property
    def is_folder(self) -> bool:
        return self.sign is not None

    @property
    def is_native(self) -> bool:
        """Whether it is panoptic JSON, which the other formats are converted to."""
        return self.module_name == FORMATS[NATIVE].module_name


class OutputFormat(NamedTuple):
    """A format that can be written. Its module has `open_writer(path, dataset, writing)`."""

    module_name: str
    options: tuple[str, ...] = ()  # the writing options that not every format has
    is_folder: bool = False  # else it is a JSON
    has_mask_files: bool = True
    needs_isthing: bool = False

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module_name}")


NATIVE = "panoptic"

_NUMBERED = ("images", "from_ids")
_FILES = (*_NUMBERED, "suffix")
_MAPS = ("instance_zero", "zero", "void")
_CLASSES = ("category", "class_dir", "divisor", "bare_stuff", "binary")
_SHAPES = (*_NUMBERED, "split", "overlap", "zero")
_RGB, _RGBA = rb"\A.PNG.{21}\x02", rb"\A.PNG.{21}\x06"
_ROOT = "(?P<root>)"  # in a sign: the dataset's folder ends here, however deep it lies
_COCO_MASK = rb'"segmentation"\s*:\s*(\[\s*[\[\d-]|\{)'
_COCO_CLASS = rb'"(category_id|image_id|annotations)"'
_POLYGON_ROW = rb"(?m)^\d+(\.0*)?([ \t]+-?[01](\.\d*)?(e-?\d+)?|[ \t]+\d\.?\d*e-\d+){6}"
_NAMED_BY_STEM = rb'\A\s*\[\s*\{\s*"image_id":\s*"?([^",]*)"?,\s*"file_name":\s*"0*\1\.'
_TASKS = rb'"(original_width|was_cancelled)"\s*:'
_REGIONS = rb'"_via_(img_metadata|settings)"|"filename"\s*:[^{}]*(\{[^{}]*\}[^{}]*)?"regions"\s*:'
_EACH_OBJECT = r"/([^/]+)/images/\1\.png$|/task-\d+-annotation-\d+-by-[^/]*\.png$"
_ANY_LABELS = r"(png|tiff?|np[yz])$"
_objects = partial(Format, isthing=True)
_bare = partial(Format, by_pixels=True)

# Of the formats that fit a path, the first is taken.
FORMATS = {
    NATIVE: Format("coco_panoptic.reader", (*_NUMBERED, "gt_dir"), marks=(b'"segments_info"',)),
    "ultralytics": _objects(
        "ultralytics",
        (*_NUMBERED, "overlap"),
        r"/predictions\.json$",
        rb"\A\[",
        marks=(_NAMED_BY_STEM, _COCO_MASK),
    ),
    "instances": _objects(
        "instances", (*_NUMBERED, "overlap", "zero"), marks=(_COCO_MASK, _COCO_CLASS)
    ),
    "cityscapes": Format("cityscapes", ("split",), r"_instanceIds\.png$"),
    "step": Format("step", ("split", "from_ids"), r"/\d{4}/\d{6}\.png$", _RGB),
    "label-studio": _objects("label_studio", _SHAPES, r"\.json$", _TASKS, marks=(_TASKS,)),
    "labelme": _objects("labelme", _SHAPES, r"\.json$", rb'"(shapes|imageData)"\s*:'),
    "supervisely": _objects("supervisely", _SHAPES, r"\.json$", rb'"classTitle"\s*:'),
    "via": _objects("via", (*_SHAPES, "class_attribute"), r"\.json$", _REGIONS, marks=(_REGIONS,)),
    "cvat": _objects("cvat", _SHAPES, r"\.xml$", b"<annotations", marks=(rb"<annotations[\s>]",)),
    "yolo": _objects("yolo", (*_SHAPES, "track_ids"), r"\.txt$", _POLYGON_ROW),
    "voc": _objects("voc", (*_NUMBERED, *_MAPS, "split"), _ROOT + "/SegmentationObject/"),
    "bdd100k": Format("bdd100k", (*_FILES, "split", "zero"), r"/bitmasks/.*png$", _RGBA),
    "semantickitti": Format("semantickitti", ("split",), r"\.label$"),
    "nuscenes": Format("nuscenes", ("split",), r"_panoptic\.npz$"),
    "pannuke": Format("pannuke", (), r"\.npy$", rb"\(\d+, \d+, \d+, 6\)"),
    "conic": Format("conic", (), r"\.npy$", rb"\(\d+, \d+, \d+, 2\)"),
    "scannet": Format("scannet", (), r"/semantic_mask/scene\d+_\d+\.(bin|npy)$"),
    "s3dis": Format("s3dis", (), r"/semantic_mask/Area_\d[^/]*\.(bin|npy)$"),
    "phenobench": Format("phenobench", ("split",), r"/plant_instances/[^/]*\.png$"),
    "pastis": Format("pastis", (), r"/INSTANCE_ANNOTATIONS/INSTANCES_[^/]*\.npy$"),
    "vipseg": Format("vipseg", ("split",), r"/(panomasksRGB|pan_pred)/[^/]+/[^/]+\.png$"),
    "hovernet": Format("object_maps", ("suffix",), r"\.mat$"),
    "object-masks": _objects("object_masks", (*_SHAPES, "category"), _EACH_OBJECT),
    "semantic": _bare(
        "class_masks", (*_FILES, "split", "zero", "void"), _ANY_LABELS, isthing=False
    ),
    "two-channel": _bare("two_channel", (*_FILES, "void"), r"png$", _RGB),
    "label-maps": _bare("label_maps", (*_FILES, *_MAPS, *_CLASSES), _ANY_LABELS),
    "stardist": _bare("object_maps", ("suffix",), _ANY_LABELS),
}
OUTPUT_FORMATS = {
    NATIVE: OutputFormat("coco_panoptic.output", ("data_yaml",), needs_isthing=True),
    "instances": OutputFormat("instances", ("results",), has_mask_files=False),
    "semantic": OutputFormat("semantic_maps", ("void",), is_folder=True),
    "two-channel": OutputFormat("two_channel", ("void",), is_folder=True),
}
READABLE = list(FORMATS)
WRITABLE = list(OUTPUT_FORMATS)
