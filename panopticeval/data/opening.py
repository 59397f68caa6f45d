"""Open a truth, and predictions against it: files found, categories mapped, images paired."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.core.tables import Ragged
from panopticeval.formats.coco_panoptic.json_file import PanopticFile, read_panoptic_json
from panopticeval.io.files import inside_folder
from panopticeval.schema.categories import (
    Categories,
    category_ids,
    match_names,
    place_categories,
    positions,
)
from panopticeval.schema.options import Missing, PredIds
from panopticeval.text import some
from panopticeval.typedefs import Array, ImageId, StrPath

Reading = Literal["raw", "names", "categories"]


@dataclass(frozen=True)
class Masks:
    """A panoptic JSON with its PNG folder. Categories in `segments` are positions."""

    file: PanopticFile
    folder: Path | None  # None where it is absent, which a finding says
    segments: Ragged

    def mask_path(self, annotation: int) -> str | None:
        """None where a finding already says why this mask cannot be read."""
        name = self.file.mask_names[annotation]
        return None if name is None or self.folder is None else f"{self.folder}{os.sep}{name}"


@dataclass(frozen=True)
class Truth(Masks):
    categories: Categories
    names: Mapping[int, str] | None = None  # from data.yaml, unused ones included
    split: str | None = None
    image_folder: Path | None = None

    def image_path(self, annotation: int) -> Path | None:
        """Where the photograph should be, if data.yaml and `images` say."""
        name = self.file.images.get(str(self.file.image_ids[annotation]), {}).get("file_name")
        name = inside_folder(name) if isinstance(name, str) else None
        if self.image_folder is None or not name:
            return None
        video = inside_folder(str(self.file.videos[annotation])) if self.file.videos else ""
        return None if video is None else self.image_folder / video / name


@dataclass(frozen=True)
class Predictions(Masks):
    """`segments` follows the truth's images; `annotations` gives each one's place in `file`,
    or -1 where it has no prediction."""

    annotations: Array
    reading: Reading


def is_yaml(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def input_files(*sources: StrPath) -> list[Path]:
    """The sources and every JSON and folder that a data.yaml among them names: what no output
    may replace."""
    paths = [Path(source) for source in sources]
    for path in filter(is_yaml, tuple(paths)):
        from panopticeval.schema.data_yaml import read_data_yaml

        report = Reporter([], "gt", path)
        config = read_data_yaml(path, report)
        for split in config.splits:
            paths += [found for found in config.locate(path, split, report)[1:] if found]
    return paths + [path.with_suffix("") for path in paths if path.suffix.lower() == ".json"]


def open_truth(
    source: StrPath,
    findings: list[Finding],
    *,
    split: str | None = None,
    folder: StrPath | None = None,
    keep_document: bool = False,
    detailed: bool = False,
    needs_categories: bool = True,
) -> Truth:
    """Open a panoptic JSON, or one split of a data.yaml, adding its defects to `findings`.

    Raises Refused only where nothing can be read; that finding is added too.
    """
    path, names, image_folder = Path(source), None, None
    about_source = Reporter(findings, "gt", path)
    if is_yaml(path):
        from panopticeval.schema.data_yaml import read_data_yaml

        config = read_data_yaml(path, about_source)
        split, path, masks, image_folder = config.locate(path, split, about_source)
        folder, names = folder or masks, config.names
    elif split is not None:
        raise PanopticEvalError(f"A split can be chosen only in a data.yaml, not in {path}.")
    report = about_source.about(path)
    file = read_panoptic_json(path, report, keep_document=keep_document, detailed=detailed)
    if file.categories is None and needs_categories:
        remedy = "Give the truth here: a panoptic JSON with categories, or a data.yaml."
        report(
            rules.WRONG_STRUCTURE,
            "categories is missing; is this a prediction file?",
            remedy=remedy,
        )
    categories = Categories.from_records(file.categories or ())
    categories.check_isthing(report)
    if names is not None:
        categories = categories.with_names(names, about_source)
    # Without a list of categories, one finding says so; every segment need not say it again.
    about_segments = Reporter([]) if file.categories is None else report
    listed = place_categories(
        file.segments, positions(categories.ids), file.image_ids, about_segments
    )
    folder = _mask_folder(file, folder, report)
    return Truth(file, folder, listed, categories, names, split, image_folder)


def open_predictions(
    source: StrPath,
    truth: Truth,
    findings: list[Finding],
    *,
    folder: StrPath | None = None,
    pred_ids: PredIds | None = None,
    missing: Missing = "error",
    keep_document: bool = False,
    detailed: bool = False,
) -> Predictions:
    """Open predictions and pair them with the truth's images, as `open_truth` does a truth."""
    if pred_ids not in (None, "raw", "names"):
        raise PanopticEvalError(f"pred_ids is 'raw' or 'names', not {pred_ids!r}.")
    report = Reporter(findings, "pred", source)
    file = read_panoptic_json(source, report, keep_document=keep_document, detailed=detailed)
    annotations = _pair_images(truth.file, file, missing, report)
    listed = file.segments.take(annotations)
    used = category_ids(listed)
    reading, position_of, labels = _choose_reading(used, file, truth, pred_ids, report)
    about_segments = report if len(truth.categories) else Reporter([])
    listed = place_categories(listed, position_of, truth.file.image_ids, about_segments, labels)
    return Predictions(
        file, _mask_folder(file, folder, report, truth), listed, annotations, reading
    )


