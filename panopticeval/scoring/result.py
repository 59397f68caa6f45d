"""The result of an evaluation, and its JSON and CSV forms."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, fatal
from panopticeval.checks.read_input import ReadInput
from panopticeval.display import views
from panopticeval.io.files import read_json
from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import Table, csv_text, guarding_inputs, nulls
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.per_image import PerImage
from panopticeval.protocols import averaging_of
from panopticeval.schema.categories import match_names
from panopticeval.schema.options import Options
from panopticeval.typedefs import StrPath

if TYPE_CHECKING:
    from panopticeval.metrics.errors import Errors

FORMAT_VERSION = 2


class Displayed(Savable):
    """Shows as tables in a notebook, and saves as CSV too."""

    forms: ClassVar = {".json": "to_json", ".csv": "to_csv"}

    def _repr_html_(self) -> str:
        return views().scores_html(self)


class Group(NamedTuple):
    """Means over the `n` categories of a group that appeared; NaN where none did."""

    pq: float
    sq: float
    rq: float
    n: int


class Slice(NamedTuple):
    """The images that share a value, scored alone. `metrics` has the keys of `Result.metrics`."""

    images: int
    metrics: dict[str, float]

    @property
    def pq(self) -> float:
        return self.metrics["metrics/PQ"]


@dataclass(frozen=True)
class ClassResult:
    """One category's scores and counts: a row of `Result.per_class`."""

    id: int  # raw id in the truth JSON
    index: int  # place in `names`, or among the sorted ids
    name: str
    isthing: bool | None
    pq: float
    sq: float
    rq: float
    tp: int
    fp: int
    fn: int
    iou_sum: float
    extra: dict[str, float] = field(default_factory=dict)  # of further metrics, such as "iou"

    def to_dict(self) -> dict[str, Any]:
        return nulls({name: getattr(self, name) for name in _CLASS_FIELDS} | self.extra)


_CLASS_FIELDS = [column.name for column in fields(ClassResult)][:-1]


