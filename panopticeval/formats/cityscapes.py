"""Cityscapes' *_instanceIds.png: a label id, or for one object, label id × 1000 + its number."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, mask_folders
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import Remap
from panopticeval.io.files import files_in, first_folder, is_file, is_folder, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.text import fold
from panopticeval.typedefs import ImageId, Record

_SUFFIX = "_instanceIds.png"
_FIRST_THING, _LAST_LABEL = 24, 33
_OTHER_CLASSES = (
    "Maps of other classes in this layout are label maps.",
    Phrase(
        *("Pass ", Option("from_format", "label-maps"), " "),
        *(Option("suffix", "_gtFine_instanceIds"), " ", Option("divisor", 1000), " "),
        *(Option("bare_stuff", True), "."),
    ),
    Phrase("List the classes in ", Option("categories", FILE), "."),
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


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    # Searched as a whole, the dataset's root would give all splits in one output.
    kinds = [name for name in ("gtFine", "gtCoarse") if is_folder(path / name)]
    if len(kinds) > 1:
        raise PanopticEvalError(f"{path} holds gtFine and gtCoarse. Name one of them as SRC.")
    folder = mask_folders.split_folder(path.joinpath(*kinds), reading.split)
    folder, present = (path.parent, [path.name]) if is_file(path) else (folder, files_in(folder))
    _check_export_labels(folder)
    names = [name for name in present if name.lower().endswith(_SUFFIX.lower())]
    if not names:
        raise PanopticEvalError(f"{folder} holds no *{_SUFFIX} files.")
    stems = [posixpath.basename(name[: -len(_SUFFIX)]) for name in names]
    files: dict[ImageId, str] = {}
    for name, stem in zip(names, stems, strict=True):
        image_id = stem.removesuffix("_gtFine").removesuffix("_gtCoarse")
        if files.setdefault(image_id, name) != name:
            raise PanopticEvalError(f"{files[image_id]} and {name} are two masks of one image.")
    records = [{"file_name": f"{stem}_leftImg8bit.png"} for stem in stems]  # as its scripts do
    images = Images([*files], [f"{stem}_panoptic.png" for stem in stems], records)
    classes = Classes(categories(LABELS, range(_FIRST_THING, _LAST_LABEL + 1)), joins_stuff=False)
    split = mask_folders.split_name(folder)
    image_folders = first_folder(folder, f"../../leftImg8bit/{split}")
    masks = Masks(each_image(_read), names, folder)
    return Dataset(folder, images, masks, classes, image_folders, split)


def _check_export_labels(folder: Path) -> None:
    """CVAT and Datumaro number a project's own labels by their lines in label_colors.txt."""
    for above in (".", "..", "../.."):
        listing = Path(os.path.normpath(folder / above / "label_colors.txt"))
        if not is_file(listing):
            continue
        names = [fold(line).replace(" ", "").lstrip("0123456789\t") for line in read_lines(listing)]
        for label, (name, _, _) in LABELS.items():
            if names[label : label + 1] != [name.replace(" ", "")]:
                message = f"{listing} lists other classes than Cityscapes'."
                raise PanopticEvalError(message, *_OTHER_CLASSES)


def _read(file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
    runs = label_images.read_labels(file, log)
    areas = label_images.areas_of(runs)
    entries: dict[int, Record] = {}
    for value, area in areas.items():
        label = value if value < 1000 else value // 1000
        if label > _LAST_LABEL or (label < _FIRST_THING and value >= 1000):
            message = f"holds {value}, which is not a Cityscapes label id or instance id."
            raise log.refusal(rules.WRONG_PIXELS, message, file, _OTHER_CLASSES)
        if label in LABELS:
            is_crowd = _FIRST_THING <= value < 1000
            entries[value] = {"id": value, "category_id": label, "iscrowd": int(is_crowd)}
        elif label:
            log.lose("not_evaluated", 1, area)
    return label_images.segments_of(runs, entries)
