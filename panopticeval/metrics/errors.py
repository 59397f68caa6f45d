"""Why PQ is not 1: the loss by cause, category, size, image and segment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.io.spreadsheet import Table
from panopticeval.metrics.causes import CAUSES, OUTLINE, UNSCORED, WRONG_CLASS, blame, partners
from panopticeval.metrics.evaluation import Evaluation, Figures, id_ranks
from panopticeval.metrics.pq import exact_sums
from panopticeval.metrics.variants import SIZES, size_edges, size_of
from panopticeval.typedefs import Array

_LISTED_IN_JSON = 20
_OUTCOMES = ("tp", "fn", "fp", "crowd", "ignored", "background")


class Errors:
    """The exact split of 1 - PQ. In each table but `confusions`, `cost` adds up to 1 - PQ.

    Costs are shares of today's loss, not the gain from a fix, which would change the weights.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.blame = evaluation, blame(evaluation)
        # Here and below, an array over all segments has the truth's first.
        self._cause = np.concatenate([self.blame.gt.cause, self.blame.pred.cause])
        self._cost = np.concatenate([self.blame.gt.cost, self.blame.pred.cost])

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each cause's part of 1 - PQ; NaN where PQ is undefined."""
        if not self.blame.scored.any():
            return dict.fromkeys(CAUSES, math.nan)
        sums = exact_sums(self._cause, self._cost, UNSCORED + 1).tolist()
        return dict(zip(CAUSES, sums, strict=False))

    @cached_property
    def by_cause(self) -> Table:
        """Each cause's cost, and how many segments of each side have it."""
        gt, pred = (
            np.bincount(side.cause, minlength=UNSCORED)[:UNSCORED].tolist()
            for side in (self.blame.gt, self.blame.pred)
        )
        return Table(cause=list(CAUSES), cost=list(self.shares.values()), gt=gt, pred=pred)

    @cached_property
    def by_category(self) -> Table:
        """In the order of `per_class`."""
        categories = self.evaluation.categories
        costs = self._split(self._column("category"), len(categories))
        return Table(category_id=list(categories.ids), category=list(categories.names), **costs)

    @cached_property
    def by_size(self) -> Table:
        return Table(size=list(SIZES), **self._split(self._sizes, len(SIZES)))

    @cached_property
    def by_image(self) -> Table:
        """The costliest image first."""
        image_ids = self.evaluation.overlaps.image_ids
        table = Table(image_id=list(image_ids), **self._split(self._images, len(image_ids)))
        return table.take(np.lexsort((id_ranks(image_ids), np.negative(table["cost"]))).tolist())

    @cached_property
    def confusions(self) -> Table:
        """Pairs of categories behind `wrong_class`, the commonest first."""
        overlaps, categories = self.evaluation.overlaps, self.evaluation.categories
        gt, pred, links, _ = self.blame
        g, p = links.gt[links.cause == WRONG_CLASS], links.pred[links.cause == WRONG_CLASS]
        keys = overlaps.gt.rows["category"][g] * len(categories) + overlaps.pred.rows["category"][p]
        cells, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        costs = exact_sums(inverse, gt.cost[g] + pred.cost[p], len(cells))
        truths, predicted = np.divmod(cells, len(categories))
        return Table(
            gt_category_id=_pick(categories.ids, truths),
            gt_category=_pick(categories.names, truths),
            pred_category_id=_pick(categories.ids, predicted),
            pred_category=_pick(categories.names, predicted),
            segments=counts.tolist(),
            cost=costs.tolist(),
        ).take(np.lexsort((cells, -costs, -counts)).tolist())

    @cached_property
    def segments(self) -> Table:
        """Every segment of both sides, by image id, side and segment id."""
        ranks = id_ranks(self.evaluation.overlaps.image_ids)[self._images]
        return self.describe(np.lexsort((self._column("id"), self._is_pred, ranks)))

    def describe(self, rows: Array) -> Table:
        """These rows of the truth's segments followed by the predicted ones."""
        categories, image_ids = self.evaluation.categories, self.evaluation.overlaps.image_ids
        ids, category = self._column("id"), self._column("category")
        cause, is_pred = self._cause[rows], self._is_pred[rows]
        partner, iou = (column[rows] for column in self.partners)
        outcome = np.where(cause == OUTLINE, 0, np.where(cause == UNSCORED, 3, 1) + is_pred)
        is_background = categories.is_background[category[rows]]
        outcome[is_background] = _OUTCOMES.index("background")
        areas = self._column("area")[rows].tolist()
        return Table(
            image_id=_pick(image_ids, self._images[rows]),
            side=_pick(("gt", "pred"), is_pred),
            segment_id=ids[rows].tolist(),
            category_id=_pick(categories.ids, category[rows]),
            category=_pick(categories.names, category[rows]),
            area=[int(area) if area.is_integer() else area for area in areas],
            size=_pick((*SIZES, None), np.where(is_background, -1, self._sizes[rows])),
            outcome=_pick(_OUTCOMES, outcome),
            cause=_pick((*CAUSES, None), cause),
            partner_id=np.where(partner < 0, np.array(None), ids[partner]).tolist(),
            partner_category=_pick((*categories.names, None), np.append(category, -1)[partner]),
            iou=iou.tolist(),
            cost=self._cost[rows].tolist(),
        )

    @cached_property
    def partners(self) -> tuple[Array, Array]:
        """Each segment's partner as a row of `describe`, and their IoU; or -1 and NaN."""
        overlaps, (gt, pred, links, _) = self.evaluation.overlaps, self.blame
        of_gt = partners(links.gt, overlaps.pred.rows["id"][links.pred], links, gt.cause)
        of_pred = partners(links.pred, overlaps.gt.rows["id"][links.gt], links, pred.cause)
        rows = [np.append(links.pred + len(of_gt), -1)[of_gt], np.append(links.gt, -1)[of_pred]]
        return np.concatenate(rows), np.append(links.iou, np.nan)[np.append(of_gt, of_pred)]

    def _split(self, groups: Array, count: int) -> dict[str, list[float]]:
        costly = np.flatnonzero(self._cost)
        cells = groups[costly] * len(CAUSES) + self._cause[costly]
        sums = exact_sums(cells, self._cost[costly], count * len(CAUSES)).reshape(-1, len(CAUSES))
        by_cause = dict(zip(CAUSES, sums.T.tolist(), strict=True))
        return {"cost": list(map(math.fsum, sums.tolist())), **by_cause}

    def _column(self, name: str) -> Array:
        overlaps = self.evaluation.overlaps
        return np.concatenate([overlaps.gt.rows[name], overlaps.pred.rows[name]])

    @property
    def _is_pred(self) -> Array:
        return np.repeat([0, 1], [len(self.blame.gt.cause), len(self.blame.pred.cause)])

    @property
    def _images(self) -> Array:
        overlaps = self.evaluation.overlaps
        return np.concatenate([overlaps.gt.images, overlaps.pred.images])

    @cached_property
    def _sizes(self) -> Array:
        overlaps, edges = self.evaluation.overlaps, size_edges(self.evaluation)
        return np.concatenate([size_of(overlaps.gt, edges), size_of(overlaps.pred, edges)])

    def __repr__(self) -> str:
        return f"Errors({', '.join(f'{c}={share:.4f}' for c, share in self.shares.items())})"


def error_figures(evaluation: Evaluation) -> Figures:
    errors = Errors(evaluation)
    details = {
        "errors": Table({cause: [share] for cause, share in errors.shares.items()}).records()[0],
        "errors_by_size": errors.by_size.records(),
        "size_edges": [None if math.isnan(edge) else edge for edge in size_edges(evaluation)],
        "confusions": errors.confusions.head(_LISTED_IN_JSON).records(),
        "worst_images": errors.by_image.head(_LISTED_IN_JSON).records(),
    }
    # A category's row speaks of its own PQ, which weighs 1/n in the mean.
    scale = np.where(errors.blame.scored, np.count_nonzero(errors.blame.scored), np.nan)
    per_class = {f"lost_{cause}": scale * errors.by_category[cause] for cause in CAUSES}
    return Figures(per_class=per_class, details=details)


def _pick(values: Sequence[Any], places: Array) -> list[Any]:
    return [values[place] for place in places.tolist()]
