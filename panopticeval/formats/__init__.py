"""File formats. To add one, write a module with `open_dataset` or `open_writer`, and a line here.

Outside this package, code asks a `Format` for its traits and never compares its name.
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    """A format that can be read. Its module has `open_dataset(path, reading, report)`."""

    module_name: str  # in this package; imported on use, which keeps --help quick
    options: tuple[str, ...] = ()  # the reading options that not every format has
    sign: str | None = None  # of a format that is a folder: a pattern that some file's path fits
    opening: bytes = b""  # and a pattern in the first bytes of that file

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
_CLASS_LISTS = r"/(_classes\.csv|label_colors\.txt|obj_class_to_machine_color\.json)$"
_RGB, _RGBA = rb"\A.PNG.{21}\x02", rb"\A.PNG.{21}\x06"

# A folder is taken to look like the first format whose sign it has.
FORMATS = {
    NATIVE: Format("coco_panoptic.reader", (*_NUMBERED, "gt_dir")),
    "instances": Format("instances", (*_NUMBERED, "overlap", "zero")),
    "cityscapes": Format("cityscapes", ("split",), r"_instanceIds\.png$"),
    "step": Format("step", ("split", "from_ids"), r"/\d{4}/\d{6}\.png$", _RGB),
    "voc": Format("voc", (*_NUMBERED, *_MAPS, "split"), r"/SegmentationObject/"),
    "labelme": Format("labelme", _SHAPES, r"\.json$", rb'"shapes"'),
    "cvat": Format("cvat", _SHAPES, r"\.xml$", rb"<annotations>"),
    "label-studio": Format("label_studio", _SHAPES, r"\.json$", rb'"original_width"'),
    "via": Format("via", (*_SHAPES, "class_attribute"), r"\.json$", rb'"shape_attributes"|"_via_'),
    "supervisely": Format("supervisely", _SHAPES, r"\.json$", rb'"classTitle"'),
    "ultralytics": Format("ultralytics", (*_NUMBERED, "overlap"), r"/predictions\.json$", rb"\A\["),
    "yolo": Format("yolo", (*_SHAPES, "track_ids"), r"\.txt$", rb"\d+ [01]\.\d+ "),
    "bdd100k": Format("bdd100k", (*_FILES, "split", "zero"), r"/bitmasks/.*png$", _RGBA),
    "semantickitti": Format("semantickitti", ("split",), r"\.label$"),
    "nuscenes": Format("nuscenes", ("split",), r"_panoptic\.npz$"),
    "pannuke": Format("pannuke", (), r"/masks\.npy$"),
    "conic": Format("conic", (), r"/labels\.npy$"),
    "hovernet": Format("object_maps", ("suffix",), r"\.mat$"),
    "semantic": Format("class_masks", (*_FILES, "split", "zero", "void"), _CLASS_LISTS),
    "object-masks": Format("object_masks", (*_SHAPES, "category"), r"/([^/]+)/images/\1\.png$"),
    "two-channel": Format("two_channel", (*_FILES, "void"), r"png$", _RGB),
    "label-maps": Format("label_maps", (*_FILES, *_MAPS, *_CLASSES), r"(png|tiff?|np[yz])$"),
    "stardist": Format("object_maps", ("suffix",), r"tiff?$"),
}
OUTPUT_FORMATS = {
    NATIVE: OutputFormat("coco_panoptic.output", ("data_yaml",), needs_isthing=True),
    "instances": OutputFormat("instances", ("results",), has_mask_files=False),
    "semantic": OutputFormat("semantic_maps", ("void",), is_folder=True),
    "two-channel": OutputFormat("two_channel", ("void",), is_folder=True),
}
READABLE = list(FORMATS)
WRITABLE = list(OUTPUT_FORMATS)
FOLDERS = [name for name, kind in FORMATS.items() if kind.is_folder]
