"""STEP's <sequence>/<frame>.png: red is the class, and 256 G + B the track."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, LIST, Option, Phrase
from panopticeval.core.tables import Segmentation
from panopticeval.formats import cityscapes, label_images, mask_folders
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import Remap
from panopticeval.io.files import first_folder, is_folder
from panopticeval.text import natural_order
from panopticeval.typedefs import Record

_CLASSES, _VOID = range(len(cityscapes.LABELS)), 255
_THINGS = (11, 13)  # person and car
_OTHER_CLASSES = (
    "The classes are KITTI-STEP's by default.",
    Phrase(
        *("For others, such as MOTChallenge-STEP's, list them in ", Option("categories", FILE)),
        *(", and name those with tracks in ", Option("things", LIST), "."),
    ),
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    root = path / "panoptic_maps" if is_folder(path / "panoptic_maps") else path
    folder = mask_folders.split_folder(root, reading.split)
    names = {}
    for stem, name in mask_folders.label_files(folder, report, (".png",)).items():
        sequence, _, frame = stem.rpartition("/")
        if "/" in sequence or not frame.isdecimal():
            raise PanopticEvalError(f"{name} should be <sequence>/<frame number>.png in {folder}.")
        names[f"{sequence or folder.resolve().name}/{frame}"] = name
    frames = sorted(names, key=natural_order)
    images = Images(
        [*frames],
        [f"{frame}.png" for frame in frames],
        [{"file_name": f"{frame.partition('/')[2]}.png"} for frame in frames],
        [frame.partition("/")[0] for frame in frames],
    )
    masks = Masks(each_image(_read), [names[frame] for frame in frames], folder)
    classes = Classes(cityscapes.categories(_CLASSES, _THINGS), "assumed", joins_stuff=False)
    split = mask_folders.split_name(folder)
    image_folders = first_folder(folder, f"../../images/{split}")
    return Dataset(folder, images, masks, classes, image_folders, split)


def _read(file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
    runs = label_images.read_channels(file, log)
    values = label_images.areas_of(runs)
    entries: dict[int, Record] = {}
    for value in (value for value in values if value & 255 != _VOID):
        label, track = value & 255, (value & 0xFF00) | value >> 16
        if label not in remap.targets:
            message = f"has {label} in its red channel, which is not a STEP class."
            raise log.refusal(rules.WRONG_PIXELS, message, file, _OTHER_CLASSES)
        is_thing = remap.is_thing(label)
        if track and not is_thing and remap.targets[label] is not None:
            if label not in _THINGS and log.report.side == "gt":  # deeplab2 ignores predicted ones
                name = remap.categories.names[remap.position_of[label]]
                message = f"has tracks on class {label}, {name!r}, which is stuff."
                raise log.refusal(rules.AMBIGUOUS_LABELS, message, file, _OTHER_CLASSES)
            log.unstored.add("tracks of stuff")
        # Made of class and track alone, so that it is the same in every frame.
        segment_id = (label + 1) << 16 | (track if is_thing else 0)
        is_crowd = is_thing and not track
        entries[value] = {"id": segment_id, "category_id": label, "iscrowd": int(is_crowd)}
    return label_images.segments_of(runs, entries)
