"""PASTIS: for each patch, classes in ANNOTATIONS/ and parcels in INSTANCE_ANNOTATIONS/."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import (
    ids_in,
    label_runs,
    numbered,
    overlaid,
    require_maps,
    segment_rows,
    wrong,
)
from panopticeval.formats.map_folders import files_by_image
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.io.files import is_file, read_bytes
from panopticeval.io.numpy_files import read_array
from panopticeval.schema.categories import BACKGROUND_KEY, Categories
from panopticeval.text import reason
from panopticeval.typedefs import Array, Record

_NAMES = (
    "meadow,soft winter wheat,corn,winter barley,winter rapeseed,spring barley,sunflower,grapevine,"
    "beet,winter triticale,winter durum wheat,fruits and vegetables and flowers,potatoes,"
    "leguminous fodder,soybeans,orchard,mixed cereal,sorghum"
)
_CROPS = numbered(_NAMES.split(","))
_VOID, _CLASS_BITS = 19, 5
_BACKGROUND_ID = 1  # of no parcel, since those have an instance in their higher bits
_FOLDERS = {"ANNOTATIONS": "TARGET_", "INSTANCE_ANNOTATIONS": "INSTANCES_"}
AXES = 2
MAPS = ("target", "instances")
# For the benchmark, a parcel of the void class is a crowd of the background.
CATEGORIES = Categories.from_records(
    [{"id": 0, "name": "background", "isthing": False, BACKGROUND_KEY: 1}, *_CROPS.records]
)


class _Properties(msgspec.Struct):
    patch: int | str = msgspec.field(name="ID_PATCH")
    fold: int | str = msgspec.field(name="Fold")


class _Feature(msgspec.Struct):
    properties: _Properties


class _Metadata(msgspec.Struct):
    features: list[_Feature]


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    files, metadata = files_by_image(path, _FOLDERS, (".npy",)), path / "metadata.geojson"
    images, inputs = Images.of_stems(files), [path / folder for folder in _FOLDERS]
    if report.side == "gt" and is_file(metadata):
        folds = _folds(metadata, report.about(metadata))
        images = replace(images, records=[folds.get(patch, {}) for patch in files])
        inputs.append(metadata)
    read = partial(_read, reading.for_benchmark)
    masks = Masks(each_image(read), [*files.values()], file_of=itemgetter("ANNOTATIONS"))
    categories = CATEGORIES if reading.for_benchmark else _CROPS
    classes = Classes(categories, has_background=not reading.for_benchmark, joins_stuff=False)
    return Dataset(path, images, masks, classes, inputs=inputs)


def _folds(metadata: Path, report: Reporter) -> dict[str, Record]:
    try:
        features = msgspec.json.decode(read_bytes(metadata), type=_Metadata).features
    except (OSError, RecursionError, ValueError, msgspec.DecodeError) as error:
        message = f"does not give each ID_PATCH its Fold: {reason(error)}."
        raise fatal(report, rules.UNREADABLE_FILE, message) from None
    return {str(own.properties.patch): {"fold": own.properties.fold} for own in features}


def _read(
    for_benchmark: bool, files: Mapping[str, str], image: Record, remap: Remap, log: ImageLog
) -> Segmentation:
    target, instances = (read_array(files[own], log.report.about(files[own])) for own in _FOLDERS)
    log = log.about(files["ANNOTATIONS"])
    if for_benchmark:
        return _parcels(target, instances, 0, log.report.side == "gt", log)
    background = BACKGROUND if BACKGROUND in remap.targets else None
    return _parcels(target, instances, background, False, log)


def label(maps: Mapping[str, Array], log: ImageLog) -> Segmentation:
    require_maps(maps, MAPS, log)
    return _parcels(maps["target"], maps["instances"], 0, log.report.side == "gt", log)


def _parcels(
    target: Array, instances: Array, background: int | None, keeps_void_parcels: bool, log: ImageLog
) -> Segmentation:
    """`background` is the category of pixels outside all parcels; None makes them void."""
    if target.ndim == 3 and len(target) == 3:
        target = target[0]
    if target.ndim != AXES:
        raise wrong(log, f"has classes of shape {target.shape}, and not H×W or 3×H×W.")
    runs, (classes, numbers) = overlaid([label_runs(target, log), label_runs(instances, log)], log)
    if classes.max() > _VOID:
        message = f"holds class {classes.max()}, but the classes run to {_VOID}, which is void."
        raise log.refusal(rules.UNKNOWN_LABEL, message, remedy="Number the classes as PASTIS does.")
    ids = numbers << _CLASS_BITS | classes
    painted = np.unique(ids[numbers > 0]) >> _CLASS_BITS
    mixed = painted[1:][painted[1:] == painted[:-1]]
    if len(mixed):
        message = f"instance {mixed[0]} has several classes, and was read as a parcel of each."
        remedy = "Give each instance one class. The official code miscounts any other."
        log.note(rules.LABELS_INTERPRETED, message, remedy=remedy)
    ids[(numbers == 0) | (classes == 0)] = 0 if background is None else _BACKGROUND_ID
    ids[(classes == _VOID) & ((numbers == 0) | (not keeps_void_parcels))] = 0
    runs = runs.relabel(ids)
    found = ids_in(runs)
    rows = segment_rows(found, found & ((1 << _CLASS_BITS) - 1))
    rows["crowd"] = rows["category"] == _VOID
    rows["category"][rows["crowd"] | (found == _BACKGROUND_ID)] = background or 0
    return Segmentation(runs, rows)
