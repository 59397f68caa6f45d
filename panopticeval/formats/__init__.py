"""File formats. To add one, write a module with `open_source` or `open_sink`, and a line here."""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    reader: str | None  # a module of this package, with `open_source`
    writer: str | None = None  # a module of panopticeval, with `open_sink`
    options: tuple[str, ...] = ()  # the reading options that not every format has
    sign: str | None = None  # of a format that is a folder: a pattern that some file's name fits


_NUMBERED = ("images", "from_ids")
_MAPS = ("category", "class_dir", "divisor", "instance_zero", "zero", "void", "suffix")

# A folder is taken to look like the first format whose sign it has.
FORMATS = {
    "panoptic": Format("coco_panoptic.reader", "data.panoptic_sink", (*_NUMBERED, "gt_dir")),
    "instances": Format("instances", "formats.instances", (*_NUMBERED, "overlap")),
    "semantic": Format(None, "formats.semantic_maps"),
    "cityscapes": Format("cityscapes", None, ("split",), r"_instanceIds\.png$"),
    "step": Format("step", None, ("split",), r"(^|/)\d{4}/\d{6}\.png$"),
    "bdd100k": Format("bdd100k", None, (*_NUMBERED, "split", "zero", "suffix"), r"bitmasks/.*png$"),
    "label-maps": Format("label_maps", None, (*_NUMBERED, *_MAPS), r"(?i)\.(png|tiff?)$"),
    "two-channel": Format(
        "two_channel", "formats.two_channel", (*_NUMBERED, "void", "suffix"), r"(?i)\.png$"
    ),
}
READABLE = [name for name, kind in FORMATS.items() if kind.reader]
WRITABLE = [name for name, kind in FORMATS.items() if kind.writer]
FOLDERS = [name for name, kind in FORMATS.items() if kind.sign]
