"""The outcomes of validate, repair and stats as plain text."""

from __future__ import annotations

import itertools
import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter, describe
from panopticeval.report.plain_text import KINDS, percent, table
from panopticeval.text import counted, printable

if TYPE_CHECKING:
    from panopticeval.tools.repair.mending import Change
    from panopticeval.tools.repair.repairing import Repair
    from panopticeval.tools.stats import CategoryStats, Stats
    from panopticeval.tools.validate.validation import Validation

_EXAMPLES = 3
_HEADINGS = {"info": "Notes", "warning": "Warnings", "error": "Errors"}  # the worst ends up in view
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
_FLAGS = {
    rules.UNLISTED_SEGMENT.code: "--void-unlisted makes unlisted pixels void; --swap-red-blue "
    "mends masks in BGR order.",
    rules.TRUTH_LISTS_VOID.code: "--renumber-zero gives a listed id 0 another id.",
}


def validation_text(result: Validation, *, strict: bool = False) -> str:
    return "\n\n".join([*_sections(result.findings), _verdict(result, strict)])


def validation_commands(result: Validation, *, strict: bool = False) -> str:
    """GitHub's workflow commands. It shows only the first few, so the worst come first."""
    lines, root = [], Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for severity, level in (("error", "error"), ("warning", "warning"), ("info", "notice")):
        for finding in result.of_severity(severity):  # type: ignore[arg-type]
            keys = {"title": f"{finding.code} {finding.name}"}
            path = Path(os.path.realpath(finding.file)) if finding.file else None
            if path is not None and path.is_relative_to(root):
                keys["file"] = printable(path.relative_to(root).as_posix())
            where = ",".join(f"{key}={text.translate(_IN_PROPERTY)}" for key, text in keys.items())
            message = f"{finding.located_message} {printable(finding.remedy)}"
            lines.append(f"::{level} {where}::{message.replace('%', '%25')}")
    return "\n".join([*lines, _verdict(result, strict)])


def _verdict(result: Validation, strict: bool) -> str:
    verdict = "Passed" if result.passed(strict=strict) else "Failed"
    line = f"{verdict}: {_tally(result.findings)} in {counted(result.masks, 'mask')}."
    if result.known is None:
        return line
    return f"{line} In the baseline: {result.known:,} still there, {result.fixed:,} gone."


def repair_text(result: Repair) -> str:
    blocks = [_section("Changed", _changes(result.changes))] if result.changes else []
    blocks += _sections(result.remaining, " not mended")
    codes = {finding.code for finding in result.remaining}
    blocks += [hint for code, hint in _FLAGS.items() if code in codes]
    made = f"{counted(len(result.changes), 'change')}; {_tally(result.remaining)} left"
    is_part = result.split and result.path.suffix.lower() == ".json"
    split = f" from the split {result.split} alone" if is_part else ""
    return "\n\n".join([*blocks, printable(f"Wrote {result.path}{split}: {made}.")])


def stats_text(result: Stats) -> str:
    header = ["Category", "Kind", "Id", "Images", "Segments"]
    header += [*(f"in {name}" for name in result.splits), "Crowds", "Pixels %"]
    shares = [rows_by_name(own, result) for own in result.splits.values()]
    rows = [
        [
            *(row.name, KINDS[row.isthing], row.id, f"{row.images:,}", f"{row.segments:,}"),
            *(f"{own[row.name].segments if row.name in own else 0:,}" for own in shares),
            *(f"{row.crowds:,}", percent(row.pixels / result.pixels)),
            *(
                "-" if math.isnan(area) else f"{area:,.0f}"
                for area in (row.area_q1, row.area_median, row.area_q3)
            ),
        ]
        for row in result.per_class
    ]
    lines = [printable(f"{name}: {_totals(own)}") for name, own in result.splits.items()]
    body = table([*header, "Area Q1", "Median", "Q3"], rows, 2)
    return "\n".join([body, "", *lines, _totals(result)])


def rows_by_name(part: Stats, whole: Stats) -> dict[str, CategoryStats]:
    """A split's rows, under the names that the whole gives them."""
    from panopticeval.schema.categories import match_names

    offered = dict(enumerate(row.name for row in part.per_class))
    found = match_names((row.name for row in whole.per_class), offered, Reporter([]))
    return {name: part.per_class[at] for name, at in found.items()}


def _totals(result: Stats) -> str:
    images = counted(result.images, "image")
    if result.videos is not None:
        images = f"{counted(result.images, 'frame')} in {counted(result.videos, 'video')}"
    kinds = f"{counted(result.things, 'thing')}, {result.stuff:,} stuff"
    segments = f"{counted(result.segments, 'segment')} ({kinds})"
    crowds = counted(result.crowds, "crowd")
    return f"{images}; {segments}; {crowds}; {percent(result.void_share)}% void"


def _tally(findings: Sequence[Finding]) -> str:
    severities = [finding.severity for finding in findings]
    return " and ".join(counted(severities.count(kind), kind) for kind in ("error", "warning"))


def _section(heading: str, body: str) -> str:
    return f"{heading}:\n{textwrap.indent(body, '  ')}"


def _sections(findings: Sequence[Finding], suffix: str = "") -> list[str]:
    return [
        _section(heading + suffix, describe(group, _EXAMPLES))
        for severity, heading in _HEADINGS.items()
        if (group := [finding for finding in findings if finding.severity == severity])
    ]


def _changes(changes: Sequence[Change]) -> str:
    lines = []
    by_code = sorted(changes, key=lambda change: change.code)
    for code, members in itertools.groupby(by_code, key=lambda change: change.code):
        group = list(members)
        lines.append(f"{code} {group[0].name} ({len(group):,})")
        for change in group[:_EXAMPLES]:
            place = f"{change.split}: " if change.split else ""
            place += "" if change.image_id is None else f"image {change.image_id}: "
            lines.append(printable(f"  {place}{change.message}"))
        if len(group) > _EXAMPLES:
            lines.append(f"  ... and {len(group) - _EXAMPLES:,} more; --json lists them all")
    return "\n".join(lines)
