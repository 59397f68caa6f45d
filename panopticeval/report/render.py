"""Draw a dataset's masks, or predictions for it, into a folder."""

from __future__ import annotations

import contextlib
import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError, refuse
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.data.batches import Batch, map_batches, read_image
from panopticeval.data.checking import checked_panoptic
from panopticeval.data.opening import open_predictions, open_truth
from panopticeval.data.run import Run
from panopticeval.data.selection import find_images
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import ImagesKeyword, PairKeywords, Reading
from panopticeval.io.guard import Folder
from panopticeval.io.outputs import save_mask, staged
from panopticeval.io.png.encoding import encode_picture
from panopticeval.report import pictures
from panopticeval.schema.options import StyleKeywords
from panopticeval.text import counted, printable, some
from panopticeval.typedefs import Array, ImageId, Progress, StrPath

log = logging.getLogger("panopticeval")


class Rendered(NamedTuple):
    pictures: int
    photographs: int  # how many of the pictures lie over one


class _PicturePlan(NamedTuple):
    """What drawing an image needs beyond its mask."""

    name: str
    image_id: ImageId
    photograph: Path | None
    blank: Segmentation | None  # for a prediction without a mask


class RenderKeywords(PairKeywords, ImagesKeyword, StyleKeywords, total=False):
    pass


@public
def render_dataset(
    dataset: StrPath,
    output: StrPath,
    *,
    pred: StrPath | None = None,
    image_ids: Iterable[ImageId] | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[RenderKeywords],
) -> Rendered:
    """Fill the folder `output` with one PNG for each image, named as its truth mask is.

    With `pred`, the predictions are drawn instead. `options` say how to read, as for `score`, and
    how to draw, as for `Panoptic.render`.
    """
    style = pictures.style_of(
        {k: v for k, v in options.items() if k in StyleKeywords.__annotations__}
    )
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise PanopticEvalError(f"limit must be a whole number from 1 up, not {limit!r}.")
    reading, run = Reading.parse(options), Run(workers, progress)
    with run.refusing_all():
        truth = masks = open_truth(
            dataset, reading, run, with_predictions=pred is not None, pred=pred
        )
        has_mask = np.ones(len(truth), bool)
        if pred is not None:
            pairing = open_predictions(pred, truth, reading, run, "skip")
            masks, has_mask = pairing.pred, pairing.is_predicted
    refuse(run.findings)
    images = _chosen(truth, masks.path, has_mask, image_ids, limit)
    truth, masks = truth.take(images), masks.take(images)
    names, styles = _file_names(truth), pictures.truth_styles(truth)
    planned = []
    for at, name in enumerate(names):
        blank = _blank(truth, at) if masks.masks.contents[at] is None else None
        planned.append(_PicturePlan(name, truth.images.ids[at], truth.image_path(at), blank))
    with staged([Folder(Path(output), "picture", names)], overwrite=overwrite) as (folder,):
        work = partial(_draw, folder, styles, style)
        parts = map_batches(work, [masks], run, column=planned, effort=5)
        with contextlib.closing(parts):
            return Rendered(len(images), sum(parts))


def _draw(
    folder: Path,
    styles: pictures.Styles,
    style: pictures.Style,
    batch: Batch,
    planned: list[_PicturePlan],
) -> int:
    """Returns how many of the pictures lie over a photograph."""
    refuse(batch.report.findings)
    photographs, positions = 0, range(len(styles))
    for read, plan in zip(batch.masks(), planned, strict=True):
        mask = read or plan.blank
        assert mask is not None
        panoptic = checked_panoptic(mask, plan.image_id, batch.remap, positions, batch.report)
        photograph = pictures.photograph_at(plan.photograph, panoptic.shape)
        picture = pictures.draw_panoptic(panoptic, styles, photograph, style)
        save_mask(folder, plan.name, encode_picture(np.asarray(picture)), "picture")
        photographs += photograph is not None
    return photographs


def _chosen(
    truth: Dataset,
    masks: Path,
    has_mask: Array,
    image_ids: Iterable[ImageId] | None,
    limit: int | None,
) -> list[int]:
    """An image that was asked for by name is drawn or refused, and never skipped."""
    images = list(range(len(truth)))
    if image_ids is not None:
        wanted = [image_ids] if isinstance(image_ids, (int, str)) else list(image_ids)
        images = find_images(truth, wanted)
        if limit is not None and limit < len(images):
            raise PanopticEvalError(
                Phrase(Option("limit", limit), " would skip some of the images named.")
            )
    absent = [truth.images.ids[at] for at in images if not has_mask[at]]
    problem = f"{masks} has no mask for {counted(len(absent), 'image')}: {some(absent)}."
    if len(absent) == len(images) or (absent and image_ids is not None):
        raise PanopticEvalError(problem)
    if absent:
        log.warning("%s They are not drawn.", printable(problem))
    return [at for at in images if has_mask[at]][:limit]


def _blank(truth: Dataset, at: int) -> Segmentation:
    """A prediction without objects, at the truth's size."""
    listing = read_image(truth, at)
    assert listing is not None
    return Segmentation(Runs.filled(listing.runs.shape), listing.segments[:0])


def _file_names(truth: Dataset) -> list[str]:
    given = (name or truth.images.stem(at) for at, name in enumerate(truth.images.mask_names))
    names = [name if name.lower().endswith(".png") else f"{name}.png" for name in given]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise PanopticEvalError(
            f"{truth.path} gives {count} images the mask {name}, so their pictures would "
            "replace each other. Give each image its own file_name."
        )
    return names
