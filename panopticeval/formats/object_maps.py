"""Objects without classes, each with its own number: HoVer-Net's .mat files, and the images and
volumes that StarDist and Cellpose save."""

from __future__ import annotations

import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import MAX_PIXELS, Runs
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import (
    Labelled,
    ids_in,
    label_runs,
    numbered,
    reader,
    segment_rows,
    wrong,
)
from panopticeval.formats.source import Source
from panopticeval.io.files import read_limited
from panopticeval.schema.options import require_scipy
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import Array

AXES = 2
CATEGORIES = numbered(["object"])
_SUFFIXES = {"hovernet": (".mat",), "stardist": folders.LABEL_SUFFIXES}


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    if reading.from_format == "hovernet":
        require_scipy("Reading .mat files")
    source = folders.source_of_files(path, reading, report, None, _SUFFIXES[reading.from_format])
    source.read = reader(_load, label if reading.for_benchmark else _label_plane)
    source.categories = CATEGORIES
    source.merges_stuff, source.has_background = False, not reading.for_benchmark
    return source


def _load(file: str, journal: Journal) -> Array | Runs:
    suffix = file.rpartition(".")[2].lower()
    if suffix == "mat":
        return _from_mat(read_limited(file, 8 * MAX_PIXELS, journal.report), journal)
    return (folders.read_labels if suffix == "png" else folders.read_pixels)(file, journal)


def _from_mat(data: bytes, journal: Journal) -> Array:
    from scipy.io.matlab import MatReadError, loadmat

    remedy = 'Save it with scipy.io.savemat(path, {"inst_map": labels}), or in MATLAB with -v7.'
    damage = (MatReadError, NotImplementedError, OSError, LookupError, TypeError, ValueError)
    try:
        labels = loadmat(io.BytesIO(data), variable_names=["inst_map"]).get("inst_map")
    except (*damage, zlib.error):
        raise wrong(journal, "is damaged, or not a MATLAB file up to version 7.", remedy) from None
    if not isinstance(labels, np.ndarray):
        raise wrong(journal, "has no array named inst_map.", remedy)
    return labels


def _label_plane(labels: Any, journal: Journal) -> Labelled:
    if len(labels.shape) != AXES:
        remedy = "Volumes are read only for scoring, with --protocol stardist."
        raise wrong(journal, f"has shape {labels.shape}, and is not one plane.", remedy)
    return label(labels, journal)


def label(labels: Any, journal: Journal) -> Labelled:
    runs = labels if isinstance(labels, Runs) else label_runs(labels, journal)
    found = ids_in(runs)
    if len(found) == 1 and found[0] in (255, 65535):
        message = f"holds only 0 and {found[0]}, as a binary mask does; that is one object."
        journal.note(rules.LABELS_INTERPRETED, message)
    return runs, segment_rows(found, 1)
