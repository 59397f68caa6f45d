"""PhenoBench: same-named PNGs of classes, plants and leaves, and of how visible each object is.

The benchmark scores plants, leaves and classes apart, so for it an image is read as three planes
of one volume. Otherwise it is the plants alone, and a partly visible one is a crowd.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, mask_folders
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import (
    ids_in,
    label_runs,
    numbered,
    overlaid,
    reader,
    require_maps,
    segment_rows,
    wrong,
)
from panopticeval.formats.map_folders import files_by_image
from panopticeval.formats.reading import Reading
from panopticeval.formats.stacks import CLASS_SHIFT, one_plane
from panopticeval.io.files import first_folder, is_folder
from panopticeval.schema.categories import BACKGROUND_KEY, Categories
from panopticeval.typedefs import Array

# An id is `plane << PLANE_SHIFT | class << CLASS_SHIFT | instance`.
PLANTS, LEAVES, SEMANTICS, PLANE_SHIFT = 1, 2, 3, 40
NOT_GIVEN = LEAVES << PLANE_SHIFT  # fills the plane of leaves where there is no map of them
AXES = 2
MAPS = ("semantics", "plant_instances", "plant_visibility", "leaf_instances", "leaf_visibility")
_PLANTS = numbered(["crop", "weed", "partial crop", "partial weed"])
CATEGORIES = Categories.from_records(
    [{"id": 0, "name": "soil", "isthing": False, BACKGROUND_KEY: 1}, *_PLANTS.records]
)
_FOLDED = np.array([0, 1, 2, 1, 2])  # for IoU, a partial crop is a crop
_MOST_OF_PARTIAL = 127  # visibility, out of 255


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    usual = "val" if reading.for_benchmark and is_folder(path / "val") else None
    folder = mask_folders.split_folder(path, reading.split or usual)
    if reading.for_benchmark:
        names = _needed(is_folder(folder / "leaf_instances"), report.side == "gt")
    else:
        names = _needed(False, is_folder(folder / "plant_visibility"))
    files = files_by_image(folder, dict.fromkeys(names, ""), (".png",))
    read = reader(_load, _layers if reading.for_benchmark else _plants_alone)
    masks = Masks(each_image(read), [*files.values()], file_of=itemgetter("semantics"))
    categories = CATEGORIES if reading.for_benchmark else _PLANTS
    classes = Classes(categories, has_background=not reading.for_benchmark, joins_stuff=False)
    return Dataset(
        folder,
        Images.of_stems(files),
        masks,
        classes,
        first_folder(folder, "images"),
        mask_folders.split_name(folder),
        inputs=[folder / name for name in names],
    )


def _needed(has_leaves: bool, has_visibility: bool) -> list[str]:
    names = MAPS if has_leaves else MAPS[:3]
    return [name for name in names if has_visibility or not name.endswith("visibility")]


def _load(files: Mapping[str, str], log: ImageLog) -> dict[str, Runs]:
    return {name: label_images.read_labels(file, log) for name, file in files.items()}


def label(maps: Mapping[str, Array], log: ImageLog) -> Segmentation:
    names = _needed("leaf_instances" in maps, log.report.side == "gt")
    require_maps(maps, names, log)
    runs = {}
    for name in names:
        values = maps[name]
        if values.ndim != AXES:
            raise wrong(log, f"has {name} of shape {values.shape}, and not H×W.")
        # PhenoBench's own evaluator holds visibility as a fraction.
        if name.endswith("visibility") and values.dtype.kind == "f" and values.max(initial=0) <= 1:
            values = np.rint(255 * values)
        runs[name] = label_runs(values, log)
    return _layers(runs, log)


def _objects(
    maps: Mapping[str, Runs], kind: str, log: ImageLog
) -> tuple[Runs, Array, Array, Array]:
    """Runs of the plants or the leaves, with each one's class, instance, and whether that is
    only partly visible."""
    semantics = maps["semantics"]
    if semantics.ids.max() > len(_PLANTS):
        message = f"holds class {semantics.ids.max()}, but the classes run to {len(_PLANTS)}."
        remedy = "In semantics, 0 is soil, 1 crop and 2 weed."
        raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=remedy)
    visibility = maps.get(f"{kind}_visibility") or Runs.filled(semantics.shape, 255)
    runs, (classes, numbers, visible) = overlaid(
        [semantics, maps[f"{kind}_instances"], visibility], log
    )
    is_partial = (numbers > 0) & (visible <= _MOST_OF_PARTIAL)
    both = np.intersect1d(numbers[is_partial], numbers[~is_partial])
    if len(both):
        raise wrong(log, f"gives {kind} {both[0]} a visibility both above and below one half.")
    return runs, classes if kind == "plant" else np.minimum(numbers, 1), numbers, is_partial


def _plants_alone(maps: Mapping[str, Runs], log: ImageLog) -> Segmentation:
    runs, classes, numbers, is_partial = _objects(maps, "plant", log)
    ids = (classes << CLASS_SHIFT | numbers) * ((classes > 0) & (numbers > 0))
    mask = one_plane(runs, ids)
    mask.segments["crowd"] = np.isin(np.unique(ids[ids > 0]), ids[is_partial])
    return mask


def _layers(maps: Mapping[str, Runs], log: ImageLog) -> Segmentation:
    """Soil is no segment. Whatever else has no class or no instance is of the category soil, and
    so is a partly visible object, which is a crowd."""
    planes, crowds = [], []
    for plane, kind in ((PLANTS, "plant"), (LEAVES, "leaf")):
        if f"{kind}_instances" not in maps:
            planes.append(Runs.filled(maps["semantics"].shape, NOT_GIVEN))
            continue
        runs, classes, numbers, is_partial = _objects(maps, kind, log)
        ids = (classes * ~is_partial) << CLASS_SHIFT | numbers
        ids = (ids | plane << PLANE_SHIFT) * (ids > 0)
        planes.append(runs.relabel(ids))
        crowds.append(ids[is_partial])
    folded = _FOLDED[maps["semantics"].ids]
    planes.append(maps["semantics"].relabel(SEMANTICS << PLANE_SHIFT | folded << CLASS_SHIFT))
    size = planes[0].ends[-1]
    volume = Runs(
        (len(planes), *planes[0].shape),
        np.concatenate([plane.ends + at * size for at, plane in enumerate(planes)], dtype=np.int32),
        np.concatenate([plane.ids for plane in planes]),
    )
    found = ids_in(volume)
    classes, numbers = np.divmod(found & ((1 << PLANE_SHIFT) - 1), 1 << CLASS_SHIFT)
    rows = segment_rows(found, classes * (numbers > 0))
    rows["crowd"] = np.isin(found, np.concatenate(crowds))
    return Segmentation(volume, rows)
