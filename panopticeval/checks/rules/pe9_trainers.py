"""PE9xx: what a trainer's loader fails on or misreads, though we read it."""

from functools import partial

from panopticeval.checks.findings import Rule

_CONVERT = "panopticeval convert --for TRAINER writes a copy that it reads."
_fails = partial(Rule, severity="error", remedy=_CONVERT)

TRAINER_FORMAT = _fails(
    "PE901",
    "trainer-format",
    summary="The trainer cannot open this kind of input: another format, a ZIP, videos, or for "
    "LibreYOLO anything but a data.yaml.",
)
TRAINER_IMAGE_ID = _fails(
    "PE902",
    "trainer-image-id",
    summary="An image id is text. detectron2 turns it into an integer: that fails, or else its "
    "evaluator no longer finds the image in the truth.",
)
TRAINER_FILE_NAME = _fails(
    "PE903",
    "trainer-file-name",
    summary="The trainer opens another file. detectron2 takes the mask's name with `.jpg` for the "
    "photograph, mmdet the photograph's with `.png` for the mask, and LibreYOLO exactly "
    "`file_name`.",
)
TRAINER_CLASS_ORDER = _fails(
    "PE904",
    "trainer-class-order",
    summary="mmdet numbers classes as each JSON lists them, and takes the first ones for things. "
    "Here stuff comes before a thing, or the splits differ in their order.",
)
TRAINER_STUFF_FIRST = Rule(
    "PE905",
    "trainer-stuff-first",
    "warning",
    "Stuff is listed before a thing. With metadata numbered in that order, as COCO's is, "
    "detectron2's instance evaluator fails.",
    f"Number the things from 0 in the metadata. Or: {_CONVERT}",
)
TRAINER_CLASS_COUNT = _fails(
    "PE906",
    "trainer-class-count",
    summary="There are more than 255 categories, but detectron2 and mmdet take class 255 for void.",
    remedy="Merge or drop categories, or change the trainer's ignored label.",
)
TRAINER_NAMES = _fails(
    "PE907",
    "trainer-names",
    summary="LibreYOLO needs `names` numbered from 0 without gaps, and spelled exactly as in the "
    "JSON. It reads an unquoted `no` or `1.10` as another name.",
)
TRAINER_YAML = _fails(
    "PE908",
    "trainer-yaml",
    summary="LibreYOLO needs `annotations` by split, `panoptic_dir`, and one folder of photographs "
    "for each split, with paths that lead there as they are written.",
)