def report_missing(absent: Sequence[ImageId], missing: Missing, report: Reporter) -> None:
    """Report the truth's images that have no prediction, as `missing` asks."""
    if missing == "error":
        for image_id in absent:
            report(rules.PREDICTION_ABSENT, "has no prediction.", image_id)
    elif absent:
        outcome = "counted as empty" if missing == "empty" else "left out"
        message = f"images without a prediction, {outcome}: {len(absent):,} ({some(absent)})."
        report(rules.MISSING_ALLOWED, message)


def _mask_folder(
    file: PanopticFile, given: StrPath | None, report: Reporter, truth: Truth | None = None
) -> Path | None:
    names = [name for name in file.mask_names if name is not None][:20]
    usual, beside = file.path.with_suffix(""), file.path.parent
    others = [beside / "pan_pred"] if file.videos and report.side == "pred" else []
    if given is not None:
        usual = Path(given)
    elif not os.path.isdir(usual):
        for other in (*others, beside):
            if any(os.path.isfile(other / name) for name in names) and not (
                truth and _would_share_masks(file, other, truth)
            ):
                return other
    if os.path.isdir(usual):
        return usual
    if names:
        report(rules.PNG_ABSENT, f"there is no folder {usual} to hold {names[0]} and the rest.")
    return None


def _would_share_masks(pred: PanopticFile, folder: Path, truth: Truth) -> bool:
    """Loose PNGs beside a prediction may be the truth's own, which would score a perfect 100."""
    if truth.folder is None or os.path.samefile(pred.path, truth.file.path):
        return False
    same_names = not set(pred.mask_names).isdisjoint(truth.file.mask_names)
    return same_names and os.path.samefile(folder, truth.folder)


def _pair_images(
    truth: PanopticFile, pred: PanopticFile, missing: Missing, report: Reporter
) -> Array:
    # Ids are compared as text: a quoted 139 is the image 139.
    place_of = {str(image_id): at for at, image_id in enumerate(pred.image_ids)}
    keys = list(map(str, truth.image_ids))
    annotations = np.array([place_of.get(key, -1) for key in keys], np.int64)
    absent = [truth.image_ids[at] for at in np.flatnonzero(annotations < 0)]
    extra = [pred.image_ids[place_of[key]] for key in sorted(place_of.keys() - set(keys))]
    if absent and extra and len(absent) == len(keys):
        message = (
            f"none of its image ids ({some(extra, 3)}) is among the truth's ({some(absent, 3)})."
        )
        report(rules.PREDICTION_ABSENT, message)
        return annotations
    report_missing(absent, missing, report)
    for image_id in extra:
        report(rules.EXTRA_PREDICTION, "is not in the truth, and was left out.", image_id)
    return annotations


def _choose_reading(
    used: list[int], file: PanopticFile, truth: Truth, pred_ids: PredIds | None, report: Reporter
) -> tuple[Reading, Mapping[int, int], Mapping[int, str] | None]:
    """How predicted category ids are read, the position of each, and their names if known."""
    categories = truth.categories
    raw, by_index = positions(categories.ids), positions(categories.indices)
    own = {c["id"]: c["name"] for c in file.categories or () if c.get("name") is not None}
    truths = dict(zip(categories.ids, categories.names, strict=True))
    if pred_ids is None and own and own != truths:
        same = {i: raw[i] for i in used if i in own and own[i] == truths.get(i)}
        others = [i for i in used if i in own and i not in same]
        found = match_names((own[i] for i in others), dict(enumerate(categories.names)), report)
        return "categories", same | {i: found[own[i]] for i in others if own[i] in found}, own
    if pred_ids is None and truth.names is not None:
        unknown_raw = sum(i not in raw for i in used)
        unknown_index = sum(i not in truth.names for i in used)
        differing = [i for i in used if raw.get(i) != by_index.get(i)]
        if not unknown_raw and not unknown_index and differing:
            i = differing[0]
            message = f"category_id {i} is {truths[i]!r} as a raw id, {truth.names[i]!r} in names."
            report(rules.AMBIGUOUS_IDS, message)
        pred_ids = "names" if unknown_index < unknown_raw else "raw"
    return ("names", by_index, truth.names) if pred_ids == "names" else ("raw", raw, None)
