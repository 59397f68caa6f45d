"""How often the 95% interval of `compare` holds the true difference: python -m benchmarks.coverage

A population is a large pool of generated scenes with two models' predictions, so its true
difference is known. Each trial draws a validation set from it and bootstraps that set alone.
"""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import panopticeval as pe
from benchmarks import scenes
from panopticeval.metrics.averaging import Averaging
from panopticeval.metrics.bootstrap import paired_bootstrap
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.per_image import PerImage
from panopticeval.metrics.pq import mean, tally
from panopticeval.schema.categories import Categories
from panopticeval.schema.protocol_table import COCO
from panopticeval.typedefs import Array

Population = tuple[Evaluation, Evaluation]


class Coverage(NamedTuple):
    true_difference: float
    covered: float  # share of the trials
    width: float  # of the median interval


def population(count: int, flaws: tuple[float, float], seed: int = 0) -> Population:
    rng = np.random.default_rng(seed)
    truths = [scenes.scene(rng, 160, 120) for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.json") for name in ("gt", "a", "b")]
        for path, amount in zip(paths, (0, *flaws), strict=True):
            with pe.PanopticWriter(path, scenes.CATEGORIES) as writer:
                for image_id, truth in enumerate(truths):
                    predicted = amount and scenes.predict(truth, scenes.CATEGORIES, rng, amount)
                    writer.add(predicted or truth, image_id)
        a, b = (pe.score(paths[0], path).errors.evaluation for path in paths[1:])
    return a, b


def drawn(evaluation: Evaluation, images: Array) -> Evaluation:
    """These images, repeats included, as a dataset of their own."""
    taken = evaluation.take(images)
    return replace(taken, overlaps=replace(taken.overlaps, image_ids=list(range(len(images)))))


def long_tailed(models: Population, copies: int, kinds: int, seed: int = 0) -> Population:
    """Divide each category into `kinds`, whose frequencies fall as 1, 1/4, 1/9 and so on."""
    rng, base = np.random.default_rng(seed), models[0].categories
    images = np.tile(np.arange(len(models[0].overlaps.image_ids)), copies)
    odds = 1 / np.arange(1, kinds + 1) ** 2
    kind = rng.choice(kinds, (len(images), len(base)), p=odds / odds.sum())
    categories = Categories.from_records(
        {"id": at, "isthing": base.isthing[at // kinds]} for at in range(kinds * len(base))
    )
    a, b = (replace(drawn(model, images), categories=categories) for model in models)
    for side in (a.overlaps.gt, a.overlaps.pred, b.overlaps.gt, b.overlaps.pred):
        category = side.rows["category"]
        side.rows["category"] = category * kinds + kind[side.images, category]
    return a, b


def coverage(models: Population, images: int, trials: int, resamples: int = 1000) -> Coverage:
    a, b = (mean(tally(m.overlaps, m.matches, len(m.categories)).pq) for m in models)
    rng, intervals = np.random.default_rng(images), []
    for trial in range(trials):
        sample = rng.integers(len(models[0].overlaps.image_ids), size=images)
        pair = (PerImage.of(drawn(model, sample), Averaging.of(COCO)) for model in models)
        intervals.append(paired_bootstrap(*pair, resamples, trial).metrics["PQ"])
    low, high, _ = np.array(intervals).T
    return Coverage(b - a, np.mean((low <= b - a) & (b - a <= high)), np.median(high - low))


@click.command(help=__doc__)
@click.option("--trials", default=1000, show_default=True)
def main(trials: int) -> None:
    click.echo("| Categories | True B − A | Images | Covered | Width |\n|---|---|---|---|---|")
    for flaws in ((1.0, 1.0), (1.0, 0.6)):
        common = population(1000, flaws)
        for label, models, sizes in (
            ("9, all common", common, (10, 25, 100, 500)),
            ("135, most rare", long_tailed(common, 20, 15), (100, 500, 2000)),
        ):
            for images in sizes:
                true, covered, width = (100 * x for x in coverage(models, images, trials))
                click.echo(f"| {label} | {true:+.1f} | {images:,} | {covered:.1f}% | {width:.1f} |")


if __name__ == "__main__":
    main()
