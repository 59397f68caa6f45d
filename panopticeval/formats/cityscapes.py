"""Cityscapes' *_instanceIds.png: a label id, or for one object, label id × 1000 + its number."""

from __future__ import annotations

import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import Catalogue, References
from panopticeval.data.writer import mask_folders
from panopticeval.formats import folders
from panopticeval.formats.source import Ledger, Picture, Source
from panopticeval.schema.reading import Request
from panopticeval.typedefs import Record

_SUFFIX = "_instanceIds.png"
_FIRST_THING, _LAST_LABEL = 24, 33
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


def catalogue(ids: Collection[int], things: Collection[int]) -> Catalogue:
    """The evaluated labels, under these ids."""
    records = [
        {"id": i, "name": name, "color": colour, "supercategory": group, "isthing": i in things}
        for i, (name, group, colour) in zip(ids, LABELS.values(), strict=True)
    ]
    return Catalogue.of(records, Reporter([]))


def open_source(path: Path, references: References, request: Request) -> Source:
    # Searched as a whole, the dataset's root would give all splits in one output.
    kinds = [name for name in ("gtFine", "gtCoarse") if (path / name).is_dir()]
    if len(kinds) > 1:
        raise PanopticEvalError(f"{path} holds gtFine and gtCoarse. Name one of them as SRC.")
    folder = folders.split_folder(path.joinpath(*kinds), request.split)
    pictures = []
    for name in (name for name in folders.files_in(folder) if name.endswith(_SUFFIX)):
        city, stem = posixpath.split(name.removesuffix(_SUFFIX))
        image_id = stem.removesuffix("_gtFine").removesuffix("_gtCoarse")
        # cityscapesscripts' name is not the photograph's, so it could not be found in a folder.
        photograph = stem if request.image_dir is None else posixpath.join(city, image_id)
        image = {"file_name": f"{photograph}_leftImg8bit.png"}
        pictures.append(Picture(image_id, image, f"{folder}/{name}", f"{stem}_panoptic.png"))
    firsts: dict[Any, str] = {}
    for picture in pictures:
        if (first := firsts.setdefault(picture.image_id, picture.content)) != picture.content:
            raise PanopticEvalError(f"{first} and {picture.content} are two masks of one image.")
    if not pictures:
        raise PanopticEvalError(f"{folder} holds no *{_SUFFIX} files.")
    labels = catalogue(LABELS, range(_FIRST_THING, _LAST_LABEL + 1))
    inputs = mask_folders(picture.content for picture in pictures)
    return Source(
        folder,
        pictures,
        _read,
        labels,
        merge_stuff=False,
        inputs=inputs,
        split=folders.split_name(folder),
    )


def _read(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
    runs = folders.read_labels(picture.content, ledger)
    areas = folders.areas_of(runs)
    entries: dict[int, Record] = {}
    for value, area in areas.items():
        label = value if value < 1000 else value // 1000
        if label > _LAST_LABEL:
            message = f"holds {value}, which is not a Cityscapes label id or instance id."
            raise ledger.refusal(rules.WRONG_PIXELS, message, picture.content)
        if label in LABELS:
            is_crowd = _FIRST_THING <= value < 1000
            entries[value] = {"id": value, "category_id": label, "iscrowd": int(is_crowd)}
        elif label:
            ledger.lose("not_evaluated", 1, area)
    return folders.panoptic_of(runs, areas, entries)
