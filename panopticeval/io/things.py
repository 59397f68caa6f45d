"""Which of a caller's categories are things. Read for every image, so without Pydantic."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Container, Iterable
from typing import Any

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.text import some


def thing_flags(categories: Any) -> dict[int, bool]:
    """`isthing` by category id, in the given order, from COCO dicts or a PanopticDataset."""
    with contextlib.suppress(KeyError, TypeError):
        if hasattr(categories, "truth"):
            categories = categories.truth.categories
            flags = dict(zip(categories.memory_ids, categories.isthing, strict=True))
        else:
            flags = {operator.index(record["id"]): record["isthing"] for record in categories}
        if 0 < len(flags) == len(categories) and set(flags.values()) <= {0, 1}:
            return flags
    raise PanopticEvalError(
        "categories must be a dataset or a list of COCO category dicts, each with its own "
        "integer id, and with isthing 1 or 0."
    )


def check_known(category_ids: Iterable[int], known: Container[int], advice: str = "") -> None:
    if unknown := sorted({i for i in category_ids if i not in known}):
        message = f"The mask has class {some(unknown)}, which the categories lack. {advice}"
        raise PanopticEvalError(message.strip())
