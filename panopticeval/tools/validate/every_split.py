"""Open every split of a dataset that can be opened; findings say why the others cannot."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Refused, Reporter
from panopticeval.data.opening import open_files, recognised
from panopticeval.data.run import Run
from panopticeval.data.splits import Splits
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.formats.recognition import recognise
from panopticeval.typedefs import StrPath


class Opened(NamedTuple):
    truths: list[Dataset]
    scored: Dataset | None  # the one that predictions are checked against
    # Real paths of the mask folders of splits that were not opened, whose PNGs are no orphans.
    unopened_folders: frozenset[str] = frozenset()


def open_splits(dataset: Path, reading: Reading, run: Run, *, pred: StrPath | None) -> Opened:
    report = Reporter(run.findings, "gt", dataset)
    is_narrowed = bool(reading.split or reading.gt_dir or reading.image_dir)
    reading = recognised(dataset, reading, pred=pred)
    has_own_splits = reading.found is not None and bool(reading.found.splits)
    if (reading.format.is_folder or has_own_splits) and (is_narrowed or pred is not None):
        splits = Splits(dataset, reading, [])
    else:
        try:
            splits = Splits.of(dataset, reading, report)
        except Refused as error:
            run.findings.extend(error.findings)
            return Opened([], None)
    if splits.config is not None and not reading.format.is_folder:
        return _open_data_yaml(splits, run, is_narrowed, pred)
    names = splits.names or [reading.split]
    found = [splits.open_if_readable(n, run, pred=pred) for n in names]
    return Opened([truth for truth in found if truth is not None], found[-1])


def _open_data_yaml(splits: Splits, run: Run, is_narrowed: bool, pred: StrPath | None) -> Opened:
    from panopticeval.formats.yaml_config import locate
    from panopticeval.tools.validate.across_splits import check_config

    config, path, report = splits.config, splits.path, Reporter(run.findings, "gt", splits.path)
    assert config is not None
    chosen = splits.reading.split or config.default_split()
    if splits.reading.split is not None:
        locate(config, path, chosen, report)  # a mistyped request is raised, not returned
    elif chosen not in splits.names and (is_narrowed or pred is not None or not splits.names):
        with contextlib.suppress(Refused):  # which says that the split is absent
            locate(config, path, chosen, report)
    names = splits.names
    if is_narrowed:
        names = [chosen] if chosen in names or "" in config.annotations else []
    by_files: dict[tuple[Any, ...], tuple[str, Dataset | None]] = {}
    scored = None
    for name in names:
        files = locate(config, path, name, report)[1:]
        if files in by_files:
            message = f"{by_files[files][0]} and {name} are the same files."
            report(rules.IMAGE_IN_TWO_SPLITS, message)
        else:
            truth = splits.open_if_readable(name, run, pred=pred)
            by_files[files] = name, truth
        if name == chosen:
            _, scored = by_files[files]
    truths = [truth for _, truth in by_files.values() if truth is not None]
    unopened = set()
    for name in splits.names:
        paths = locate(config, path, name, report)
        _, truth = by_files.get(paths[1:], ("", None))
        if paths.masks and truth is None:
            unopened.add(os.path.realpath(paths.masks))
    check_config(config, truths, report)
    return Opened(truths, scored, frozenset(unopened))


def stand_in_truth(pred: StrPath, reading: Reading) -> Dataset:
    """A truth with the predictions' own images and no categories, so that they can be checked
    against themselves when the real one cannot be read."""
    own, report = reading.for_predictions(), Reporter([], "pred")
    found = recognise(Path(pred), own, report)
    own = replace(own, found=found).with_options(**found.options)
    dataset = open_files(next(iter(found.splits.values()), found.path), own, report)
    return replace(dataset, masks=replace(dataset.masks, folder=None), named=Path(pred))
