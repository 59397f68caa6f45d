"""A prediction is never the truth's own file, which would score a perfect 100, unless the user
named that very file or folder of masks as the prediction."""

from __future__ import annotations

import os
import posixpath
from dataclasses import replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import TEXT, Option, Phrase
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.io.files import files_in, is_file
from panopticeval.typedefs import StrPath

_SAMPLED = 16  # images; a mistaken path leads to all of the truth's files


def without_the_truths_masks(
    pred: Dataset, truth: Dataset, reading: Reading, report: Reporter
) -> Dataset:
    """A panoptic JSON without a folder of its own has its masks sought beside it, where the
    truth's may lie."""
    folder = pred.masks.folder
    if pred.file is None or truth.masks.folder is None or reading.gt_dir is not None:
        return pred
    is_shared = folder == pred.path.parent and _real(folder) == _real(truth.masks.folder)
    if not is_shared or _real(pred.path) == _real(truth.path):
        return pred
    if set(pred.masks.contents).isdisjoint(truth.masks.contents):
        return pred
    report(rules.PNG_ABSENT, f"there is no folder {pred.path.with_suffix('')} for its masks.")
    return replace(pred, masks=replace(pred.masks, folder=None))


def check_own_files(named: Path, pred: Dataset, truth: Dataset, reading: Reading) -> None:
    """For predictions in the truth's order, which the user `named`. A panoptic JSON says itself
    what its masks mean, and may well share them."""
    if _was_only_found(named, pred, truth):
        raise PanopticEvalError(
            f"{named} holds only the truth, {truth.path}.", "Name the predictions."
        )
    if _was_taken_for_the_truth(named, pred, truth):
        raise PanopticEvalError(
            f"All that could be read in {truth.named} is the predictions, {pred.path}.",
            "Name the truth's own data.yaml or annotations.",
        )
    if pred.file is not None or _is_named_as_prediction(named, pred, truth, reading):
        return
    for at in range(0, len(truth), len(truth) // _SAMPLED + 1):
        own, truths = pred.mask_file(at), truth.mask_file(at)
        if own and truths and _real(own) == _real(truths):
            if (
                _real(named) in (_real(truths), _real(os.path.dirname(truths)))
                and not reading.suffix
            ):
                return
            raise PanopticEvalError(
                f"{own} is the truth's own mask. Name a folder that holds only predictions.",
                Phrase("Or choose them by how their names end: ", Option("pred_suffix", TEXT), "."),
            )


def _was_only_found(named: Path, pred: Dataset, truth: Dataset) -> bool:
    """A search of the folder that was named led to the truth's own file of annotations."""
    if _real(pred.path) != _real(truth.path) or not is_file(truth.path) or is_file(named):
        return False
    is_part_of_truth = Path(_real(named)).is_relative_to(_real(truth.named or truth.path))
    return not is_part_of_truth and _real(named) != _real(truth.path.with_suffix(""))


def _was_taken_for_the_truth(named: Path, pred: Dataset, truth: Dataset) -> bool:
    """A search of the truth's folder led to the results of a run below it."""
    if not truth.masks.keeps_weak or _real(pred.path) != _real(truth.path):
        return False
    return _real(truth.named or truth.path) not in (_real(truth.path), _real(named))


def _is_named_as_prediction(named: Path, pred: Dataset, truth: Dataset, reading: Reading) -> bool:
    """A truth may be scored against itself, where nothing else can be meant."""
    if _real(named) not in map(_real, (truth.named or truth.path, truth.path)):
        return False
    if reading.pred_suffix or not reading.suffix or pred.masks.folder is None:
        return True
    from panopticeval.formats.mask_folders import LABEL_SUFFIXES

    maps = {name for name in files_in(pred.masks.folder) if name.lower().endswith(LABEL_SUFFIXES)}
    others = {posixpath.splitext(name)[0] for name in maps.difference(pred.masks.contents)}
    photographs = set(map(truth.images.stem, range(len(truth))))
    return others <= photographs


def _real(path: StrPath) -> str:
    return os.path.realpath(path)
