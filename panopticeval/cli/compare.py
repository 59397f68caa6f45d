from __future__ import annotations

from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from panopticeval.cli import _reading, _runner, _shared
from panopticeval.cli.score import view_options

resampling_options = _shared.combined(
    click.option("--resamples", type=int, metavar="N", help="Of the bootstrap.  [default: 1000]"),
    click.option("--seed", type=int, metavar="N", help="Of the bootstrap.  [default: 0]"),
)


@click.command("compare", cls=_shared.Command)
@click.argument("gt")
@click.argument("a")
@click.argument("b", required=False)
@click.option("--a-dir", metavar="DIR", help="Folder of A's PNGs.  [default: X/ for X.json]")
@click.option("--b-dir", metavar="DIR", help="Folder of B's PNGs.  [default: X/ for X.json]")
@_shared.rule_options
@view_options
@resampling_options
@click.option("--fail-if-worse", is_flag=True, help="Exit 1 if B's PQ is significantly lower.")
@_shared.json_option
@click.option("-o", "--output", metavar="FILE", help="Save as .json, or the classes as .csv.")
@_shared.force_option
@_shared.workers_option
@_reading.options(predictions=True)
def command(
    gt: str,
    a: str,
    b: str | None,
    fail_if_worse: bool,
    as_json: bool,
    output: str | None,
    force: bool,
    **keywords: Any,
) -> None:
    """Test whether model B is better than model A.

    GT is a file, a folder or a ZIP, whose format is recognised. So are A and B.
    Differences are B minus A, with 95% intervals from a paired bootstrap over images.

    Or give only two results that score -o saved: compare A.json B.json.
    """
    from panopticeval.report.comparison_text import comparison_text
    from panopticeval.scoring.compare import compare
    from panopticeval.scoring.comparison import Comparison

    source_of, default = click.get_current_context().get_parameter_source, ParameterSource.DEFAULT
    keywords = {name: value for name, value in keywords.items() if source_of(name) != default}
    work = partial(compare, gt, a, b, **_shared.given(keywords))
    outputs = [_runner.OutputFile(output, Comparison.forms)]
    comparison = _runner.run(
        work, comparison_text, label="Scoring", as_json=as_json, outputs=outputs, force=force
    )
    if fail_if_worse and comparison.is_worse:
        _runner.fail(f"B fails --fail-if-worse. {comparison.verdict}")
