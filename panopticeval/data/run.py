"""What a command passes along while it works."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

from panopticeval.checks.findings import Finding, Protocol, Refused, refuse
from panopticeval.typedefs import Progress


@dataclass(frozen=True)
class Run:
    """Where masks are read, who is told of the progress, and what has been found so far."""

    workers: int | None = None
    progress: Progress | None = None
    executor: Executor | None = None
    findings: list[Finding] = field(default_factory=list)

    def passes(self, sizes: Sequence[int]) -> list[Run]:
        """A run for each of several passes, whose progress adds up to the sum of their sizes."""
        starts = itertools.accumulate(sizes[:-1], initial=0)
        return [replace(self, progress=partial(self._advance, at, sum(sizes))) for at in starts]

    def _advance(self, before: int, total: int, done: int, _: int) -> None:
        if self.progress is not None:
            self.progress(before + done, total)

    def with_findings(self, *findings: Finding) -> Run:
        """The same run, with a list of its own that holds only these."""
        return replace(self, findings=list(findings))

    @contextlib.contextmanager
    def refusing_all(self, protocol: Protocol = "default") -> Iterator[None]:
        """Where the block is refused, refuse with every defect found so far."""
        try:
            yield
        except Refused:
            refuse(self.findings, protocol)
            raise

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Where the block is refused, that only adds to the findings."""
        try:
            yield
        except Refused as error:
            self.findings.extend(error.findings)
