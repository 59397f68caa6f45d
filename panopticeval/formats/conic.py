"""CoNIC's labels.npy: an instance map and a class map for each image."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import stacks
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, numbered
from panopticeval.formats.source import Source
from panopticeval.schema.reading import Reading
from panopticeval.text import counted
from panopticeval.typedefs import Array

AXES = 3
CATEGORIES = numbered(
    ["neutrophil", "epithelial", "lymphocyte", "plasma", "eosinophil", "connective"]
)
_CHANNELS = (2,)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    chosen = label if reading.for_benchmark else _label_flat
    source = stacks.open_stack(path, "labels.npy", _CHANNELS, chosen, CATEGORIES, report)
    source.has_background = not reading.for_benchmark
    return source


def _read(image: Array, journal: Journal) -> tuple[Runs, Array]:
    runs, (_, classes) = stacks.channel_runs(image, _CHANNELS, journal)
    if classes.max() > len(CATEGORIES):
        message = f"holds class {classes.max()}, but the classes run to {len(CATEGORIES)}."
        remedy = "The first channel holds the instances, and the second the classes."
        raise journal.refusal(rules.UNKNOWN_LABEL, message, remedy=remedy)
    return runs, classes


def _segments(instances: Array, classes: Array) -> Array:
    """An instance that is painted with two classes is a segment of each."""
    return (instances | classes << stacks.CLASS_SHIFT) * ((instances > 0) & (classes > 0))


def label(image: Array, journal: Journal) -> Labelled:
    return label_classified(*_read(image, journal))


def label_classified(runs: Runs, classes: Array) -> Labelled:
    """As `label`, from one instance map and the class of each of its runs."""
    return stacks.layers(runs, _segments(runs.ids, classes)[None], runs.ids)


def _label_flat(image: Array, journal: Journal) -> Labelled:
    runs, classes = _read(image, journal)
    if unclassed := int(runs.lengths[(runs.ids > 0) & (classes == 0)].sum()):
        message = f"instances have {counted(unclassed, 'pixel')} of class 0, read as background."
        journal.note(rules.LABELS_INTERPRETED, message)
    return stacks.one_plane(runs, _segments(runs.ids, classes))
