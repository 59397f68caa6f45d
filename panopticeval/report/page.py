"""The HTML report: one file, which loads nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.reading import PairKeywords, Reading
from panopticeval.io.outputs import check_free, write_text
from panopticeval.io.saving import output_suffix
from panopticeval.report.cards import image_listing, suspect_listing
from panopticeval.report.examples import Examples
from panopticeval.report.fonts import family_of
from panopticeval.report.listing import image_names
from panopticeval.report.panels import packed
from panopticeval.report.scenes import PAGE_BYTES, ROW_BYTES, as_list
from panopticeval.report.sections import Shown, headline_comparison, ranked_images, section_values
from panopticeval.report.templating import distinct_names, render
from panopticeval.schema.options import Options, ScoringKeywords
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.scoring.compare import score_each
from panopticeval.scoring.comparison import RESAMPLES, Comparison, check_resampling, compare_results
from panopticeval.scoring.result import Result
from panopticeval.scoring.score import WorkerKeywords
from panopticeval.text import counted
from panopticeval.typedefs import ImageId, StrPath

_IMAGES = 12
_LIST_BYTES = 1_500_000  # of the images, and of the suspects


class ReportKeywords(PairKeywords, ScoringKeywords, WorkerKeywords, total=False):
    pass


@public
def write_report(  # type: ignore[misc]  # `category` widens the option of label maps
    gt: StrPath,
    pred: StrPath,
    pred_b: StrPath | None = None,
    *,
    output: StrPath,
    category: str | int | Sequence[str | int] | None = None,
    image: ImageId | Sequence[ImageId] | None = None,
    title: str | None = None,
    images: int | None = None,
    photographs: bool = True,
    font: StrPath | None = None,
    pred_b_dir: StrPath | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    overwrite: bool = False,
    **keywords: Unpack[ReportKeywords],
) -> Result | Comparison:
    """Write a page that explains `pred`, or compares it with `pred_b`, and return the scores.

    `category` limits the page to those categories, and `image` scores only those images. It shows
    examples of faults, and the `images` costliest or most changed images whole: by default 12, or
    fewer where the page would pass 10 MB. Other keywords are those of `score`.
    """
    if images is not None and (not isinstance(images, int) or images < 0):
        raise PanopticEvalError(f"images must be a whole number from 0 up, not {images!r}.")
    if (protocol := keywords.get("protocol")) in BENCHMARKS:
        raise PanopticEvalError(
            f"A report explains errors under COCO's rules, not {protocol}'s.",
            Phrase(
                "To read that benchmark's files for one, pass ",
                Option("from_format", protocol),
                ".",
            ),
        )
    if changed := Options.among(keywords).changed_rules:
        raise PanopticEvalError(
            Phrase(
                "A report explains errors under COCO's rules, not with ", Option(min(changed)), "."
            ),
            "For the causes of lost PQ under other rules, score with `errors` as a metric.",
        )
    check_resampling(resamples, seed)
    output_suffix(output, [".html"])
    family = font and re.sub(r"[^\w -]", "", family_of(os.fspath(font)))
    sources = [
        (pred, keywords.get("pred_dir")),
        *([] if pred_b is None else [(pred_b, pred_b_dir)]),
    ]
    check_free([output], overwrite=overwrite)
    options: dict[str, Any] = {**keywords, "pred_dir": None}
    wanted, image_ids = as_list(category), as_list(image)
    if len(wanted) == 1 and _names_label_maps(options):
        options["category"] = wanted.pop()
    if image_ids:
        if options.get("keep_images") is not None:
            ways = ("with ", Option("image"), " or with ", Option("keep_images"))
            raise PanopticEvalError(Phrase("Choose images in one way: ", *ways, "."))
        options["keep_images"] = image_ids
    truth, scored = score_each(gt, sources, options, also=["size", "errors"])
    results, comparison = [model.result for model in scored], None
    if pred_b is not None:
        comparison = compare_results(
            results[0], results[1], resamples=resamples, seed=seed, workers=keywords.get("workers")
        )
    categories, only = truth.categories, None
    if wanted:
        only = np.isin(categories.ids, categories.require(wanted, os.fspath(gt)))
    models = [Shown(result, letter, only) for result, letter in zip(results, "AB", strict=False)]
    count = images if images is not None else len(truth) if image_ids else _IMAGES
    headline = headline_comparison(models[0], comparison)
    ranked = ranked_images(models[0], (headline or models[0].errors).by_image)
    key = "delta" if comparison else "cost"
    gallery = [image for image in list(ranked)[:count] if ranked[image][key] or image_ids]
    witness = max(models, key=lambda model: model.result.pq)
    examples = Examples(
        truth if photographs else replace(truth, image_folders=()),
        [model.predictions for model in scored],
        [model.errors for model in models],
        np.nan_to_num([row.pq for row in results[-1].per_class]),
        models.index(witness),
    )
    rows = len(models[0].rows) + sum(map(len, results[0].slices.values()))
    names = image_names(truth.take(examples.scored.tolist()))
    suspects = suspect_listing(witness.errors, names, _LIST_BYTES)
    listed = image_listing(ranked, names, _LIST_BYTES)
    room = PAGE_BYTES - ROW_BYTES * len(models) * rows - len(suspects.data) - len(listed.data)
    exhibits = examples.exhibits(
        gallery, room, is_fixed=images is not None, workers=keywords.get("workers")
    )
    page = render(
        "report.html",
        title=title,
        font=family,
        truth_name=truth.path.name,
        names=distinct_names([Path(source) for source, _ in sources]),
        only_images=image_ids and counted(results[0].images, "image"),
        witness=witness,
        suspects=suspects,
        images=listed,
        image_names=names,
        pictured_images={row: (number, []) for row, number in enumerate(exhibits.whole.values())},
        exhibits=exhibits,
        index=packed(exhibits.listed),
        pictures=exhibits.pictures,
        headline=headline,
        gallery={image: ranked[image] for image in exhibits.whole},
        **section_values(models, comparison),
    )
    write_text(output, page, overwrite=overwrite)
    return comparison or results[0]


def _names_label_maps(options: dict[str, Any]) -> bool:
    """Label maps without classes take the name of their one category from `category`."""
    has_classes = any(options.get(key) is not None for key in ("class_dir", "divisor"))
    takes_category = any("category" in kind.options for kind in Reading.parse(options).formats)
    return takes_category and not has_classes and not options.get("pred_class_dir")
