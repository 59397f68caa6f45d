"""A stand-in for `panopticapi.evaluation` and `panopticapi.utils`, under that tool's protocol."""

from __future__ import annotations

import functools
import itertools
import json
import logging
import math
import os
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, describe
from panopticeval.data.opening import open_predictions, open_truth
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.io.arrays import MAX_RGB_ID, ids_to_rgb, rgb_to_ids
from panopticeval.io.outputs import write_text
from panopticeval.metrics.pq import Tally, mean
from panopticeval.schema.options import Options
from panopticeval.scoring.score import score_pairing
from panopticeval.typedefs import StrPath

OFFSET = MAX_RGB_ID + 1
VOID = 0

log = logging.getLogger("panopticeval")
_SCORES = ("pq", "sq", "rq")
_COLOUR_SPREAD = 30


@dataclass
class PQStatCat:
    iou: float = 0.0
    tp: int = 0
    fp: int = 0
    fn: int = 0

    def __iadd__(self, other: PQStatCat) -> PQStatCat:
        for name in ("iou", "tp", "fp", "fn"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


class PQStat:
    """Counts by category id, made on first use, for code that does its own matching."""

    def __init__(self) -> None:
        self.pq_per_cat: dict[Any, PQStatCat] = defaultdict(PQStatCat)

    def __getitem__(self, category_id: Any) -> PQStatCat:
        return self.pq_per_cat[category_id]

    def __iadd__(self, other: PQStat) -> PQStat:
        for category_id, counts in other.pq_per_cat.items():
            self.pq_per_cat[category_id] += counts
        return self

    def pq_average(
        self, categories: Mapping[Any, Mapping[str, Any]], isthing: bool | None
    ) -> tuple[dict[str, Any], dict[Any, dict[str, float]]]:
        """The means of a group, NaN if it is empty, and each of its categories' scores."""
        ids = [i for i, c in categories.items() if isthing in (None, c.get("isthing") == 1)]
        rows = [(self[i].tp, self[i].fp, self[i].fn, self[i].iou) for i in ids]
        counts = Tally(*np.array(rows, np.float64).reshape(-1, 4).T)
        scores = {name: getattr(counts, name) for name in _SCORES}
        group = {name: mean(values) for name, values in scores.items()}
        per_class = {
            i: _zero_if_unseen(*row) for i, *row in zip(ids, *scores.values(), strict=True)
        }
        return group | {"n": int(np.count_nonzero(counts.weight))}, per_class


@public
def pq_compute(
    gt_json_file: StrPath,
    pred_json_file: StrPath,
    gt_folder: StrPath | None = None,
    pred_folder: StrPath | None = None,
) -> dict[str, Any]:
    """Print panopticapi's table and return its dict. Notices go to the log."""
    started = time.perf_counter()
    gt_folder, pred_folder = (
        os.fspath(path).replace(".json", "") if folder is None else folder
        for path, folder in ((gt_json_file, gt_folder), (pred_json_file, pred_folder))
    )
    print("Evaluation panoptic segmentation metrics:")
    for side, folder, path in (
        ("Ground truth", gt_folder, gt_json_file),
        ("Prediction", pred_folder, pred_json_file),
    ):
        print(f"{side}:\n\tSegmentation folder: {folder}\n\tJSON file: {path}")
    reading = Reading.parse({"gt_dir": gt_folder, "pred_dir": pred_folder, "pred_ids": "raw"})
    reading = reading.with_options(from_format="panoptic", pred_from="panoptic")
    run = Run()
    truth = open_truth(gt_json_file, reading, run, with_predictions=True)
    pairing = open_predictions(pred_json_file, truth, reading, run)
    # Ranks that gather their predictions list the images that the sampler repeated. As in
    # panopticapi, the last one is paired.
    repeats = list(filter(_is_repeated_prediction, run.findings))
    run.findings[:] = itertools.filterfalse(_is_repeated_prediction, run.findings)
    from_zero = _numbers_from_zero(pairing.pred)
    result = score_pairing([pairing], Options(protocol="panopticapi"), run)
    notices = [replace(found, remedy="The last one is scored.") for found in repeats]
    for notice in result.notices:
        if not (from_zero and notice.code == rules.PREDICTION_LISTS_ZERO.code):
            notices.append(notice)
    if notices:
        log.warning("Notices:\n%s", describe(notices))
    # Callers pair these rows with class names by position, so they follow the JSON's order.
    rows = (result.per_class[category["id"]] for category in truth.categories.records)
    results: dict[str, Any] = {
        "All": result.all._asdict(),
        "per_class": {row.id: _zero_if_unseen(row.pq, row.sq, row.rq) for row in rows},
        "Things": result.things._asdict(),
        "Stuff": result.stuff._asdict(),
    }
    print(f"{'':10}|    PQ     SQ     RQ     N\n{'-' * 38}")
    for name in ("All", "Things", "Stuff"):
        scores = "  ".join(f"{100 * results[name][key]:5.1f}" for key in _SCORES)
        print(f"{name:10}| {scores} {results[name]['n']:5}")
    print(f"Time elapsed: {time.perf_counter() - started:.2f} seconds")
    return results


def rgb2id(color: Any) -> Any:
    """The id map of an (H, W, 3) array, or the id of one colour."""
    if not (isinstance(color, np.ndarray) and color.ndim == 3):
        return int(color[0]) + 256 * int(color[1]) + 65536 * int(color[2])
    if color.dtype == np.uint8:
        return rgb_to_ids(color)
    # Other types are kept, where they can hold an id.
    weights = np.array([1, 256, 65536], color.dtype if color.itemsize >= 4 else np.int32)
    return color[..., :3] @ weights


def id2rgb(id_map: Any) -> Any:
    """The uint8 colours of an array of ids, or one id's as a list. Ids wrap at 2**24."""
    colours = ids_to_rgb(np.asarray(id_map).astype(np.int64) & MAX_RGB_ID)
    return colours if isinstance(id_map, np.ndarray) else colours.tolist()


class IdGenerator:
    """Distinct ids whose colours lie near their category's, from NumPy's global random state.

    `categories` maps each id to a dict with `isthing` and `color`. No thing is given black, which
    is void.
    """

    def __init__(self, categories: Mapping[Any, Mapping[str, Any]]) -> None:
        self.categories = categories
        stuff = (tuple(c["color"]) for c in categories.values() if not c["isthing"])
        self.taken_colors = {(0, 0, 0), *stuff}

    def get_color(self, cat_id: Any) -> Any:
        base = self.categories[cat_id]["color"]
        if not self.categories[cat_id]["isthing"]:
            return base
        colour = tuple(base)
        while colour in self.taken_colors:
            offsets = np.random.randint(-_COLOUR_SPREAD, _COLOUR_SPREAD + 1, 3)  # noqa: NPY002
            colour = tuple((offsets + base).clip(0, 255).tolist())
        self.taken_colors.add(colour)
        return colour

    def get_id(self, cat_id: Any) -> int:
        return self.get_id_and_color(cat_id)[0]

    def get_id_and_color(self, cat_id: Any) -> tuple[int, Any]:
        colour = self.get_color(cat_id)
        return rgb2id(colour), colour


@public
def save_json(d: Any, file: StrPath) -> None:
    write_text(file, json.dumps(d), overwrite=True)


def get_traceback(f: Callable[..., Any]) -> Callable[..., Any]:
    """Print an exception's traceback on its way out, as a worker process would lose it."""

    @functools.wraps(f)
    def reporting(*arguments: Any, **keywords: Any) -> Any:
        try:
            return f(*arguments, **keywords)
        except Exception:
            traceback.print_exc()
            raise

    return reporting


def _is_repeated_prediction(finding: Finding) -> bool:
    return (finding.code, finding.side) == (rules.REPEATED_IMAGE.code, "pred")


def _numbers_from_zero(pred: Dataset) -> bool:
    """Every image with segments has a segment 0, as in DETR, so that is no slip."""
    segments = pred.masks.segments
    if segments is None:
        return False
    zeros = np.count_nonzero(segments.rows["id"] == 0)
    return bool(zeros == np.count_nonzero(np.diff(segments.offsets)))


def _zero_if_unseen(*scores: float) -> dict[str, float]:
    return {k: 0.0 if math.isnan(v) else float(v) for k, v in zip(_SCORES, scores, strict=True)}
