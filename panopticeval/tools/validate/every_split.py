"""Open every split of a dataset that can be opened; findings say why the others cannot."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Refused, Reporter
from panopticeval.data.opening import open_files, open_truth
from panopticeval.formats import FOLDERS
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Source
from panopticeval.io.files import is_yaml
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading
from panopticeval.tools.all_splits import split_names
from panopticeval.typedefs import StrPath


@dataclass
class Opened:
    truths: list[Source] = field(default_factory=list)
    scored: Source | None = None  # the one that predictions are checked against
    # Real paths of the mask folders of splits that were not opened, whose PNGs are no orphans.
    unopened_folders: set[str] = field(default_factory=set)


@contextlib.contextmanager
def collected(findings: list[Finding]) -> Iterator[None]:
    """A refusal is only more findings."""
    try:
        yield
    except Refused as error:
        findings += error.findings


def open_splits(
    dataset: Path, reading: Reading, findings: list[Finding], *, with_predictions: bool
) -> Opened:
    def attempt(name: str | None) -> Source | None:
        with collected(findings):
            own = reading.but(split=name)
            opened.truths.append(
                open_truth(dataset, own, findings, with_predictions=with_predictions)
            )
            return opened.truths[-1]
        return None

    split = reading.split
    opened = Opened()
    if not is_yaml(dataset) or reading.from_format in FOLDERS:
        names = (
            [] if split or with_predictions or reading.image_dir else split_names(dataset, reading)
        )
        for name in names or (split,):
            opened.scored = attempt(name)
        return opened

    from panopticeval.data.yaml_splits import locate
    from panopticeval.formats.yaml_config import read_data_yaml
    from panopticeval.tools.validate.across_splits import check_config

    report = Reporter(findings, "gt", dataset)
    try:
        config = read_data_yaml(dataset, report)
    except Refused:
        return opened
    if split is not None:
        locate(config, dataset, split, report)  # a mistyped request is raised, not returned
    chosen, every = (
        split or config.default_split(),
        not (split or reading.gt_dir or reading.image_dir),
    )
    by_files: dict[tuple[Any, ...], tuple[str, Source | None]] = {}
    for name in config.splits if every else [chosen]:
        with contextlib.suppress(Refused):
            files = locate(config, dataset, name, report)[1:]
            if files in by_files:
                message = f"{by_files[files][0]} and {name} are the same files."
                report(rules.IMAGE_IN_TWO_SPLITS, message)
            else:
                by_files[files] = (name, attempt(name))
            if name == chosen:
                opened.scored = by_files[files][1]
    if not config.splits or (with_predictions and chosen not in config.splits):
        with contextlib.suppress(Refused):
            locate(config, dataset, chosen, report)
    for paths in (locate(config, dataset, name, report) for name in config.splits):
        if paths.masks and by_files.get(paths[1:], ("", None))[1] is None:
            opened.unopened_folders.add(os.path.realpath(paths.masks))
    check_config(config, opened.truths, report)
    return opened


def stand_in_truth(pred: StrPath, reading: Reading) -> Source:
    """A truth with the predictions' own images and no categories, so that they can be checked
    against themselves when the real one cannot be read."""
    source = open_files(Path(pred), reading.of_predictions(), Reporter([], "pred"))
    none = Categories.from_records([])
    return replace(source, folder=None, categories=none, plan=Plan.keeping(none))
