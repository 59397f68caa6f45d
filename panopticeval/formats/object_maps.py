"""Objects without classes, each with its own number: HoVer-Net's .mat files, and the images and
volumes that StarDist and Cellpose save."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, mask_folders
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_arrays import (
    ids_in,
    label_runs,
    numbered,
    reader,
    segment_rows,
    wrong,
)
from panopticeval.formats.reading import Reading
from panopticeval.io.mat_files import read_mat
from panopticeval.typedefs import Array

AXES = 2
CATEGORIES = numbered(["object"])
_SUFFIXES = {"hovernet": (".mat",), "stardist": mask_folders.LABEL_SUFFIXES}


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    read = reader(_load, label if reading.for_benchmark else _label_plane)
    classes = Classes(CATEGORIES, has_background=not reading.for_benchmark, joins_stuff=False)
    suffixes = _SUFFIXES[reading.format_name]
    return mask_folders.dataset_of_files(path, reading, report, read, classes, suffixes)


def _load(file: str, log: ImageLog) -> Array | Runs:
    suffix = file.rpartition(".")[2].lower()
    if suffix == "mat":
        return read_mat(file, "inst_map", log.report)
    return (label_images.read_labels if suffix == "png" else label_images.read_pixels)(file, log)


def _label_plane(labels: Any, log: ImageLog) -> Segmentation:
    if len(labels.shape) != AXES:
        remedy = "Volumes are read only by panopticeval score --protocol stardist."
        raise wrong(log, f"has shape {labels.shape}, and is not one plane.", remedy)
    return label(labels, log)


def label(labels: Any, log: ImageLog) -> Segmentation:
    runs = labels if isinstance(labels, Runs) else label_runs(labels, log)
    found = ids_in(runs)
    if len(found) == 1 and found[0] in (255, 65535):
        message = f"holds only 0 and {found[0]}, as a binary mask does; that is one object."
        log.note(rules.LABELS_INTERPRETED, message)
    return Segmentation(runs, segment_rows(found, 1))
