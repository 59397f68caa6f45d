"""The options that say how to read a dataset, which every command shares."""

from __future__ import annotations

from panopticeval.cli._shared import Decorator, combined, flag_for, flags, section
from panopticeval.formats import reading

ALL_FOR_A_FOLDER = "val; all if the output is a folder of splits"


def split(default: str = "val") -> Decorator:
    declaration = reading.DECLARED["split"]
    return flag_for("split", declaration, help=f"{declaration.help.text}  [default: {default}]")


def options(
    *,
    predictions: bool = False,
    masks: str = "gt_dir",
    with_images: bool = True,
    default_split: str = "val",
) -> Decorator:
    general = [
        flags(reading.FormatKeyword),
        split(default_split),
        flag_for(masks, reading.DECLARED["gt_dir"]),
        *([flags(reading.ImagesKeyword)] if with_images else []),
        flags(reading.CategoryKeywords, reading.ChoiceKeywords),
    ]
    of_predictions = section("Reading predictions", flags(reading.PredictionKeywords))
    return combined(
        section("Reading", *general),
        *([of_predictions] if predictions else []),
        section("Particular formats", flags(reading.ParticularKeywords)),
    )
