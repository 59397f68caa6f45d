"""What the numbers in a bare list of results mean.

COCO's tools write the truth's image ids and category ids. Older releases of Ultralytics write the
same keys, but with a photograph's stem and a place in the model's list of names.
"""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import Images, normal_name
from panopticeval.formats.reading import PredIds, Reading
from panopticeval.schema.categories import Categories

if TYPE_CHECKING:
    from panopticeval.data.references import References

Meanings = dict[int, str]  # the name of each class number
_Positions = list[int | None]  # of the results' images among the listed ones


def results_for_truth(pred: Dataset, truth: Dataset, reading: Reading, report: Reporter) -> Dataset:
    """The predictions, as Ultralytics' if their image ids show that."""
    images = truth.all_images or truth.images
    if not _ids_are_stems(pred, images, reading.pred_from is not None, report):
        return pred
    from panopticeval.formats.instance_files import as_validation_run

    return as_validation_run(pred)


def results_for_list(
    results: Dataset, given: References, reading: Reading, report: Reporter
) -> Dataset:
    """As `results_for_truth`, for results that are read with the option `images`."""
    if not given.images:
        return results
    records = list(given.images.values())
    images = Images([record["id"] for record in records], [None] * len(records), records)
    if not _ids_are_stems(results, images, reading.from_format is not None, report):
        return results
    if given.categories and reading.from_ids is None and reading.from_format is None:
        readings = class_readings(results.classes.used or (), given.categories)
        if any(meanings != readings.get("raw") for meanings in readings.values()):
            raise PanopticEvalError(
                f"{results.path} has names of photographs as image ids, so its classes may not be "
                "category ids either.",
                Phrase("If Ultralytics wrote it, pass ", Option("from_format", "ultralytics"), "."),
                Phrase("If they are category ids, pass ", Option("from_ids", "raw"), "."),
                Phrase("If they count from 0, pass ", Option("from_ids", "contiguous"), "."),
            )
    from panopticeval.formats.instance_files import as_validation_run

    return as_validation_run(results)


def _ids_are_stems(
    results: Dataset, images: Images, is_format_named: bool, report: Reporter
) -> bool:
    """Whether its image ids mean these images by their stems, and not by their ids.

    Where both fit, only a named format tells.
    """
    if not _is_bare(results) or images.videos:
        return False
    by_id, by_stem = _by_id(results, images), _by_stem(results, images)
    if by_id == by_stem:
        return False
    ids_fit, stems_fit = None not in by_id, None not in by_stem
    if not (ids_fit or stems_fit):  # the images may be only some of those that were predicted
        ids_fit, stems_fit = _reaches_all(by_id, images), _reaches_all(by_stem, images)
    if ids_fit and stems_fit:
        stems_fit = _sizes_agree(results, images, by_stem)
        ids_fit = _sizes_agree(results, images, by_id)
    if not (ids_fit and stems_fit):
        return stems_fit
    if is_format_named:
        return False
    raise _ask_about_images(results, images, by_id, by_stem, report)


def _is_bare(results: Dataset) -> bool:
    """It lists neither images nor categories, and names no photograph."""
    images, classes = results.images, results.classes
    says_more = images.has_records or any(images.mask_names) or bool(classes.categories)
    return classes.numbering == "results" and not says_more


def _by_id(results: Dataset, images: Images) -> _Positions:
    positions = {str(image_id): at for at, image_id in enumerate(images.ids)}
    return [positions.get(str(image_id)) for image_id in results.images.ids]


def _by_stem(results: Dataset, images: Images) -> _Positions:
    # A photograph's name comes after its mask's.
    stems = [images.stems(at) or [""] for at in range(len(images))]
    keys = [_stem_key(posixpath.basename(own[-1])) for own in stems]
    counts = Counter(keys)
    positions = {key: at for at, key in enumerate(keys) if counts[key] == 1}
    return [positions.get(_stem_key(str(image_id))) for image_id in results.images.ids]


def _stem_key(stem: str) -> str:
    """007.jpg is written as the number 7."""
    if stem.isdecimal():
        return stem.lstrip("0") or "0"
    return normal_name(stem)


def _reaches_all(positions: _Positions, images: Images) -> bool:
    return len(set(positions) - {None}) == len(images)


def _sizes_agree(results: Dataset, images: Images, positions: _Positions) -> bool:
    """An RLE holds the size of its image."""
    for placed, at in zip(results.masks.contents, positions, strict=True):
        if at is None:
            continue
        _, first = placed[0]
        mask: Any = first.get("segmentation")
        size = [images.records[at].get("height"), images.records[at].get("width")]
        if isinstance(mask, dict) and None not in size and mask.get("size") != size:
            return False
    return True


def _ask_about_images(
    results: Dataset, images: Images, by_id: _Positions, by_stem: _Positions, report: Reporter
) -> PanopticEvalError:
    example = "its image ids may be the ids of the images, or the names of their photographs."
    for image_id, with_id, with_stem in zip(results.images.ids, by_id, by_stem, strict=True):
        if with_id is not None and with_stem is not None and with_id != with_stem:
            first, second = images.file_name(with_id), images.file_name(with_stem)
            example = f"image_id {image_id} is {first} as an id, but {second} as a name."
            break
    as_ids = report.own(Option("from_format", "instances"))
    as_stems = report.own(Option("from_format", "ultralytics"))
    return PanopticEvalError(
        f"{results.path}: {example}",
        Phrase("If they are ids, as in COCO's results, pass ", as_ids, "."),
        Phrase("If they are names, as Ultralytics writes them, pass ", as_stems, "."),
    )


def class_readings(used: Collection[int], categories: Categories) -> dict[PredIds, Meanings]:
    """The ways to count in which every number is a class."""
    by_id, by_index = dict(categories.name_by_id), categories.name_by_index
    for i in last_background(categories):
        del by_id[i], by_index[categories.index_by_id[i]]
    from_one = {index + 1: name for index, name in by_index.items()}
    ways: Mapping[PredIds, Meanings] = {"raw": by_id, "from-one": from_one, "names": by_index}
    if by_id.get(90) == "toothbrush" and set(used) <= by_id.keys():
        ways = {"raw": by_id}  # on COCO, Ultralytics writes COCO's ids
    fitting: dict[PredIds, Meanings] = {}
    for way, names in ways.items():
        if set(used) <= names.keys():
            fitting[way] = {number: names[number] for number in used}
    return fitting


def last_background(categories: Categories) -> set[int]:
    """A conversion adds its background after all other categories."""
    return {i for i in categories.backgrounds if i == max(categories.ids)}
