"""Hints about a score that is right but probably not what was meant."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import VOID
from panopticeval.core.matching import Matches
from panopticeval.core.tables import Overlaps
from panopticeval.text import counted


def check_void_background(overlaps: Overlaps, matches: Matches, report: Reporter) -> None:
    """For a truth without stuff: instance maps use 0 for background, which PQ takes for void."""
    pixels, predicted = overlaps.pairs.pixels, overlaps.pred.rows["area"].sum()
    void, excused = pixels[overlaps.pairs.gt == VOID].sum(), matches.on_void.sum()
    if 2 * void > pixels.sum() and 50 * excused > predicted:
        message = (
            f"{void / pixels.sum():.0%} of the truth is void, and the {excused / predicted:.0%} "
            "of predicted pixels that lie there cost nothing."
        )
        report(rules.VOID_BACKGROUND, message)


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
    report(rules.SHIFTED_IDS, message)
