"""Run a model over a dataset and score it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from typing_extensions import Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    RULES,
    Finding,
    PanopticEvalError,
    Refused,
    Reporter,
    located,
    ordered,
    settle,
)
from panopticeval.checks.remedies import DIR, FILE, Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs, runs_from_array
from panopticeval.data.opening import open_truth
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.data.run import Run
from panopticeval.formats.coco_panoptic.writer import PanopticWriter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.reading import DatasetKeywords, Reading
from panopticeval.io.files import is_file, open_binary
from panopticeval.io.workers import usable_cpus
from panopticeval.schema.categories import check_known
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.counts import report_sizes
from panopticeval.scoring.model_labels import LabelRule
from panopticeval.scoring.models import Model, as_model
from panopticeval.scoring.pipeline import ahead, behind
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.scoring.streaming.sides import LatestTruth
from panopticeval.text import some
from panopticeval.typedefs import ImageId, Progress, Record, StrPath

_MOST_PREPARED = 8  # batches that wait for the model, each made on a thread of its own
_MOST_UNSCORED = 8  # predictions that wait to be scored


class EvaluateKeywords(DatasetKeywords, ScoringKeywords, total=False):
    pass


@public
def evaluate(
    model: Callable[[Image.Image], Any],
    data: StrPath | PanopticDataset,
    *,
    save: StrPath | None = None,
    overwrite: bool = False,
    labels: LabelRule | StrPath | None = None,
    partial_labels: bool = False,
    progress: Progress | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Result:
    """Call `model` on each photograph of a dataset, as an RGB Pillow image, and score the
    Panoptics that it returns, at the truth's size.

    Category ids are the dataset's: through a data.yaml, indices of `names`. A LibreYOLO model's
    classes are matched by `labels` and `partial_labels`, as in `val`. `save` names a .json, or a
    .zip to submit to COCO, for the predictions, which then have the truth's raw ids. With `save`,
    `data` may be a test set's list of images; nothing is then scored. `options` are those of
    `score`, such as `split`, `image_dir` and `metrics`.
    """
    dataset = open_data(data, options)
    truth = dataset.source
    predictor = as_model(model, truth.categories, labels, partial_labels)
    has_masks = truth.file is None or truth.file.is_annotated
    if not has_masks and save is None:
        raise PanopticEvalError(
            f"{truth.path} lists images without annotations, so there is nothing to score.",
            Phrase("To write predictions for them, pass ", Option("save", FILE), "."),
        )
    scoring: Any = {k: v for k, v in options.items() if k in ScoringKeywords.__annotations__}
    if not has_masks and (scoring.get("min_score") or scoring.get("min_area")):
        raise PanopticEvalError(
            "Thresholds change a score, and not the saved predictions. Apply them to those "
            "afterwards, with panopticeval convert."
        )
    judge = PanopticQuality(dataset, **scoring)
    metric = _SinglePass(dataset, **scoring) if has_masks else _SinglePass(dataset.categories)
    photographs, writer = find_photographs(truth), None
    if save is not None:
        writer = PanopticWriter(save, truth.categories.coco_records(), overwrite=overwrite)
    resized: list[ImageId] = []

    def take(at: int, size: tuple[int, int], pred: Panoptic) -> None:
        image_id, entry = truth.images.ids[at], truth.images.records[at]
        shape = metric.truth_shape(at) if has_masks else _listed_shape(entry, size, photographs[at])
        if not pred.is_regular and (pred.shape != shape or not has_masks):
            # Resizing and writing keep only tidy entries, so those given are judged first.
            void = Panoptic.from_runs(Runs.filled(pred.shape), [])
            judge.reset()
            judge.update(pred=pred, gt=void, image_id=image_id)
        if pred.shape != shape:
            pred = _resized(pred, shape, image_id)
            resized.append(image_id)
        if has_masks:
            metric.update(pred=pred, image_id=image_id)
        if writer is not None:
            _save(writer, pred, truth, at)

    # The model stays on the caller's thread, which holds torch's modes and receives Ctrl-C.
    with contextlib.ExitStack() as stack:
        stack.enter_context(writer or contextlib.nullcontext())
        predictions = _predictions(predictor, truth, photographs)
        stack.enter_context(contextlib.closing(predictions))
        taken = behind(take, predictions, max(_MOST_UNSCORED, 2 * predictor.batch_size))
        for done, _ in enumerate(stack.enter_context(contextlib.closing(taken)), 1):
            if progress is not None:
                progress(done, len(dataset))
    result, report = metric.compute(sync=False), Reporter([], "pred")
    if resized:
        message = f"predictions resized to the truth's size: {len(resized):,} ({some(resized)})."
        report(rules.PREDICTION_RESIZED, message)
    details = result.details | ({"model": predictor.settings} if predictor.settings else {})
    return replace(result, notices=ordered(result.notices + report.findings), details=details)


class _SinglePass(PanopticQuality):
    """Reads each truth once, for its size and for its score, and then lets it go."""

    @cached_property
    def _truths(self) -> LatestTruth:
        assert self._recorder.dataset is not None
        return LatestTruth(self._recorder.dataset)

    def truth_shape(self, index: int) -> tuple[int, ...]:
        return self._truths[index].runs.shape


class _Opened(PanopticDataset):
    def __init__(self, source: Dataset, notices: list[Finding]) -> None:
        self._hold(source, notices)


def open_data(data: StrPath | PanopticDataset, options: Mapping[str, Any]) -> PanopticDataset:
    """A dataset that may be only a list of images, and that knows any `image_dir`."""
    reading = Reading.parse(options, unannotated=True)
    if not isinstance(data, PanopticDataset):
        run = Run()
        with run.refusing_all():
            truth = open_truth(data, reading, run)
        return _Opened(truth, settle(run.findings))
    late = sorted(reading.options.keys() - {"image_dir"})
    if late:
        raise PanopticEvalError(f"The dataset is open already, so give {late[0]} when opening it.")
    truth = data.source
    if reading.image_dir is not None:
        truth = replace(truth, image_folders=[reading.image_dir])
    note_inputs(truth.files)
    return _Opened(truth, data.notices)


def find_photographs(truth: Dataset) -> list[Path]:
    """Each image's photograph. All are sought first, so that a long run does not fail late."""
    if not truth.image_folders:
        raise PanopticEvalError(
            f"No folder of photographs is known for {truth.path}.",
            f"Name it in data.yaml, as '{truth.split or 'val'}: images'.",
            Phrase("Or pass ", Option("image_dir", DIR), "."),
        )
    paths = [truth.image_path(index) for index in range(len(truth.images.ids))]
    found = [path for path in paths if path is not None and is_file(path)]
    if len(found) < len(paths):
        index = next(at for at, path in enumerate(paths) if path is None or not is_file(path))
        where = paths[index] or "the JSON's images has no file_name for it"
        raise PanopticEvalError(
            f"{len(paths) - len(found):,} of {len(paths):,} photographs are absent, such as that "
            f"of image {truth.images.ids[index]!r}: {where}."
        )
    return found


