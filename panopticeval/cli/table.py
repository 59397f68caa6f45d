from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _runner, _shared


@click.command("table")
@click.argument("results", nargs=-1, required=True)
@click.option(
    "--group", metavar="REGEX", help="Join runs whose names give the same match, as mean ± sd."
)
@click.option(
    "--metrics",
    multiple=True,
    metavar="LIST",
    help="Columns.  [default: PQ,SQ,RQ,PQ_things,PQ_stuff]",
)
@click.option(
    "--classes", multiple=True, metavar="LIST", help="Columns of these classes' PQ, or all."
)
@click.option("--by", metavar="FIELD", help="Columns for each slice that score --by saved.")
@click.option(
    "--format", type=click.Choice(["markdown", "latex", "csv"]), help="[default: markdown]"
)
@click.option("--digits", type=click.IntRange(0, 8), metavar="N", help="Decimals.  [default: 1]")
@_shared.json_option
@click.option("-o", "--output", metavar="FILE", help="Save as .md, .tex, .csv or .json.")
@_shared.force_option
def command(
    results: tuple[str, ...],
    classes: tuple[str, ...],
    as_json: bool,
    output: str | None,
    force: bool,
    **keywords: Any,
) -> None:
    """Make a paper's table from saved results.

    RESULTS are JSON files that score -o wrote. Those that are not comparable are refused.
    """
    from panopticeval.report.table import table
    from panopticeval.report.table_forms import Leaderboard

    work = partial(table, results, classes=classes, **_shared.given(keywords))
    outputs = [_runner.OutputFile(output, Leaderboard.forms)]
    _runner.run(work, str, label=None, as_json=as_json, outputs=outputs, force=force)
