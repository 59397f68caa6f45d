"""PanNuke's masks.npy, with an instance map for each class, and the tissues in types.npy."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.runs import Runs
from panopticeval.formats import stacks
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, numbered
from panopticeval.formats.source import Source
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.numpy_files import read_texts
from panopticeval.schema.reading import Reading
from panopticeval.text import counted
from panopticeval.typedefs import Array

AXES = 3
CATEGORIES = numbered(["neoplastic", "inflammatory", "connective", "dead", "epithelial"])
_CHANNELS = (5, 6)  # a sixth is the background, and is not read
_LARGEST_NUCLEUS = 500  # pixels, of one that fills most of a crop
_CLASSES = np.array(CATEGORIES.ids)[:, None]


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    chosen = label if reading.for_benchmark else _label_flat
    source = stacks.open_stack(path, "masks.npy", _CHANNELS, chosen, CATEGORIES, report)
    source.has_background = not reading.for_benchmark
    if report.side == "gt" and (types := _find_types(path, source.path)) is not None:
        tissues = _read_tissues(types, len(source), report.about(types))
        source.images = {str(at): {"tissue": tissue} for at, tissue in enumerate(tissues)}
        source.inputs.append(types)
    return source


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


def _channels(image: Array, journal: Journal) -> tuple[Runs, Array]:
    """Networks often give the background first, where PanNuke has it last."""
    runs, instances = stacks.channel_runs(image, _CHANNELS, journal)
    is_first = instances[0] == 1
    area = runs.lengths[is_first].sum()
    if instances[0].max() == 1 and area > max(_LARGEST_NUCLEUS, runs.ends[-1] // 2):
        has_other = image.reshape(-1, image.shape[2])[runs.ends - 1, 1:].any(axis=1)
        if (is_first != has_other).all():
            message = "has its background in channel 0, but PanNuke's is the last channel."
            remedy = "Move it there, with numpy.roll(masks, -1, axis=-1)."
            raise journal.refusal(rules.WRONG_PIXELS, message, remedy=remedy)
    return runs, instances


def label(image: Array, journal: Journal) -> Labelled:
    runs, instances = _channels(image, journal)
    planes = _planes(instances)
    return stacks.layers(runs, planes, planes.max(axis=0))


def label_classified(runs: Runs, classes: Array) -> Labelled:
    """As `label`, from one instance map and the class of each of its runs."""
    planes = _planes(runs.ids * (classes == _CLASSES))
    return stacks.layers(runs, planes, planes.max(axis=0))


def _label_flat(image: Array, journal: Journal) -> Labelled:
    runs, instances = _channels(image, journal)
    if shared := int(runs.lengths[np.count_nonzero(instances, axis=0) > 1].sum()):
        message = f"channels overlap on {counted(shared, 'pixel')}, which the highest one got."
        journal.note(rules.OVERLAP_RESOLVED, message, remedy="--protocol pannuke scores them all.")
    return stacks.one_plane(runs, _planes(instances).max(axis=0))
