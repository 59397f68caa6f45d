"""Hints about a score that is right but probably not what was meant."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import VOID
from panopticeval.core.matching import Matches
from panopticeval.core.tables import Overlaps, Pairs, Ragged
from panopticeval.text import counted
from panopticeval.typedefs import Array


def check_matchable(
    segments: Ragged, is_stuff: Array, is_background: Array, report: Reporter
) -> None:
    """Report a truth with nothing to match. Categories in `segments` are positions."""
    category, crowd = segments.rows["category"], segments.rows["crowd"]
    things = ~is_stuff[category]
    if things.any() and crowd[things].all():
        crowds = counted(int(things.sum()), "crowd")
        report(rules.NOTHING_TO_MATCH, f"the truth's things are {crowds}, and no single object.")
    elif (crowd | is_background[category]).all():
        report(rules.NOTHING_TO_MATCH, "the truth has no segment that could be matched.")


def check_void_background(
    pairs: Pairs, pq: float, pq_as_background: float, report: Reporter
) -> None:
    """For a truth without stuff: instance maps use 0 for background, which PQ takes for void."""
    # A little void is more likely what it claims to be, such as unlabelled rims.
    is_little = 10 * pairs.pixels[pairs.gt == VOID].sum() < pairs.pixels.sum()
    if pq - pq_as_background >= (0.05 if is_little else 0.01):
        message = (
            f"predictions on void cost nothing. If void were background, PQ would be "
            f"{100 * pq_as_background:.1f} and not {100 * pq:.1f}."
        )
        report(rules.VOID_BACKGROUND, message)


def check_shifted_ids(
    overlaps: Overlaps,
    matches: Matches,
    names: Sequence[str],
    is_background: Array,
    report: Reporter,
) -> None:
    """Report categories that are mostly predicted as one other, which is mostly used for them.

    The second half keeps quiet about an untrained model that gives every mask one label.
    """
    gt, pairs, count = overlaps.gt.rows, overlaps.pairs, len(names)
    fits = np.flatnonzero(matches.pair_iou > 0.5)
    truth_count = np.count_nonzero(~is_background[gt["category"]])
    if 10 * (len(fits) - np.count_nonzero(matches.matched)) < truth_count:
        return  # too few carry another category, which is the usual case
    truths = gt["category"][pairs.gt[fits]]
    labels = overlaps.pred.rows["category"][pairs.pred[fits]]
    kept = ~(gt["crowd"][pairs.gt[fits]] | is_background[truths] | is_background[labels])
    fits, truths, labels = fits[kept], truths[kept], labels[kept]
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
    if not (widespread or total >= max(5, 0.9 * len(fits))) or 10 * total < truth_count:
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
