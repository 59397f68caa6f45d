"""File formats. To add one, write a module with `open_source` or `open_sink`, and a line here."""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    reader: str | None  # a module of this package, with `open_source`
    writer: str | None = None  # a module of panopticeval, with `open_sink`
    options: tuple[str, ...] = ()  # the reading options that not every format has
    sign: str | None = None  # of a format that is a folder: a pattern that some file's path fits
    opening: bytes = b""  # and a pattern in the first bytes of that file


_NUMBERED = ("images", "from_ids")
_FILES = (*_NUMBERED, "suffix")
_MAPS = ("instance_zero", "zero", "void")
_CLASSES = ("category", "class_dir", "divisor", "bare_stuff", "binary")
_SHAPES = (*_NUMBERED, "split", "overlap", "zero")
_RGB, _RGBA = rb"\A.PNG.{21}\x02", rb"\A.PNG.{21}\x06"

# A folder is taken to look like the first format whose sign it has.
FORMATS = {
    "panoptic": Format("coco_panoptic.reader", "data.panoptic_sink", (*_NUMBERED, "gt_dir")),
    "instances": Format("instances", "formats.instances", (*_NUMBERED, "overlap", "zero")),
    "semantic": Format(None, "formats.semantic_maps"),
    "cityscapes": Format("cityscapes", None, ("split",), r"_instanceIds\.png$"),
    "step": Format("step", None, ("split", "from_ids"), r"/\d{4}/\d{6}\.png$", _RGB),
    "voc": Format("voc", None, (*_NUMBERED, *_MAPS, "split"), r"/SegmentationObject/"),
    "labelme": Format("labelme", None, _SHAPES, r"\.json$", rb'"shapes"'),
    "yolo": Format("yolo", None, (*_SHAPES, "track_ids"), r"\.txt$", rb"\d+ [01]\.\d+ "),
    "bdd100k": Format("bdd100k", None, (*_FILES, "split", "zero"), r"/bitmasks/.*png$", _RGBA),
    "semantickitti": Format("semantickitti", None, ("split",), r"\.label$"),
    "nuscenes": Format("nuscenes", None, ("split",), r"_panoptic\.npz$"),
    "pannuke": Format("pannuke", None, (), r"/masks\.npy$"),
    "conic": Format("conic", None, (), r"/labels\.npy$"),
    "hovernet": Format("object_maps", None, ("suffix",), r"\.mat$"),
    "two-channel": Format("two_channel", "formats.two_channel", (*_FILES, "void"), r"png$", _RGB),
    "label-maps": Format("label_maps", None, (*_FILES, *_MAPS, *_CLASSES), r"(png|tiff?|np[yz])$"),
    "stardist": Format("object_maps", None, ("suffix",), r"tiff?$"),
}
READABLE = [name for name, kind in FORMATS.items() if kind.reader]
WRITABLE = [name for name, kind in FORMATS.items() if kind.writer]
FOLDERS = [name for name, kind in FORMATS.items() if kind.sign]
