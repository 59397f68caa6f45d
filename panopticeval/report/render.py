"""Draw a dataset's masks, or predictions for it, into a folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from imagecodecs import PNG, png_encode

from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.checks.segments import reconcile
from panopticeval.core.counting import measure
from panopticeval.core.tables import Ragged
from panopticeval.data.dataset import PanopticDataset, found_rows
from panopticeval.data.opening import Predictions, Truth, input_files, open_predictions
from panopticeval.io.outputs import staged
from panopticeval.io.workers import chunks, run_jobs, until_stopped
from panopticeval.report import pictures
from panopticeval.report.drawing import Style, draw
from panopticeval.schema.options import PredIds
from panopticeval.typedefs import ImageId, Progress, StrPath


class Rendered(NamedTuple):
    pictures: int
    photographs: int  # how many of the pictures lie over one


def render_dataset(
    dataset: StrPath,
    output: StrPath,
    *,
    pred: StrPath | None = None,
    image_ids: Iterable[ImageId] | None = None,
    limit: int | None = None,
    split: str | None = None,
    gt_dir: StrPath | None = None,
    pred_dir: StrPath | None = None,
    pred_ids: PredIds | None = None,
    image_dir: StrPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **style: Any,
) -> Rendered:
    """Fill the folder `output` with one PNG for each image, named as its truth mask is.

    With `pred`, the predictions are drawn instead. `style` is as in `Panoptic.render`.
    """
    chosen = pictures.style_of(style)
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise PanopticEvalError(f"limit must be a whole number from 1 up, not {limit!r}.")
    opened = PanopticDataset(dataset, split, panoptic_dir=gt_dir)
    truth = pictures.with_photographs(opened.truth, image_dir)
    images = list(range(len(opened)))
    if image_ids is not None:
        wanted = [image_ids] if isinstance(image_ids, (int, str)) else image_ids
        images = list(dict.fromkeys(map(opened.index_of, wanted)))
    masks: Truth | Predictions = truth
    if pred is not None:
        report = Reporter([])
        predictions = masks = open_predictions(
            pred, truth, report.findings, folder=pred_dir, pred_ids=pred_ids, missing="skip"
        )
        refuse(report.findings)
        images = [image for image in images if predictions.annotations[image] >= 0]
    images = images[:limit]
    if not images:
        raise PanopticEvalError("None of the chosen images has a mask to draw.")
    names = _file_names(truth, images)
    styles = pictures.truth_styles(truth)
    inputs = [*input_files(dataset, masks.file.path), truth.folder, masks.folder, image_dir]
    done = photographs = 0
    with staged([output], overwrite=overwrite, inputs=inputs) as (folder,):
        for parent in {name.parent for name in names}:
            (folder / parent).mkdir(parents=True, exist_ok=True)

        def work(span: range) -> list[bool]:
            return [
                _render(truth, masks, images[at], styles, chosen, folder / names[at])
                for at in until_stopped(span)
            ]

        for had_photograph in run_jobs(work, chunks(len(images), workers), workers):
            done, photographs = done + len(had_photograph), photographs + sum(had_photograph)
            if progress is not None:
                progress(done, len(images))
    return Rendered(done, photographs)


def _file_names(truth: Truth, images: list[int]) -> list[Path]:
    given = (truth.file.mask_names[image] or "" for image in images)
    names = [Path(name if name.lower().endswith(".png") else f"{name}.png") for name in given]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise PanopticEvalError(
            f"{truth.file.path} gives {count} images the mask {name}, so their pictures would "
            "replace each other. Give each image its own file_name."
        )
    return names


def _render(
    truth: Truth,
    masks: Truth | Predictions,
    image: int,
    styles: pictures.Styles,
    style: Style,
    path: Path,
) -> bool:
    listing = pictures.read_listing(masks, image)
    assert listing is not None  # images without a mask were left out
    report = Reporter([], "gt" if masks is truth else "pred", masks.file.path)
    listed, found = Ragged.of([listing.segments]), Ragged.of([found_rows(measure(listing.runs))])
    image_ids, is_stuff = [truth.file.image_ids[image]], truth.categories.is_stuff
    segments = reconcile(listed, found, 0, image_ids, is_stuff, report).segments.rows
    refuse(report.findings)
    runs = pictures.numbered(listing.runs, segments["id"])
    regions = pictures.segment_regions(runs, segments["category"], segments["crowd"], styles)
    photograph = pictures.photograph_of(truth, image, runs.shape, runs.shape)
    pixels = np.asarray(draw(runs, regions, photograph, style))
    # One filter and the lightest compression: a third of the time of Pillow's defaults.
    path.write_bytes(png_encode(pixels, level=1, filter=PNG.FILTER.UP))
    return photograph is not None
