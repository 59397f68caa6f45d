"""The stored form of a streaming metric. Every release must go on reading each version.

It holds only dicts, lists, strings and numbers, so that `json` writes it and `torch.load` opens
it with `weights_only=True`. The tables are deflated, which also gives them a checksum.
"""

from __future__ import annotations

import base64
import itertools
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.panoptic import PostProcessing
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.schema.problems import problems
from panopticeval.scoring.streaming.ledger import Ledger, Named
from panopticeval.scoring.streaming.recorder import ImageRecord, entries, triples
from panopticeval.scoring.streaming.sides import ENTRY
from panopticeval.text import place

FORMAT_VERSION = 2  # has further options, whose defaults are what version 1 meant
Kind = Literal["image", "video"]
_HEAD = np.dtype(
    ("<u4", 7)
)  # a ImageRecord's three numbers, and the bytes in each of its four tables


class Setup(NamedTuple):
    """What two metrics must share for their records to mean the same."""

    kind: Kind
    categories: Categories
    options: Options

    def check_same(self, other: Setup) -> None:
        if self.kind != other.kind:
            raise PanopticEvalError("A video metric and an image metric cannot be combined.")
        if self.categories != other.categories:
            raise PanopticEvalError(
                "The metrics have different categories (ids, names, order or isthing). Build both "
                "from the same dataset or list."
            )
        theirs = vars(other.options)
        differing = [
            f"{k} {v!r:.80} and {theirs[k]!r:.80}"
            for k, v in vars(self.options).items()
            if v != theirs[k]
        ]
        if differing:
            raise PanopticEvalError(f"The metrics have different options: {'; '.join(differing)}.")


class _StoredCategories(BaseModel, from_attributes=True):
    ids: tuple[int, ...]
    indices: tuple[int, ...]
    names: tuple[str, ...]
    isthing: tuple[bool | None, ...]
    from_names: bool = False
    backgrounds: tuple[int, ...] = ()


class _State(BaseModel):
    format_version: Literal[1, 2]
    kind: Kind
    categories: _StoredCategories
    options: Options
    image_ids: list[int | str]  # of the first records; any further ones had no id
    videos: list[str | None]
    repeats: Annotated[int, Field(ge=0)]
    disputed: list[str]
    divided: list[str]
    heads: str
    tables: str
    post_processings: list[PostProcessing] = []


def dump(setup: Setup, ledger: Ledger) -> dict[str, Any]:
    named = list(ledger.named.values())
    records = [image.record for image in named] + ledger.unnamed
    heads = np.array([[*record[:3], *map(len, record[3:])] for record in records], _HEAD.base)
    return _State(
        format_version=2,
        **setup._asdict(),
        image_ids=[image.image_id for image in named],
        videos=[image.video for image in named],
        repeats=ledger.repeats,
        disputed=sorted(ledger.disputed),
        divided=sorted(ledger.divided),
        post_processings=sorted(ledger.post_processings, key=repr),
        heads=_packed(heads.tobytes()),
        tables=_packed(b"".join(table for record in records for table in record[3:])),
    ).model_dump(mode="json")


def load(stored: Any) -> tuple[Setup, Ledger]:
    version = stored.get("format_version") if isinstance(stored, Mapping) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise PanopticEvalError(f"This state has format version {version}. Upgrade panopticeval.")
    try:
        state = _State.model_validate(stored)
        return Setup(state.kind, Categories(**dict(state.categories)), state.options), _ledger(
            state
        )
    except ValidationError as error:
        path, problem = next(problems(error))
        reason = f"{place(*path) or 'it'} {problem}"
    except (ValueError, zlib.error) as error:
        reason = f"it is damaged ({error})."
    raise PanopticEvalError(f"This is not what a metric's state_dict() returned: {reason}")


def _ledger(state: _State) -> Ledger:
    heads = np.frombuffer(_unpacked(state.heads), _HEAD).astype(np.int64)
    data, words, sizes = _unpacked(state.tables), heads[:, 2], heads[:, 3:]
    _require(np.isin(words, (4, 8)).all() and sizes.sum() == len(data), "table sizes")
    whole = not (sizes[:, :2] % ENTRY.itemsize).any() and not (sizes.T[2:] % (3 * words)).any()
    _require(whole, "table sizes")
    cuts = itertools.pairwise([0, *np.cumsum(sizes).tolist()])
    tables = (data[start:stop] for start, stop in cuts)
    records = [ImageRecord(*head, *itertools.islice(tables, 4)) for head in heads[:, :3].tolist()]
    category = entries([table for r in records for table in (r.gt, r.pred)]).rows["category"]
    _require(((category >= 0) & (category < len(state.categories.ids))).all(), "categories")
    pairs = triples([record.pairs for record in records], words.tolist()).rows
    _require((pairs >= (0, 0, 1)).all(), "overlaps")
    named = {str(i.image_id): i for i in map(Named, state.image_ids, state.videos, records)}
    unnamed = records[len(named) :]
    _require(len(named) == len(state.image_ids) == len(state.videos), "image ids")
    _require(named.keys() >= set(state.disputed), "image ids")
    _require(state.kind == "image" or not (unnamed or None in state.videos), "video ids")
    sets = set(state.disputed), set(state.divided), set(state.post_processings)
    return Ledger(named, unnamed, state.repeats, *sets)


def _require(sound: Any, what: str) -> None:
    if not sound:
        raise ValueError(f"its {what} are inconsistent")


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text, validate=True))