def _predictions(
    model: Model, truth: Dataset, paths: list[Path]
) -> Generator[tuple[int, tuple[int, int], Panoptic], None, None]:
    """Each image's place, its photograph's width and height, and its prediction."""

    def size_of(at: int) -> tuple[int, int]:
        with _photograph(paths[at], truth.images.ids[at]) as stored:
            return stored.size

    def pixels_of(at: int) -> Image.Image:
        with _photograph(paths[at], truth.images.ids[at]) as stored:
            if stored.mode[0] not in "IF":
                return stored.convert("RGB")
            if not model.takes_any_depth:  # converting would turn nearly every pixel white
                raise OSError("it has more than 8 bits a pixel, but this model takes RGB")
            return stored.copy()

    def prepare(batch: list[int]) -> tuple[list[tuple[int, int]], Any]:
        images = list(map(pixels_of, batch))
        return [image.size for image in images], model.prepare(images)

    # Padding changes what a model sees, so only images of one size share a batch.
    groups: dict[Any, list[int]] = {}
    most = model.batch_size
    for at in range(len(paths)):
        groups.setdefault(most > 1 and size_of(at), []).append(at)
    batches = [g[at : at + most] for g in groups.values() for at in range(0, len(g), most)]
    threads = min(usable_cpus(), _MOST_PREPARED)
    with contextlib.closing(ahead(prepare, batches, threads)) as inputs:
        for batch, (sizes, prepared) in zip(batches, inputs, strict=True):
            ids = [truth.images.ids[at] for at in batch]
            try:
                preds = model.infer(prepared)
            except Refused as error:
                raise _refusal_of_image(ids[0], error) from None
            except PanopticEvalError as error:
                where = " or ".join(map(str, ids))
                raise located(f"The model's output for image {where}: ", error) from None
            yield from zip(batch, sizes, preds, strict=True)


def _refusal_of_image(image_id: ImageId, error: Refused) -> Refused:
    """A model does not know the id of the image whose output was refused, so report it here."""
    findings: list[Finding] = []
    for defect in error.findings:
        report = Reporter(findings, defect.side, defect.file)
        report(RULES[defect.code], defect.message, image_id, defect.segment_id, defect.remedies)
    return Refused(findings)


@contextlib.contextmanager
def _photograph(path: Path, image_id: ImageId) -> Iterator[Image.Image]:
    try:
        # EXIF rotation is not applied: COCO's masks follow the pixels as they are stored.
        with open_binary(path) as file, Image.open(file) as stored:
            yield stored
    except (OSError, Image.DecompressionBombError) as error:
        raise PanopticEvalError(f"{path}, image {image_id}: cannot be read: {error}.") from None


def _listed_shape(entry: Record, size: tuple[int, int], path: Path) -> tuple[int, ...]:
    """Without a truth, the list gives a mask's size; the photograph must agree."""
    listed = entry.get("width", size[0]), entry.get("height", size[1])
    if listed != size:
        sizes = "{}x{}, but the list of images says {}x{}".format(*size, *listed)
        raise PanopticEvalError(f"{path} is {sizes}.")
    return size[::-1]


def _resized(pred: Panoptic, shape: tuple[int, ...], image_id: ImageId) -> Panoptic:
    # Stretching a transposed mask would hide a swap of width and height, or an EXIF rotation.
    if len(pred.shape) != 2 or pred.shape[::-1] == shape:
        report = Reporter([], "pred")
        report_sizes(Runs.filled(shape), pred.runs, image_id, report)
        raise Refused(report.findings)
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)  # the pixel under each new one's centre
        for old, new in zip(pred.shape, shape, strict=True)
    )
    runs = runs_from_array(pred.data.take(columns, axis=1).take(rows, axis=0))
    present = set(measure(runs).ids.tolist())
    return Panoptic.from_runs(runs, [e for e in pred.segments_info if e["id"] in present])


def _save(writer: PanopticWriter, pred: Panoptic, truth: Dataset, index: int) -> None:
    raw = dict(zip(truth.categories.memory_ids, truth.categories.ids, strict=True))
    check_known((entry["category_id"] for entry in pred.segments_info), raw)
    entries = [{**entry, "category_id": raw[entry["category_id"]]} for entry in pred.segments_info]
    image_id = truth.images.ids[index]
    writer.add(
        Panoptic.from_runs(pred.runs, entries),
        image_id,
        file_name=f"{truth.images.stem(index)}.png",
        image=truth.images.records[index] or None,
        position=index,
    )
