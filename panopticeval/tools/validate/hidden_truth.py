"""Check a submission against a truth that its author must not learn about.

Findings about predictions use only the truth's image ids, sizes and categories. So it is enough to
leave out those about the truth, and to see that its files are never read as predictions.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.dataset import Dataset
from panopticeval.typedefs import StrPath


def unreadable_truth() -> PanopticEvalError:
    return PanopticEvalError(
        "The truth cannot be read, so the predictions were not checked.",
        Phrase("Its owner can see why by leaving out ", Option("hide_truth", True), "."),
    )


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """The reason for a failure may quote the truth."""
    try:
        yield
    except (PanopticEvalError, OSError):
        raise unreadable_truth() from None


def check_apart(paths: Iterable[StrPath], truths: Sequence[Dataset]) -> None:
    """Through a link or a `file_name`, a submission could have the truth's masks described."""
    hidden = {os.path.realpath(path) for truth in truths for path in truth.files()}
    if any(os.path.realpath(path) in hidden for path in paths):
        raise PanopticEvalError("The predictions name a file of the truth. Submit your own files.")
