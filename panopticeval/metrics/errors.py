"""Why PQ is not 1: the loss by cause, category, size, image and segment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.io.spreadsheet import Table, guarding_inputs
from panopticeval.metrics.causes import CAUSES, OUTLINE, UNSCORED, WRONG_CLASS, blame, partners
from panopticeval.metrics.evaluation import Evaluation, Figures, id_ranks
from panopticeval.metrics.pq import exact_sums
from panopticeval.metrics.suspects import SUSPICIONS, Suspects, find_suspects
from panopticeval.metrics.variants import SIZES, size_edges, size_of
from panopticeval.typedefs import Array

_LISTED_IN_JSON = 20
OUTCOMES = ("tp", "fn", "fp", "crowd", "ignored", "background")


class Errors:
    """The exact split of 1 - PQ. In each table but `confusions`, `cost` adds up to 1 - PQ,
    less `absent`.

    Costs are shares of today's loss, not the gain from a fix, which would change the weights.
    With `only`, a flag for each category, they split the loss in the mean of those alone.
    """

    documents_read: Sequence[str] = ()  # those of its result

    def __init__(self, evaluation: Evaluation, only: Array | None = None) -> None:
        self.evaluation, self.blame = evaluation, blame(evaluation)
        # Here and below, an array over all segments has the truth's first.
        self.causes = np.concatenate([self.blame.gt.cause, self.blame.pred.cause])
        self.costs = np.concatenate([self.blame.gt.cost, self.blame.pred.cost])
        self._only = np.ones(len(evaluation.categories), bool) if only is None else only
        self._scored = int(np.count_nonzero(self.blame.scored & self._only))
        # The part of 1 - PQ from classes that score 0 for being absent, which no segment bears.
        self.absent = math.fsum(self.blame.absent[self._only].tolist())
        if only is not None:
            scale = np.count_nonzero(self.blame.scored) / max(1, self._scored)
            self.costs *= scale * only[self.column("category")]
            self.absent *= scale

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each cause's part of 1 - PQ; NaN where PQ is undefined."""
        if not self._scored:
            return dict.fromkeys(CAUSES, math.nan)
        sums = exact_sums(self.causes, self.costs, UNSCORED + 1).tolist()
        return dict(zip(CAUSES, sums, strict=False))

    @cached_property
    @guarding_inputs
    def by_cause(self) -> Table:
        """Each cause's cost, and how many segments of each side have it."""
        counted = self._only[self.column("category")]
        gt, pred = (
            np.bincount(self.causes, counted & side, UNSCORED)[:UNSCORED].astype(int).tolist()
            for side in (self._is_pred == 0, self._is_pred == 1)
        )
        return Table(cause=list(CAUSES), cost=list(self.shares.values()), gt=gt, pred=pred)

    @cached_property
    @guarding_inputs
    def by_category(self) -> Table:
        """In the order of `per_class`."""
        categories = self.evaluation.categories
        costs = self._split(self.column("category"), len(categories))
        return Table(category_id=list(categories.ids), category=list(categories.names), **costs)

    @cached_property
    @guarding_inputs
    def by_size(self) -> Table:
        return Table(size=list(SIZES), **self._split(self.sizes, len(SIZES)))

    @cached_property
    @guarding_inputs
    def by_image(self) -> Table:
        """The costliest image first."""
        image_ids = self.evaluation.overlaps.image_ids
        table = Table(image_id=list(image_ids), **self._split(self.images, len(image_ids)))
        return table.take(np.lexsort((id_ranks(image_ids), np.negative(table["cost"]))).tolist())

    @cached_property
    @guarding_inputs
    def confusions(self) -> Table:
        """Pairs of categories behind `wrong_class`, the commonest first."""
        overlaps, categories = self.evaluation.overlaps, self.evaluation.categories
        links, category = self.blame.links, self.column("category")
        g, p = links.gt, links.pred + len(overlaps.gt.rows)
        wrong = (links.cause == WRONG_CLASS) & (self._only[category[g]] | self._only[category[p]])
        g, p = g[wrong], p[wrong]
        keys = category[g] * len(categories) + category[p]
        cells, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        costs = exact_sums(inverse, self.costs[g] + self.costs[p], len(cells))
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
    @guarding_inputs
    def segments(self) -> Table:
        """Every segment of both sides, by image id, side and segment id."""
        ranks = id_ranks(self.evaluation.overlaps.image_ids)[self.images]
        return self.describe(np.lexsort((self.column("id"), self._is_pred, ranks)))

    @cached_property
    @guarding_inputs
    def suspects(self) -> Table:
        """Probably wrong labels: confident predictions that the truth lacks or names otherwise.
        The likeliest first, with the columns of `segments`. Empty without scores."""
        return self._suspects(self.suspected.is_likely)

    @cached_property
    @guarding_inputs
    def all_suspects(self) -> Table:
        """As `suspects`, with those of a low score, no score or a tiny area too."""
        return self._suspects(slice(None))

    def _suspects(self, kept: Array | slice) -> Table:
        rows, suspicion = self.suspected.rows[kept], self.suspected.suspicion[kept]
        table = self.describe(rows + len(self.blame.gt.cause))
        scores = self.evaluation.overlaps.pred.rows["score"][rows].tolist()
        return Table(suspicion=_pick(SUSPICIONS, suspicion), score=scores, **table)

    @cached_property
    def suspected(self) -> Suspects:
        found = find_suspects(self.evaluation, self.blame)
        rows, only = found.rows + len(self.blame.gt.cause), self._only[self.column("category")]
        is_renamed = self.causes[rows] == WRONG_CLASS
        wanted = only[rows] | is_renamed & only[self.partners[0][rows]]
        return Suspects(*(column[wanted] for column in found))

    @cached_property
    def outcomes(self) -> Array:
        """Each segment's place in OUTCOMES."""
        is_crowd = self.column("crowd") & (self._is_pred == 0)
        unmatched = np.where(self.causes == UNSCORED, 4 - is_crowd, 1 + self._is_pred)
        outcomes = np.where(self.causes == OUTLINE, 0, unmatched)
        is_background = self.evaluation.categories.is_background[self.column("category")]
        return np.where(is_background, OUTCOMES.index("background"), outcomes)

    @guarding_inputs
    def describe(self, rows: Array) -> Table:
        """These rows of the truth's segments followed by the predicted ones."""
        categories, image_ids = self.evaluation.categories, self.evaluation.overlaps.image_ids
        ids, category = self.column("id"), self.column("category")
        cause, is_pred = self.causes[rows], self._is_pred[rows]
        partner, iou = (column[rows] for column in self.partners)
        is_background = categories.is_background[category[rows]]
        areas = self.column("area")[rows].tolist()
        return Table(
            image_id=_pick(image_ids, self.images[rows]),
            side=_pick(("gt", "pred"), is_pred),
            segment_id=ids[rows].tolist(),
            category_id=_pick(categories.ids, category[rows]),
            category=_pick(categories.names, category[rows]),
            area=[int(area) if area.is_integer() else area for area in areas],
            size=_pick((*SIZES, None), np.where(is_background, -1, self.sizes[rows])),
            outcome=_pick(OUTCOMES, self.outcomes[rows]),
            cause=_pick((*CAUSES, None), cause),
            partner_id=np.where(partner < 0, np.array(None), ids[partner]).tolist(),
            partner_category=_pick((*categories.names, None), np.append(category, -1)[partner]),
            iou=iou.tolist(),
            cost=self.costs[rows].tolist(),
        )

    @cached_property
    def partners(self) -> tuple[Array, Array]:
        """Each segment's partner as a row of `describe`, and their IoU; or -1 and NaN."""
        overlaps, (gt, pred, links, *_) = self.evaluation.overlaps, self.blame
        of_gt = partners(links.gt, overlaps.pred.rows["id"][links.pred], links, gt.cause)
        of_pred = partners(links.pred, overlaps.gt.rows["id"][links.gt], links, pred.cause)
        rows = [np.append(links.pred + len(of_gt), -1)[of_gt], np.append(links.gt, -1)[of_pred]]
        return np.concatenate(rows), np.append(links.iou, np.nan)[np.append(of_gt, of_pred)]

    def _split(self, groups: Array, count: int) -> dict[str, list[float]]:
        costly = np.flatnonzero(self.costs)
        cells = groups[costly] * len(CAUSES) + self.causes[costly]
        sums = exact_sums(cells, self.costs[costly], count * len(CAUSES)).reshape(-1, len(CAUSES))
        by_cause = dict(zip(CAUSES, sums.T.tolist(), strict=True))
        return {"cost": list(map(math.fsum, sums.tolist())), **by_cause}

    def column(self, name: str) -> Array:
        overlaps = self.evaluation.overlaps
        return np.concatenate([overlaps.gt.rows[name], overlaps.pred.rows[name]])

    @property
    def _is_pred(self) -> Array:
        return np.repeat([0, 1], [len(self.blame.gt.cause), len(self.blame.pred.cause)])

    @property
    def images(self) -> Array:
        overlaps = self.evaluation.overlaps
        return np.concatenate([overlaps.gt.images, overlaps.pred.images])

    @cached_property
    def sizes(self) -> Array:
        overlaps, edges = self.evaluation.overlaps, size_edges(self.evaluation)
        return np.concatenate([size_of(overlaps.gt, edges), size_of(overlaps.pred, edges)])

    def __repr__(self) -> str:
        return f"Errors({', '.join(f'{c}={share:.4f}' for c, share in self.shares.items())})"


def error_figures(evaluation: Evaluation) -> Figures:
    errors = Errors(evaluation)
    details: dict[str, Any] = {
        "errors": Table({cause: [share] for cause, share in errors.shares.items()}).records()[0],
        "errors_by_size": errors.by_size.records(),
        "size_edges": [None if math.isnan(edge) else edge for edge in size_edges(evaluation)],
        "confusions": errors.confusions.head(_LISTED_IN_JSON).records(),
        "worst_images": errors.by_image.head(_LISTED_IN_JSON).records(),
    }
    rules = evaluation.options.rules
    if rules.absent_class == "zero":
        details["errors_absent"] = errors.absent
    if rules.averaging == "per-image":  # PQ is then no mean of the categories' own
        return Figures(details=details)
    # A category's row speaks of its own PQ, which weighs 1/n in the mean.
    scale = np.where(errors.blame.scored, np.count_nonzero(errors.blame.scored), np.nan)
    per_class = {f"lost_{cause}": scale * errors.by_category[cause] for cause in CAUSES}
    return Figures(per_class=per_class, details=details)


def _pick(values: Sequence[Any], places: Array) -> list[Any]:
    return [values[place] for place in places.tolist()]
