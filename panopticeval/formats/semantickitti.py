"""SemanticKITTI's sequences/NN/labels/*.label: for each point, 65536 × instance + raw class."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import label_points, numbered, reader, wrong
from panopticeval.formats.reading import Reading
from panopticeval.io.files import files_in, read_limited
from panopticeval.text import some
from panopticeval.typedefs import Array

_THINGS = {
    "car": (10, 252),
    "bicycle": (11,),
    "motorcycle": (15,),
    "truck": (18, 258),
    "other-vehicle": (13, 16, 20, 256, 257, 259),
    "person": (30, 254),
    "bicyclist": (31, 253),
    "motorcyclist": (32, 255),
}
_STUFF = {
    "road": (40, 60),
    "parking": (44,),
    "sidewalk": (48,),
    "other-ground": (49,),
    "building": (50,),
    "fence": (51,),
    "vegetation": (70,),
    "trunk": (71,),
    "terrain": (72,),
    "pole": (80,),
    "traffic-sign": (81,),
}
_VOID = (0, 1, 52, 99)
_LARGEST_CLASS = 358  # that the official table has room for
AXES = 1
CATEGORIES = numbered([*_THINGS], [*_STUFF])
_CATEGORY_OF = {
    raw: i for i, raws in enumerate([_VOID, *_THINGS.values(), *_STUFF.values()]) for raw in raws
}
_SPLITS = {"train": [f"{n:02}" for n in range(11) if n != 8], "val": ["08"], "valid": ["08"]}
_RAW_CLASSES = (
    "The low 16 bits hold raw classes, such as 10 for car and 40 for road. Map classes numbered "
    "1 to 19 back with the benchmark's learning_map_inv."
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    names = _scans(path, "labels" if report.side == "gt" else "predictions")
    wanted = _wanted_sequences(path, sorted({sequence for sequence, _ in names}), reading, report)
    chosen = {posixpath.join(*key): name for key, name in names.items() if key[0] in wanted}
    records = [{"sequence": posixpath.dirname(scan)} for scan in chosen]
    images = Images([*chosen], [f"{scan}.png" for scan in chosen], records)
    read = reader(_load, label if reading.for_benchmark else _label_classed)
    masks = Masks(each_image(read), [*chosen.values()], path)
    return Dataset(path, images, masks, Classes(CATEGORIES, joins_stuff=False))


def _wanted_sequences(
    path: Path, present: list[str], reading: Reading, report: Reporter
) -> list[str]:
    if reading.split is not None and present != [""]:
        wanted = _SPLITS.get(reading.split) or [n.zfill(2) for n in reading.split.split(",")]
        absent = sorted(set(wanted) - set(present))
        if absent and report.side == "gt":
            raise PanopticEvalError(
                f"{path} has no labels of sequence {some(absent)}.",
                Phrase(
                    Option("split"), f" takes train, val, or numbers from {', '.join(present)}."
                ),
            )
        return wanted
    if len(present) == 1:
        return present
    if "08" not in present:
        remedy = Phrase("Choose others with ", Option("split", ",".join(present)), ".")
        raise PanopticEvalError(f"{path} lacks sequence 08, the validation set.", remedy)
    return _SPLITS["val"]


def _scans(folder: Path, own: str) -> dict[tuple[str, str], str]:
    """Each file's name, by its sequence (empty where no folder names one) and its stem."""
    above = Path(os.path.abspath(folder)).parts[-2:]
    names = [name for name in files_in(folder) if name.lower().endswith(".label")]
    parts = {name: (*above, *name.split("/")) for name in names}
    if not parts:
        raise PanopticEvalError(f"{folder} holds no .label files, as in sequences/08/{own}.")
    # Predictions are often written into the dataset, beside its labels.
    parts = {name: path for name, path in parts.items() if path[-2] == own} or parts
    if own == "predictions" and all("/labels/" in f"/{name}" for name in parts):
        raise PanopticEvalError(
            f"{folder} holds labels, but no predictions, as in sequences/08/predictions."
        )
    found: dict[tuple[str, str], str] = {}
    for name, path in parts.items():
        sequence = next((p for p in path[-2:-4:-1] if len(p) == 2 and p.isdecimal()), "")
        first = found.setdefault((sequence, posixpath.splitext(path[-1])[0]), name)
        if first != name:
            raise PanopticEvalError(f"{folder / first} and {name} are two files of one scan.")
    return found


def _load(file: str, log: ImageLog) -> Array:
    data = read_limited(file, 4 * MAX_PIXELS, log.report)
    if len(data) % 4:
        raise wrong(log, f"has {len(data):,} bytes, but each point takes 4.")
    return np.frombuffer(data, "<u4")


def label(values: Array, log: ImageLog) -> Segmentation:
    if values.dtype == np.int32:  # torch has no uint32 to speak of
        values = values.view(np.uint32)
    if log.report.side == "gt":
        return _label_classed(values, log)
    return label_points(values, _categorise, log, lambda ids: ids > 0xFFFF)


def _label_classed(values: Array, log: ImageLog) -> Segmentation:
    return label_points(values, _categorise, log)


def _categorise(values: list[int], log: ImageLog) -> list[int]:
    """To the benchmark a stray class is void. That would also hide classes numbered 1 to 19."""
    classes = [value & 0xFFFF for value in values]
    if unlisted := sorted(set(classes) - _CATEGORY_OF.keys()):
        message = f"holds class {some(unlisted)}, which the benchmark does not list"
        low = sum(raw <= len(CATEGORIES) for raw in unlisted)
        if low > 1 or max(classes) <= len(CATEGORIES) or max(classes) > _LARGEST_CLASS:
            raise log.refusal(rules.UNKNOWN_LABEL, f"{message}.", remedy=_RAW_CLASSES)
        log.note(rules.LABELS_INTERPRETED, f"{message}, and takes for void.", remedy=_RAW_CLASSES)
    return [_CATEGORY_OF.get(raw, 0) for raw in classes]
