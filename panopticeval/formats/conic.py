"""CoNIC's labels.npy: an instance map and a class map for each image."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import stacks
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_arrays import numbered
from panopticeval.formats.reading import Reading
from panopticeval.text import counted
from panopticeval.typedefs import Array

AXES = 3
CATEGORIES = numbered(
    ["neutrophil", "epithelial", "lymphocyte", "plasma", "eosinophil", "connective"]
)
_CHANNELS = (2,)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    classes = Classes(CATEGORIES, has_background=not reading.for_benchmark, joins_stuff=False)
    chosen = label if reading.for_benchmark else _label_flat
    return stacks.open_stack(path, "labels.npy", _CHANNELS, chosen, classes, report)


def _read(image: Array, log: ImageLog) -> tuple[Runs, Array]:
    runs, (_, classes) = stacks.channel_runs(image, _CHANNELS, log)
    if classes.max() > len(CATEGORIES):
        message = f"holds class {classes.max()}, but the classes run to {len(CATEGORIES)}."
        remedy = "The first channel holds the instances, and the second the classes."
        raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=remedy)
    return runs, classes


def _segments(instances: Array, classes: Array) -> Array:
    """An instance that is painted with two classes is a segment of each."""
    return (instances | classes << stacks.CLASS_SHIFT) * ((instances > 0) & (classes > 0))


def label(image: Array, log: ImageLog) -> Segmentation:
    return label_classified(*_read(image, log))


def label_classified(runs: Runs, classes: Array) -> Segmentation:
    """As `label`, from one instance map and the class of each of its runs."""
    return stacks.layers(runs, _segments(runs.ids, classes)[None], runs.ids)


def _label_flat(image: Array, log: ImageLog) -> Segmentation:
    runs, classes = _read(image, log)
    if unclassed := int(runs.lengths[(runs.ids > 0) & (classes == 0)].sum()):
        message = f"instances have {counted(unclassed, 'pixel')} of class 0, read as background."
        log.note(rules.LABELS_INTERPRETED, message)
    return stacks.one_plane(runs, _segments(runs.ids, classes))
