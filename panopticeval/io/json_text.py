"""JSON text in pieces, so that each record is encoded by the worker that made it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from panopticeval.checks.findings import PanopticEvalError


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise PanopticEvalError(f"A {type(value).__name__} cannot be written as JSON.")


json_text = json.JSONEncoder(separators=(",", ":"), default=plain).encode


def json_list(texts: Iterable[str]) -> str:
    """A JSON list of values that are already text, one on each line."""
    return "".join(["[\n", ",\n".join(texts), "\n]"])
