"""Cityscapes' *_instanceIds.png: a label id, or for one object, label id × 1000 + its number."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.io.files import files_in, is_file, is_folder, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading
from panopticeval.text import fold
from panopticeval.typedefs import ImageId, Record

_SUFFIX = "_instanceIds.png"
_FIRST_THING, _LAST_LABEL = 24, 33
_OTHER_CLASSES = (
    "Maps of other classes in this layout are label maps. "
    "Pass --from label-maps --suffix _gtFine_instanceIds --divisor 1000 --bare-stuff. "
    "List the classes in --categories FILE."
)
# The labels that are evaluated, in the order of their train ids.
LABELS = {
    7: ("road", "flat", [128, 64, 128]),
    8: ("sidewalk", "flat", [244, 35, 232]),
    11: ("building", "construction", [70, 70, 70]),
    12: ("wall", "construction", [102, 102, 156]),
    13: ("fence", "construction", [190, 153, 153]),
    17: ("pole", "object", [153, 153, 153]),
    19: ("traffic light", "object", [250, 170, 30]),
    20: ("traffic sign", "object", [220, 220, 0]),
    21: ("vegetation", "nature", [107, 142, 35]),
    22: ("terrain", "nature", [152, 251, 152]),
    23: ("sky", "sky", [70, 130, 180]),
    24: ("person", "human", [220, 20, 60]),
    25: ("rider", "human", [255, 0, 0]),
    26: ("car", "vehicle", [0, 0, 142]),
    27: ("truck", "vehicle", [0, 0, 70]),
    28: ("bus", "vehicle", [0, 60, 100]),
    31: ("train", "vehicle", [0, 80, 100]),
    32: ("motorcycle", "vehicle", [0, 0, 230]),
    33: ("bicycle", "vehicle", [119, 11, 32]),
}


def categories(ids: Collection[int], things: Collection[int]) -> Categories:
    """The evaluated labels, under these ids."""
    records = [
        {"id": i, "name": name, "color": colour, "supercategory": group, "isthing": i in things}
        for i, (name, group, colour) in zip(ids, LABELS.values(), strict=True)
    ]
    return Categories.of(records)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    # Searched as a whole, the dataset's root would give all splits in one output.
    kinds = [name for name in ("gtFine", "gtCoarse") if is_folder(path / name)]
    if len(kinds) > 1:
        raise PanopticEvalError(f"{path} holds gtFine and gtCoarse. Name one of them as SRC.")
    folder = folders.split_folder(path.joinpath(*kinds), reading.split)
    _check_export_labels(folder)
    files, images = dict[ImageId, str](), dict[str, Record]()
    written: list[str | None] = []
    for name in (name for name in files_in(folder) if name.endswith(_SUFFIX)):
        stem = posixpath.basename(name.removesuffix(_SUFFIX))
        image_id = stem.removesuffix("_gtFine").removesuffix("_gtCoarse")
        if files.setdefault(image_id, name) != name:
            raise PanopticEvalError(f"{files[image_id]} and {name} are two masks of one image.")
        images[image_id] = {"file_name": f"{stem}_leftImg8bit.png"}  # as cityscapesscripts has it
        written.append(f"{stem}_panoptic.png")
    if not files:
        raise PanopticEvalError(f"{folder} holds no *{_SUFFIX} files.")
    source = Source(folder, each_image(_read), [*files], [*files.values()], written, folder, images)
    source.categories = categories(LABELS, range(_FIRST_THING, _LAST_LABEL + 1))
    source.merges_stuff, source.split = False, folders.split_name(folder)
    source.image_folders = folders.first_folder(folder, f"../../leftImg8bit/{source.split}")
    return source


def _check_export_labels(folder: Path) -> None:
    """CVAT and Datumaro number a project's own labels by their lines in label_colors.txt."""
    for above in (".", "..", "../.."):
        listing = Path(os.path.normpath(folder / above / "label_colors.txt"))
        if not is_file(listing):
            continue
        names = [fold(line).replace(" ", "").lstrip("0123456789\t") for line in read_lines(listing)]
        for label, (name, _, _) in LABELS.items():
            if names[label : label + 1] != [name.replace(" ", "")]:
                message = f"{listing} lists other classes than Cityscapes'. {_OTHER_CLASSES}"
                raise PanopticEvalError(message)


def _read(file: str, image: Record, plan: Plan, journal: Journal) -> tuple[Runs, list[Record]]:
    runs = folders.read_labels(file, journal)
    areas = folders.areas_of(runs)
    entries: dict[int, Record] = {}
    for value, area in areas.items():
        label = value if value < 1000 else value // 1000
        if label > _LAST_LABEL or (label < _FIRST_THING and value >= 1000):
            message = f"holds {value}, which is not a Cityscapes label id or instance id."
            raise journal.refusal(rules.WRONG_PIXELS, message, file, _OTHER_CLASSES)
        if label in LABELS:
            is_crowd = _FIRST_THING <= value < 1000
            entries[value] = {"id": value, "category_id": label, "iscrowd": int(is_crowd)}
        elif label:
            journal.lose("not_evaluated", 1, area)
    return folders.segments_of(runs, entries)
