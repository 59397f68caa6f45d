"""Open every split of a dataset that can be opened; findings say why the others cannot."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Refused, Reporter
from panopticeval.data.opening import Truth, is_yaml, open_truth
from panopticeval.formats.coco_panoptic.json_file import read_panoptic_json
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import StrPath


@dataclass
class Opened:
    truths: list[Truth] = field(default_factory=list)
    scored: Truth | None = None  # the one that predictions are checked against
    # Real paths of the mask folders of splits that were not opened, whose PNGs are no orphans.
    unopened_folders: set[str] = field(default_factory=set)


def open_splits(
    dataset: Path,
    findings: list[Finding],
    split: str | None,
    gt_dir: StrPath | None,
    image_dir: StrPath | None,
    *,
    needs_scored: bool,
) -> Opened:
    def attempt(name: str | None) -> Truth | None:
        try:
            truth = open_truth(dataset, findings, split=name, folder=gt_dir, detailed=True)
        except Refused:
            return None
        opened.truths.append(replace(truth, image_folder=Path(image_dir)) if image_dir else truth)
        return opened.truths[-1]

    opened = Opened()
    if not is_yaml(dataset):
        opened.scored = attempt(split)
        return opened

    from panopticeval.schema.data_yaml import read_data_yaml
    from panopticeval.tools.validate.across_splits import check_config

    report = Reporter(findings, "gt", dataset)
    try:
        config = read_data_yaml(dataset, report)
    except Refused:
        return opened
    if split is not None:
        config.locate(dataset, split, report)  # a mistyped request is raised, not returned
    chosen, every = split or config.default_split(), not (split or gt_dir or image_dir)
    by_files: dict[tuple[Path | None, ...], tuple[str, Truth | None]] = {}
    for name in config.splits if every else [chosen]:
        with contextlib.suppress(Refused):
            files = config.locate(dataset, name, report)[1:]
            if files in by_files:
                message = f"{by_files[files][0]} and {name} are the same files."
                report(rules.IMAGE_IN_TWO_SPLITS, message)
            else:
                by_files[files] = (name, attempt(name))
            if name == chosen:
                opened.scored = by_files[files][1]
    if not config.splits or (needs_scored and chosen not in config.splits):
        with contextlib.suppress(Refused):
            config.locate(dataset, chosen, report)
    for paths in (config.locate(dataset, name, report) for name in config.splits):
        if paths.masks and not by_files.get(paths[1:], ("", None))[1]:
            opened.unopened_folders.add(os.path.realpath(paths.masks))
    check_config(config, opened.truths, report)
    return opened


def stand_in_truth(pred: StrPath, findings: list[Finding]) -> Truth:
    """A truth with the predictions' own images and no categories, so that they can be checked
    against themselves when the real one cannot be read."""
    file = read_panoptic_json(pred, Reporter(findings, "pred", pred))
    return Truth(file, None, file.segments, Categories.from_records(()))
