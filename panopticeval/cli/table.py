from __future__ import annotations

from typing import Any

import click

from panopticeval.cli import _shared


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

    made = table(results, classes=classes, **_shared.given(keywords))
    if output is not None:
        made.save(output, overwrite=force)
    click.echo(made.to_json() if as_json else str(made))
