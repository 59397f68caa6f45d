"""All that the image and video metrics share: everything but how an update names its images."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from typing_extensions import Self, Unpack

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, Side
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.eager import eager
from panopticeval.data.pairing import report_missing
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.formats.images import ImageIndex
from panopticeval.formats.panoptic import Panoptic, as_panoptic, is_libreyolo_item
from panopticeval.io.arrays import as_integers
from panopticeval.metrics.evaluation import UNNAMED
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Missing, Options, ScoringKeywords
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming import state
from panopticeval.scoring.streaming.ledger import Ledger, Named
from panopticeval.scoring.streaming.recorder import ImageRecord, Recorder
from panopticeval.scoring.streaming.sides import Truths
from panopticeval.scoring.summary import image_attributes, prepare_options, summarise
from panopticeval.text import natural_order
from panopticeval.typedefs import ImageId


class StreamingMetric:
    _kind: ClassVar[state.Kind]
    documents_read: Sequence[str] = ()  # no result of this metric is saved over them

    @public
    def __init__(
        self,
        categories: PanopticDataset | Iterable[Mapping[str, Any]] | None = None,
        **options: Unpack[ScoringKeywords],
    ) -> None:
        dataset = categories if isinstance(categories, PanopticDataset) else None
        chosen = Options.parse(**options)
        if chosen.protocol not in BENCHMARKS:
            known = Categories.of(() if categories is None else categories)
        else:
            from panopticeval.protocols.metric_inputs import check_kind, metric_categories

            check_kind(chosen, is_video=self._kind == "video")
            known = metric_categories(chosen.protocol, categories)
        if not len(known):
            raise PanopticEvalError("A metric needs at least one category.")
        chosen = prepare_options(chosen, known)
        # Refuse a bad field now, and not after an epoch.
        expected = [] if dataset is None or chosen.missing == "skip" else dataset.image_ids
        _attributes(chosen, expected, dataset)
        if self._kind == "video" and dataset is not None and dataset.source.images.videos is None:
            raise PanopticEvalError(
                f"{dataset.source.path} holds no videos. Pass dataset.categories instead."
            )
        self._recorder, self._ledger = Recorder(known, chosen, dataset), Ledger()

    @cached_property
    def _truths(self) -> Truths:
        assert self._recorder.dataset is not None
        return Truths(self._recorder.dataset)

    @property
    def _setup(self) -> state.Setup:
        return state.Setup(self._kind, self._recorder.categories, self._recorder.options)

    @public
    def compute(
        self, *, sync: bool = True, missing: Missing | None = None, group: Any = None
    ) -> Result:
        """Score all images so far, changing nothing.

        Under `torch.distributed` every rank must call this, and gets the result of all ranks;
        with `sync=False`, of its own images. `missing` replaces that option for this one call.
        `group` is a process group to use in place of the default one.
        """
        recorder = self._recorder
        if missing is not None:
            options = Options.parse(**vars(recorder.options) | {"missing": missing})
            recorder = Recorder(recorder.categories, options, recorder.dataset)
        ledger = self._gathered(group) if sync and group_rank() is not None else self._ledger
        findings: list[Finding] = []
        gt_report, pred_report = recorder.reporters(findings)
        ledger.report(pred_report)
        if recorder.dataset is None:
            recorder.categories.check_isthing(gt_report)
            named = sorted(ledger.named.values(), key=lambda image: natural_order(image.image_id))
        else:
            findings += recorder.dataset.notices
            named = _in_dataset_order(ledger, recorder, self._truths, pred_report)
        in_videos = self._kind == "video" or any(image.video is not None for image in named)
        evaluation = recorder.evaluation(
            [image.record for image in named] + sorted(ledger.unnamed),
            [image.image_id for image in named]
            + [f"{UNNAMED}{at})" for at in range(len(ledger.unnamed))],
            findings,
            [str(image.video) for image in named] if in_videos and not ledger.unnamed else None,
        )
        attributes = _attributes(recorder.options, evaluation.overlaps.image_ids, recorder.dataset)
        evaluation = replace(evaluation, attributes=attributes)
        return summarise(evaluation, gt_report, pred_report, ledger.details())

    @eager
    def reset(self) -> None:
        self._ledger = Ledger()

    def emptied(self) -> Self:
        """A metric like this one, without its images."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.reset()
        return other

    def merge(self, other: StreamingMetric) -> Self:
        """Add the images of a metric with the same categories and options, as another rank's."""
        if other is self or not isinstance(other, StreamingMetric):
            raise PanopticEvalError("merge takes another metric; for a state, load_state_dict.")
        self._ledger.merge(self._accepted(other._setup, other._ledger))
        return self

    def state_dict(self) -> dict[str, Any]:
        """The images so far as versioned plain data, for `json` or `torch.save`."""
        return state.dump(self._setup, self._ledger)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the images by those of a metric with the same categories and options."""
        self._ledger = self._accepted(*state.load(state_dict))

    def __getstate__(self) -> dict[str, Any]:
        return {"state": self.state_dict(), "dataset": self._recorder.dataset}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        setup, self._ledger = state.load(pickled["state"])
        self._recorder = Recorder(setup.categories, setup.options, pickled["dataset"])

    def __repr__(self) -> str:
        sizes = f"categories={len(self._recorder.categories)}, images={len(self._ledger)}"
        return f"{type(self).__name__}({sizes})"

    def _as_images(self, values: Any, side: Side) -> Any:
        """Under a benchmark's protocol, an argument of `update` may be its own arrays."""
        options = self._recorder.options
        if values is None or options.protocol not in BENCHMARKS:
            return values
        from panopticeval.protocols.metric_inputs import as_images

        return as_images(values, side, options, self._recorder.categories)

    def _named(self, pred: Panoptic, gt: Any, image_id: ImageId, video: str | None = None) -> Named:
        dataset = self._recorder.dataset
        if dataset is None:
            return Named(image_id, video, self._record(pred, gt, image_id))
        index = dataset.index_of(image_id)
        image_id, video = dataset.source.images.ids[index], _video(dataset, index)
        truth = self._truths[index] if gt is None else as_panoptic(gt)
        return Named(image_id, video, self._recorder.record(truth, pred, image_id))

    def _record(self, pred: Panoptic, gt: Any, image_id: ImageId | None = None) -> ImageRecord:
        if gt is None:
            raise PanopticEvalError(
                "update needs gt. Only a metric built from a dataset can look it up, by id."
            )
        return self._recorder.record(as_panoptic(gt), pred, image_id)

    def _accepted(self, setup: state.Setup, ledger: Ledger) -> Ledger:
        self._setup.check_same(setup)
        if self._recorder.dataset is not None:
            for key in ledger.named:
                self._recorder.dataset.index_of(key)
        return ledger

    def _gathered(self, group: Any) -> Ledger:
        import torch.distributed

        states: list[Any] = [None] * torch.distributed.get_world_size(group)
        torch.distributed.all_gather_object(states, self.state_dict(), group)
        ledger = Ledger()
        for stored in states:
            ledger.merge(self._accepted(*state.load(stored)))
        return ledger


