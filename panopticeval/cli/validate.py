from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared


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
@click.option(
    "--hide-truth", is_flag=True, help="With --pred: say nothing of the truth's segments."
)
@_shared.trainer_option(help="Also find what this trainer's loader fails on or misreads.")
@click.option("--baseline", metavar="FILE", help="An earlier --json; its findings are left out.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "github"]),
    help="github annotates a pull request.  [default: text]",
)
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
@_reading.options(predictions=True, default_split="all; predictions are of val")
def command(dataset: str, strict: bool, form: str | None, as_json: bool, **keywords: Any) -> None:
    """Find every defect of a dataset or a submission.

    DATASET is a file, a folder or a ZIP, whose format is recognised. All its splits are checked
    unless --split names one. Exits 1 if there are errors.
    """
    from panopticeval.report.datasets import validation_commands, validation_text
    from panopticeval.tools.validate.validation import validate

    if as_json and form:
        raise click.UsageError("Choose --json or --format.")
    work = partial(validate, dataset, **_shared.given(keywords))
    text_of = partial(validation_commands if form == "github" else validation_text, strict=strict)
    result = _runner.run(work, text_of, label="Validating", as_json=as_json)
    if not result.passed(strict=strict):
        _runner.fail()