class PerClass:
    """The rows of all categories. Index it by name or by raw category id."""

    def __init__(self, rows: Sequence[ClassResult]) -> None:
        self._rows = tuple(rows)
        self._by_id = {row.id: row for row in rows}

    def __getitem__(self, key: int | str) -> ClassResult:
        if not isinstance(key, str):
            return self._by_id[key]
        report = Reporter([])
        found = match_names([key], {row.id: row.name for row in self._rows}, report)
        if report.findings:
            raise KeyError(f"several categories are named {key!r}; use the id")
        return self._by_id[found[key]]

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, str):
            return key in self._by_id
        try:
            self[key]
        except KeyError:
            return False
        return True

    def __iter__(self) -> Iterator[ClassResult]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"PerClass({len(self)} categories)"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """Scores as fractions, NaN where undefined. Two results are equal when their JSON is."""

    signature: str
    images: int
    metrics: dict[str, float]
    per_class: PerClass
    notices: list[Finding]
    details: dict[str, Any]  # further top-level keys of the JSON
    evaluation: Evaluation | None = None  # the overlaps behind it; absent once stored as JSON
    stored_counts: PerImage | None = None  # what JSON keeps of them, from format 2 on

    @property
    def pq(self) -> float:
        return self.metrics["metrics/PQ"]

    @property
    def sq(self) -> float:
        return self.metrics["metrics/SQ"]

    @property
    def rq(self) -> float:
        return self.metrics["metrics/RQ"]

    @property
    def all(self) -> Group:
        return self._group("")

    @property
    def things(self) -> Group:
        return self._group("_things")

    @property
    def stuff(self) -> Group:
        return self._group("_stuff")

    @property
    def official(self) -> dict[str, Any]:
        """Under a benchmark's protocol: its own keys, on its own scale. None is undefined."""
        return self.details.get("official", {})

    @property
    def groups(self) -> dict[str, Group]:
        """The groups of categories that the option `groups` named."""
        return {k: Group(**_nan_if_null(row)) for k, row in self.details.get("groups", {}).items()}

    @property
    def slices(self) -> dict[str, dict[str, Slice]]:
        """By each field that the option `by` named, and then by its value."""
        return {
            name: {k: Slice(row["images"], _nan_if_null(row["metrics"])) for k, row in rows.items()}
            for name, rows in self.details.get("slices", {}).items()
        }

    @property
    @guarding_inputs
    def per_image(self) -> Table:
        """Each image's own PQ, NaN where nothing is scored, and its values of the `by` fields."""
        counts = self.counts
        own = Table(image_id=list(counts.image_ids), pq=counts.pq.tolist())
        own.update({name: list(v) for name, v in counts.attributes.items() if name not in own})
        return own

    @cached_property
    def counts(self) -> PerImage:
        """What a comparison needs of each image."""
        if self.evaluation is not None:
            return PerImage.of(self.evaluation, averaging_of(self.evaluation.options))
        if self.stored_counts is None:
            raise PanopticEvalError(
                "A result saved by version 0.1 holds nothing of each image. Score it again."
            )
        return self.stored_counts

    @cached_property
    def errors(self) -> Errors:
        """Why PQ is not 1: the loss by cause, category, size, image and segment."""
        from panopticeval.metrics.errors import Errors

        if self.evaluation is None:
            raise PanopticEvalError(
                "A result opened from JSON has no segments to explain. Score again, or read "
                "details['errors'] if it was saved with the metric errors."
            )
        errors = Errors(self.evaluation)
        errors.documents_read = self.documents_read
        return errors

    def _group(self, suffix: str) -> Group:
        pq, sq, rq, n = (
            self.metrics[f"metrics/{k}{suffix}"] for k in ["PQ", "SQ", "RQ", "categories"]
        )
        return Group(pq, sq, rq, int(n))

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, in which undefined values are None."""
        document = {
            "format_version": 1,
            "signature": self.signature,
            "images": self.images,
            "metrics": nulls(self.metrics),
            "per_class": [row.to_dict() for row in self.per_class],
            "notices": [notice.to_dict() for notice in self.notices],
            **self.details,
        }
        if self.evaluation is None and self.stored_counts is None:
            return document  # format 2 only adds to format 1
        each = {"per_image": self.per_image.records(), "counts": self.counts.to_dict()}
        return document | {"format_version": FORMAT_VERSION, **each}

    def to_csv(self) -> str:
        """One row for each category."""
        rows = [row.to_dict() for row in self.per_class]
        return csv_text(list(rows[0]) if rows else _CLASS_FIELDS, (row.values() for row in rows))

    @classmethod
    def load(cls, path: StrPath) -> Result:
        """Open a result that `save` or `--output` wrote as JSON."""
        from panopticeval.schema.results import validate_result

        report = Reporter([], file=path)
        stored = validate_result(read_json(path, report), report)
        counts = None
        if stored.pop("format_version") > 1:
            image_ids = [row["image_id"] for row in stored.pop("per_image")]
            try:
                asked = {**stored.get("rules", {}), "protocol": stored["counts"]["protocol"]}
                averaging = averaging_of(Options.parse(**asked))
                counts = PerImage.from_dict(stored.pop("counts"), image_ids, averaging)
                if averaging.by_category and counts.terms.part_count != len(stored["per_class"]):
                    raise ValueError("its counts do not fit its categories")
                if any(map(math.isinf, counts.pq)):
                    raise ValueError("its counts give an infinite PQ")
            except (PanopticEvalError, ValueError, OverflowError, zlib.error) as error:
                raise fatal(report, rules.WRONG_STRUCTURE, f"is damaged: {error}.") from None
        rows = []
        for row in stored.pop("per_class"):
            values = _nan_if_null(row) | {"isthing": row["isthing"]}
            known = {name: values.pop(name) for name in _CLASS_FIELDS}
            rows.append(ClassResult(**known, extra=values))
        read = [ReadInput(**one) for one in stored.pop("read", ())]
        result = cls(
            stored.pop("signature"),
            stored.pop("images"),
            _nan_if_null(stored.pop("metrics")),
            PerClass(rows),
            stored.pop("notices"),
            stored,
            stored_counts=counts,
        )
        vars(result)["documents_read"] = [os.path.abspath(path)]
        vars(result)["read"] = read
        return result

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Result)
            and self.notices == other.notices
            and self.to_dict() | {"notices": None} == other.to_dict() | {"notices": None}
        )

    def __str__(self) -> str:
        return views().result_text(self)

    def __repr__(self) -> str:
        scores = f"pq={self.pq:.4f}, sq={self.sq:.4f}, rq={self.rq:.4f}"
        return f"Result({scores}, images={self.images}, notices={len(self.notices)})"


def _nan_if_null(values: dict[str, Any]) -> dict[str, Any]:
    return {key: math.nan if value is None else value for key, value in values.items()}
