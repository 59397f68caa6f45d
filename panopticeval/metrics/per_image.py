"""What a result keeps of each image: enough for its own PQ, and to compare two models."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.core.tables import Ragged
from panopticeval.metrics.averaging import Averaging, Terms
from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.metrics.pq import exact_sums, groups, mean, ratio
from panopticeval.metrics.truth_digest import truth_digest
from panopticeval.typedefs import Array, ImageId


@dataclass(frozen=True)
class PerImage:
    """Images are in their natural order, so those of two results of one truth line up."""

    image_ids: list[ImageId]
    terms: Terms  # by image
    protocol: str
    truth: str  # a digest that covers the image ids
    videos: list[int] | None  # of each image, numbered
    attributes: dict[str, list[str]]  # of each image, for the fields that were sliced
    members: dict[str, list[int]]  # the parts behind each key suffix, such as "_things"
    averaging: Averaging  # the protocol's

    @classmethod
    def of(cls, evaluation: Evaluation, averaging: Averaging) -> PerImage:
        options, image_ids = evaluation.options, evaluation.overlaps.image_ids
        terms, order = averaging.terms(evaluation), np.argsort(id_ranks(image_ids))
        members = {"": np.ones(terms.part_count, np.bool_)}
        if averaging.by_category:
            named = {f"_{name}": within for name, within in evaluation.named_groups.items()}
            members = groups(evaluation.categories) | named
        return cls(
            list(image_ids),
            terms,
            options.protocol,
            truth_digest(evaluation, with_ids=True),
            None if evaluation.clips is None else id_ranks(evaluation.clips).tolist(),
            {name: list(evaluation.attributes[name]) for name in evaluation.sliced_fields},
            {suffix: np.flatnonzero(within).tolist() for suffix, within in members.items()},
            averaging,
        ).take(order)

    @cached_property
    def _rows(self) -> Ragged:
        edges = np.searchsorted(self.terms.image, np.arange(len(self.image_ids) + 1))
        return Ragged(np.arange(len(self.terms.image)), edges)

    def take(self, images: Array) -> PerImage:
        """These images, in this order."""
        chosen, terms, places = self._rows.take(images), self.terms, images.tolist()
        part, values = terms.part[chosen.rows], terms.values.take(chosen.rows, axis=0)
        return replace(
            self,
            image_ids=[self.image_ids[at] for at in places],
            terms=Terms(chosen.images, part, values, terms.part_count),
            videos=self.videos and [self.videos[at] for at in places],
            attributes={k: [column[at] for at in places] for k, column in self.attributes.items()},
        )

    def in_parts_of(self, places: Array) -> PerImage:
        """With part `i` renumbered `places[i]`."""
        return replace(
            self,
            terms=self.terms._replace(part=places[self.terms.part]),
            members={key: sorted(places[own].tolist()) for key, own in self.members.items()},
        )

    def within(self, suffix: str = "") -> Array:
        """For each part: is it in that mean."""
        return np.isin(np.arange(self.terms.part_count), self.members[suffix])

    @property
    def pq(self) -> Array:
        """Each image's own: the mean over the parts that it scores, or NaN."""
        values = self.averaging.scores(self.terms.values)["PQ"]
        scored, count = self.within()[self.terms.part] & ~np.isnan(values), len(self.image_ids)
        image = self.terms.image[scored]
        return ratio(exact_sums(image, values[scored], count), np.bincount(image, minlength=count))

    def to_dict(self) -> dict[str, Any]:
        """All but the image ids. The terms are little-endian doubles, column after column."""
        terms = self.terms
        table = np.vstack([terms.part, terms.values.T]).astype("<f8", copy=False)
        return {
            "protocol": self.protocol,
            "truth": self.truth,
            "videos": self.videos,
            "attributes": self.attributes,
            "members": self.members,
            "parts": terms.part_count,
            "rows": np.diff(self._rows.offsets).tolist(),
            "terms": base64.b64encode(zlib.compress(table.tobytes(), 1)).decode(),
            "width": terms.values.shape[1],
        }

    @classmethod
    def from_dict(
        cls, stored: Mapping[str, Any], image_ids: Sequence[ImageId], averaging: Averaging
    ) -> PerImage:
        """Raises ValueError or zlib.error where the parts do not fit together."""
        shape = (1 + stored["width"], sum(stored["rows"]))
        unpacker = zlib.decompressobj()
        data = unpacker.decompress(base64.b64decode(stored["terms"]), 8 * shape[0] * shape[1] + 1)
        table = np.frombuffer(data, "<f8").reshape(shape)
        parts = np.concatenate([table[0], *stored["members"].values()])
        columns = [*stored["attributes"].values(), stored["videos"] or image_ids, stored["rows"]]
        sound = unpacker.eof and "" in stored["members"] and np.isfinite(table).all()
        sound = sound and ((parts >= 0) & (parts < stored["parts"])).all()
        if not sound or {len(column) for column in columns} != {len(image_ids)}:
            raise ValueError("its counts do not fit its images")
        image = np.repeat(np.arange(len(image_ids)), stored["rows"])
        terms = Terms(image, table[0].astype(np.int64), table[1:].T.copy(), stored["parts"])
        keys = ("protocol", "truth", "videos", "attributes", "members")
        protocol, truth, videos, attributes, members = (stored[key] for key in keys)
        return cls(list(image_ids), terms, protocol, truth, videos, attributes, members, averaging)


def losses(counts: PerImage) -> Array:
    """Each image's share of 1 - PQ."""
    terms, averaging = counts.terms, counts.averaging
    weight = averaging.weight(terms.values)
    totals = counts.within() * exact_sums(terms.part, weight, terms.part_count)
    lost = weight * (1 - averaging.scores(terms.values)["PQ"])
    shares = ratio(lost, totals[terms.part] * np.count_nonzero(totals))
    return exact_sums(terms.image, np.nan_to_num(shares), len(counts.image_ids))


def exchange_effects(own: PerImage, other: PerImage) -> Array:
    """For each image: how `own`'s PQ moves if that image alone is predicted as in `other`.

    It is 0 where PQ is undefined before or after.
    """
    ours, theirs, images = own.terms, other.terms, len(own.image_ids)
    changes = Terms.summed(
        np.append(ours.image, theirs.image),
        np.append(ours.part, theirs.part),
        np.concatenate([-ours.values, theirs.values]),
        ours.part_count,
    )
    columns = [exact_sums(ours.part, column, ours.part_count) for column in ours.values.T]
    sums, is_averaged = np.stack(columns, axis=-1), own.within()
    scores = np.where(is_averaged, own.averaging.scores(sums)["PQ"], np.nan)
    exchanged = own.averaging.scores(sums[changes.part] + changes.values)["PQ"]
    before, after = scores[changes.part], np.where(is_averaged[changes.part], exchanged, np.nan)
    gained = exact_sums(changes.image, np.nan_to_num(after) - np.nan_to_num(before), images)
    # A category that only this image has may join the mean, or leave it.
    joined = np.bincount(changes.image, np.isnan(before) * 1.0 - np.isnan(after), images)
    averaged = np.count_nonzero(~np.isnan(scores))
    return np.nan_to_num(ratio(gained - mean(scores) * joined, averaged + joined))
