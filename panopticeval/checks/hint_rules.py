"""Hints about a score that is right but probably not what was meant. Their codes are PE7xx."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks.findings import Reporter, Rule, counted
from panopticeval.core.counting import VOID
from panopticeval.core.matching import Matches
from panopticeval.core.tables import Overlaps

SHIFTED_IDS = Rule(
    "PE701",
    "shifted-ids",
    "warning",
    "Masks fit the truth well, but under consistently different categories.",
    "Check how the model's class indices become category ids. --pred-ids names reads a file's as "
    "indices of names; a dataset opened through data.yaml has indices, and through JSON raw ids.",
    pred="notice",
)
ROUGH_INTERVALS = Rule(
    "PE702",
    "rough-intervals",
    "info",
    "A comparison rests on so few images, overall or in many categories, that its intervals "
    "may cover the true difference less often than they say.",
    "Compare on more images before relying on a p-value near 0.05.",
    gt="notice",
)
VOID_BACKGROUND = Rule(
    "PE703",
    "void-background",
    "warning",
    "A truth without stuff is mostly void, and much is predicted there. Predictions on void cost "
    "nothing, so outlines that are too wide and invented objects go unpunished.",
    "If those pixels are background and not unlabelled, give them a stuff category in truth and "
    "prediction (convert --background NAME), and read PQ_things.",
    gt="notice",
)


def check_void_background(overlaps: Overlaps, matches: Matches, report: Reporter) -> None:
    """For a truth without stuff: instance maps use 0 for background, which PQ takes for void."""
    pixels, predicted = overlaps.pairs.pixels, overlaps.pred.rows["area"].sum()
    void, excused = pixels[overlaps.pairs.gt == VOID].sum(), matches.on_void.sum()
    if 2 * void > pixels.sum() and 50 * excused > predicted:
        message = (
            f"{void / pixels.sum():.0%} of the truth is void, and the {excused / predicted:.0%} "
            "of predicted pixels that lie there cost nothing."
        )
        report(VOID_BACKGROUND, message)


def check_shifted_ids(
    overlaps: Overlaps, matches: Matches, names: Sequence[str], report: Reporter
) -> None:
    """Report categories that are mostly predicted as one other, which is mostly used for them.

    The second half keeps quiet about an untrained model that gives every mask one label.
    """
    gt, pairs, count = overlaps.gt.rows, overlaps.pairs, len(names)
    fits = np.flatnonzero(matches.pair_iou > 0.5)
    fits = fits[~gt["crowd"][pairs.gt[fits]]]
    truths = gt["category"][pairs.gt[fits]]
    labels = overlaps.pred.rows["category"][pairs.pred[fits]]
    cells, sizes = np.unique(truths * count + labels, return_counts=True)
    truth, label = np.divmod(cells, count)
    rivals = np.maximum(np.bincount(truths)[truth], np.bincount(labels)[label])
    moved = (truth != label) & (2 * sizes > rivals)
    if not moved.any():
        return
    steps = label - truth
    step = int(np.bincount(steps[moved] + count).argmax()) - count
    in_step = moved & (steps == step)
    # One segment shows nothing consistent, unless other categories moved just as far.
    moved &= (sizes > 1) | (in_step & (in_step.sum() > 2))
    total = int(sizes[moved].sum())
    widespread = moved.sum() > 1 and 4 * total >= len(fits)
    if not (widespread or total >= max(5, 0.9 * len(fits))) or 10 * total < len(gt):
        return
    examples = ", ".join(
        f"{names[truth[at]]!r} as {names[label[at]]!r}"
        for at in np.flatnonzero(moved)[np.argsort(-sizes[moved], kind="stable")[:3]]
    )
    message = (
        f"the category ids look shifted: {total:,} of the {len(fits):,} masks that fit the truth "
        f"consistently carry another category ({examples})."
    )
    if 2 * sizes[moved & in_step].sum() > total:
        places = f"{counted(abs(step), 'place')} {'later' if step > 0 else 'earlier'}"
        message += f" Most are {places} among the categories."
    report(SHIFTED_IDS, message)
