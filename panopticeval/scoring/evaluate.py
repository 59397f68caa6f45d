"""Run a model over a dataset and score it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from typing_extensions import Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, ordered
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs, runs_from_array
from panopticeval.data.dataset import PanopticDataset
from panopticeval.data.panoptic import Panoptic, as_panoptic
from panopticeval.data.photographs import Photographs
from panopticeval.data.writer import PanopticWriter
from panopticeval.formats.source import Source
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.counts import report_sizes
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.text import some
from panopticeval.typedefs import ImageId, Progress, StrPath


@public
def evaluate(
    model: Callable[[Image.Image], Any],
    data: StrPath | PanopticDataset,
    *,
    split: str | None = None,
    image_dir: StrPath | None = None,
    save: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ScoringKeywords],
) -> Result:
    """Call `model` on each photograph of a data.yaml's split, as an RGB Pillow image, and score
    the Panoptics that it returns, at the truth's size.

    Category ids are the dataset's: through a data.yaml, indices of `names`. A panoptic JSON needs
    `image_dir`. `save` names a .json, or a .zip to submit to COCO, for the predictions, which then
    have the truth's raw ids. `options` are those of `score`.
    """
    if not callable(model):
        raise PanopticEvalError("evaluate takes a function from an image to a Panoptic, then data.")
    if isinstance(data, PanopticDataset) and split is not None:
        raise PanopticEvalError("A dataset has its split already; leave out split.")
    dataset = data if isinstance(data, PanopticDataset) else PanopticDataset(data, split)
    truth = dataset.source
    note_inputs(truth.files)
    if image_dir is not None:
        truth = replace(truth, image_folders=[Path(image_dir)])
        truth.photographs = Photographs(truth)
        note_inputs(truth.files)
    metric, photographs = PanopticQuality(dataset, **options), find_photographs(truth)
    writer = None
    if save is not None:
        writer = PanopticWriter(save, truth.categories.coco_records(), overwrite=overwrite)
    resized: list[ImageId] = []
    with writer or contextlib.nullcontext():
        for index, image_id in enumerate(truth.image_ids):
            runs = dataset.listing(index).runs
            pred = _predict(model, photographs[index], image_id)
            if pred.shape != runs.shape:
                if not pred.is_regular:
                    # Resizing keeps only tidy entries, so those given are judged before it.
                    _check_entries(pred, dataset, options, image_id)
                pred = _resized(pred, runs, image_id)
                resized.append(image_id)
            metric.update(pred=pred, image_id=image_id)
            if writer is not None:
                _save(writer, pred, truth, index)
            if progress is not None:
                progress(index + 1, len(dataset))
    result, report = metric.compute(sync=False), Reporter([], "pred")
    if resized:
        message = f"predictions resized to the truth's size: {len(resized):,} ({some(resized)})."
        report(rules.PREDICTION_RESIZED, message)
    return replace(result, notices=ordered(result.notices + report.findings))


def find_photographs(truth: Source) -> list[Path]:
    """Each image's photograph. All are sought first, so that a long run does not fail late."""
    if not truth.image_folders:
        raise PanopticEvalError(
            f"No folder of photographs is known for {truth.path}. Name it in data.yaml, as "
            f"'{truth.split or 'val'}: images'. Or pass --image-dir DIR."
        )
    paths = [truth.image_path(index) for index in range(len(truth.image_ids))]
    found = [path for path in paths if path is not None and path.is_file()]
    if len(found) < len(paths):
        index = next(at for at, path in enumerate(paths) if path is None or not path.is_file())
        where = paths[index] or "the JSON's images has no file_name for it"
        raise PanopticEvalError(
            f"{len(paths) - len(found):,} of {len(paths):,} photographs are absent, such as that "
            f"of image {truth.image_ids[index]!r}: {where}."
        )
    return found


def _predict(model: Callable[[Image.Image], Any], path: Path, image_id: ImageId) -> Panoptic:
    try:
        # EXIF rotation is not applied: COCO's masks follow the pixels as they are stored.
        with Image.open(path) as stored:
            image = stored.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise PanopticEvalError(f"{path}, image {image_id}: cannot be read: {error}.") from None
    try:
        return as_panoptic(model(image))
    except Refused as error:
        raise Refused([replace(found, image_id=image_id) for found in error.findings]) from None
    except PanopticEvalError as error:
        raise PanopticEvalError(f"The model's output for image {image_id}: {error}") from None


def _check_entries(
    pred: Panoptic, dataset: PanopticDataset, options: ScoringKeywords, image_id: ImageId
) -> None:
    void = Panoptic.from_runs(Runs.filled(pred.shape), [])
    PanopticQuality(dataset, **options).update(pred=pred, gt=void, image_id=image_id)


def _resized(pred: Panoptic, truth: Runs, image_id: ImageId) -> Panoptic:
    # Stretching a transposed mask would hide a swap of width and height, or an EXIF rotation.
    if len(pred.shape) != 2 or pred.shape[::-1] == truth.shape:
        report = Reporter([], "pred")
        report_sizes(truth, pred.runs, image_id, report)
        raise Refused(report.findings)
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)  # the pixel under each new one's centre
        for old, new in zip(pred.shape, truth.shape, strict=True)
    )
    runs = runs_from_array(pred.data.take(columns, axis=1).take(rows, axis=0))
    present = set(measure(runs).ids.tolist())
    return Panoptic.from_runs(runs, [e for e in pred.segments_info if e["id"] in present])


def _save(writer: PanopticWriter, pred: Panoptic, truth: Source, index: int) -> None:
    raw = dict(zip(truth.categories.memory_ids, truth.categories.ids, strict=True))
    entries = [{**entry, "category_id": raw[entry["category_id"]]} for entry in pred.segments_info]
    image_id = truth.image_ids[index]
    writer.add(
        Panoptic.from_runs(pred.runs, entries),
        image_id,
        file_name=f"{truth.stem(index)}.png",
        image=truth.images.get(str(image_id)),
    )