def one_each(values: Any, count: int, name: str) -> list[Any]:
    """An argument of `update` as a list with a value for each of `count` images."""
    batch = [None] * count if values is None else as_batch(values)
    if len(batch) != count:
        raise PanopticEvalError(f"update was given {count} pred but {len(batch)} {name}.")
    return batch


def as_batch(values: Any) -> list[Any]:
    is_batch = isinstance(values, Sequence) and not isinstance(values, (str, bytes))
    is_image = hasattr(values, "segments_info") or is_libreyolo_item(values)
    return list(values) if is_batch and not is_image else [values]


def as_ids(values: Any, name: str) -> list[ImageId]:
    """One id, or a list, array or tensor of them."""
    given = as_batch(values.tolist() if hasattr(values, "tolist") else values)
    if "float" in str(getattr(values, "dtype", "")):
        given = as_batch(as_integers(values, name).tolist())
    try:
        return [str(value) if isinstance(value, str) else operator.index(value) for value in given]
    except TypeError:
        raise PanopticEvalError(f"{name} is an integer or a string, not {values!r:.80}.") from None


def group_rank() -> int | None:
    """This process's rank in torch's default group, if it is in one."""
    torch = sys.modules.get("torch")  # whoever started a group has imported it
    if torch is None or not torch.distributed.is_available():
        return None
    # A forked DataLoader worker inherits its parent's group, but would wait on it for ever.
    is_member = torch.distributed.is_initialized() and torch.utils.data.get_worker_info() is None
    return torch.distributed.get_rank() if is_member else None


def _in_dataset_order(
    ledger: Ledger, recorder: Recorder, truths: Truths, report: Reporter
) -> list[Named]:
    """The named images, and what the `missing` option makes of the dataset's others."""
    dataset, missing = recorder.dataset, recorder.options.missing
    assert dataset is not None
    image_ids = dataset.image_ids
    if not ledger.unnamed:
        absent = [image_id for image_id in image_ids if str(image_id) not in ledger.named]
        report_missing(absent, missing, report)
    elif len(ledger) != len(dataset):
        message = f"{len(ledger):,} images were counted, but the dataset has {len(dataset):,}."
        if len(ledger) < len(dataset) and missing != "skip":
            raise PanopticEvalError(
                message,
                "Pass image_id to update.",
                Phrase("To score only these, pass ", Option("missing", "skip"), "."),
            )
        report(rules.UPDATES_WITHOUT_IDS, message)
    named = []
    for index, image_id in enumerate(image_ids):
        if (image := ledger.named.get(str(image_id))) is not None:
            record = image.record
        elif missing == "empty" and not ledger.unnamed:
            record = recorder.record(truths[index], None, image_id)
        else:
            continue
        named.append(Named(image_id, _video(dataset, index), record))
    return named


def _attributes(
    options: Options, image_ids: list[ImageId], dataset: PanopticDataset | None
) -> dict[str, list[str]]:
    if dataset is None or not options.by:
        return image_attributes(options, image_ids, None)
    images = dataset.source.images
    positions = ImageIndex([], images.ids).with_ids(image_ids)
    return image_attributes(options, image_ids, images.take(positions).records)


def _video(dataset: PanopticDataset, index: int) -> str | None:
    videos = dataset.source.images.videos
    return None if videos is None else str(videos[index])
