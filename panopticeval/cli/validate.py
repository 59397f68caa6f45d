from __future__ import annotations

import json
from typing import Any

import click

from panopticeval.cli import FAILED, _reading, _shared


def _print_rules(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from panopticeval.report.rule_reference import markdown

        click.echo(markdown(), nl=False)
        ctx.exit()


@click.command("validate", cls=_shared.Command)
@click.argument("dataset")
@click.option("--pred", metavar="PRED", help="Also check these predictions as a submission.")
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--ignore", multiple=True, metavar="CODE", help="Leave out a rule, such as PE209.")
@_shared.json_option
@_shared.workers_option
@click.option(
    "--rules",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_rules,
    help="Print every rule as Markdown, and exit.",
)
@_reading.options(predictions=True)
def command(dataset: str, strict: bool, as_json: bool, **keywords: Any) -> None:
    """Find every defect of a dataset or a submission.

    DATASET is a panoptic JSON, a ZIP, what --from says, or a data.yaml with all its splits unless
    --split names one. Exits 1 if there are errors.
    """
    from panopticeval.report.datasets import validation_text
    from panopticeval.tools.validate.validation import validate

    with _shared.progress_bar("Validating") as progress:
        result = validate(dataset, progress=progress, **_shared.given(keywords))
    click.echo(json.dumps(result.to_dict()) if as_json else validation_text(result, strict=strict))
    if not result.passed(strict=strict):
        raise click.exceptions.Exit(FAILED)
