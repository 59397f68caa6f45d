"""Objects without classes, each with its own number: HoVer-Net's .mat files, and the images and
volumes that StarDist and Cellpose save."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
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
from panopticeval.io.mat_files import read_mat
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import Array

AXES = 2
CATEGORIES = numbered(["object"])
_SUFFIXES = {"hovernet": (".mat",), "stardist": folders.LABEL_SUFFIXES}


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    source = folders.source_of_files(path, reading, report, None, _SUFFIXES[reading.from_format])
    source.read = reader(_load, label if reading.for_benchmark else _label_plane)
    source.categories = CATEGORIES
    source.merges_stuff, source.has_background = False, not reading.for_benchmark
    return source


def _load(file: str, journal: Journal) -> Array | Runs:
    suffix = file.rpartition(".")[2].lower()
    if suffix == "mat":
        return read_mat(file, "inst_map", journal.report)
    return (folders.read_labels if suffix == "png" else folders.read_pixels)(file, journal)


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
