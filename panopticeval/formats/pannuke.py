"""PanNuke's masks.npy, with an instance map for each class, and the tissues in types.npy."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import stacks
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_arrays import numbered
from panopticeval.formats.reading import Reading
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.numpy_files import read_texts
from panopticeval.text import counted
from panopticeval.typedefs import Array

AXES = 3
CATEGORIES = numbered(["neoplastic", "inflammatory", "connective", "dead", "epithelial"])
_CHANNELS = (5, 6)  # a sixth is the background, and is not read
_LARGEST_NUCLEUS = 500  # pixels, of one that fills most of a crop
_CLASSES = np.array(CATEGORIES.ids)[:, None]
_OWN_RULES = "panopticeval score --protocol pannuke scores them all."


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    classes = Classes(CATEGORIES, has_background=not reading.for_benchmark, joins_stuff=False)
    chosen = label if reading.for_benchmark else _label_flat
    dataset = stacks.open_stack(path, "masks.npy", _CHANNELS, chosen, classes, report)
    types = _find_types(path, dataset.path) if report.side == "gt" else None
    if types is None:
        return dataset
    tissues = _read_tissues(types, len(dataset), report.about(types))
    images = replace(dataset.images, records=[{"tissue": tissue} for tissue in tissues])
    return replace(dataset, images=images, inputs=[types])


def _find_types(given: Path, masks: Path) -> Path | None:
    """Beside the masks; or, as downloaded, in images/foldN for masks/foldN."""
    for folder in (masks.parent, masks.parent.parent.parent / "images" / masks.parent.name):
        if is_file(folder / "types.npy"):
            return folder / "types.npy"
    return stacks.find_stack(given, "types.npy") if is_folder(given) else None


def _read_tissues(path: Path, count: int, report: Reporter) -> list[str]:
    try:
        tissues = read_texts(path)
    except (OSError, ValueError) as error:
        raise fatal(report, rules.UNKNOWN_TISSUE, f"cannot be read: {error}.") from None
    if len(tissues) != count:
        message = f"names {counted(len(tissues), 'tissue')}, for {counted(count, 'image')}."
        raise fatal(report, rules.UNKNOWN_TISSUE, message)
    return tissues


def _planes(instances: Array) -> Array:
    """The class is in an id's high bits, so the largest id is of the highest channel."""
    return (instances | _CLASSES << stacks.CLASS_SHIFT) * (instances > 0)


def _channels(image: Array, log: ImageLog) -> tuple[Runs, Array]:
    """Networks often give the background first, where PanNuke has it last."""
    runs, instances = stacks.channel_runs(image, _CHANNELS, log)
    is_first = instances[0] == 1
    area = runs.lengths[is_first].sum()
    if instances[0].max() == 1 and area > max(_LARGEST_NUCLEUS, runs.ends[-1] // 2):
        has_other = image.reshape(-1, image.shape[2])[runs.ends - 1, 1:].any(axis=1)
        if (is_first != has_other).all():
            message = "has its background in channel 0, but PanNuke's is the last channel."
            remedy = "Move it there, with numpy.roll(masks, -1, axis=-1)."
            raise log.refusal(rules.WRONG_PIXELS, message, remedy=remedy)
    return runs, instances


def label(image: Array, log: ImageLog) -> Segmentation:
    runs, instances = _channels(image, log)
    planes = _planes(instances)
    return stacks.layers(runs, planes, planes.max(axis=0))


def label_classified(runs: Runs, classes: Array) -> Segmentation:
    """As `label`, from one instance map and the class of each of its runs."""
    planes = _planes(runs.ids * (classes == _CLASSES))
    return stacks.layers(runs, planes, planes.max(axis=0))


def _label_flat(image: Array, log: ImageLog) -> Segmentation:
    runs, instances = _channels(image, log)
    if shared := int(runs.lengths[np.count_nonzero(instances, axis=0) > 1].sum()):
        message = f"channels overlap on {counted(shared, 'pixel')}, which the highest one got."
        log.note(rules.OVERLAP_RESOLVED, message, remedy=_OWN_RULES)
    return stacks.one_plane(runs, _planes(instances).max(axis=0))
