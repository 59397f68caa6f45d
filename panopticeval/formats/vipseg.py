"""VIPSeg's folders: a panoptic JSON of videos, with its masks in panomasksRGB/ or pan_pred/."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.coco_panoptic import reader
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.io.files import first_folder, is_file


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    if is_file(path):
        return reader.open_dataset(path, reading, report)
    names = [f"panoptic_gt_VIPSeg_{reading.split or 'val'}.json"]
    if report.side == "pred":
        names.insert(0, "pred.json")
    file = next((path / name for name in names if is_file(path / name)), None)
    if file is None:
        raise PanopticEvalError(f"{path} holds no {names[0]}. Name the JSON itself.")
    masks = reader.VIPSEG_MASKS["pred" if file.name == "pred.json" else "gt"]
    folder = reading.gt_dir or next(iter(first_folder(path, masks)), None)
    return reader.open_dataset(file, reading.with_options(gt_dir=folder), report.about(file))
