from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared


@click.command("split", cls=_shared.Command)
@click.argument("dataset")
@click.argument("output", metavar="DIR")
@click.option(
    "--ratios", metavar="LIST", help="Each split's share of images.  [default: train=0.8,val=0.2]"
)
@click.option("--seed", type=int, metavar="N", help="Chooses among fair splits.  [default: 0]")
@click.option(
    "--group", metavar="REGEX", help="Keep together images whose file names give the same match."
)
@click.option(
    "--twins/--no-twins", default=True, help="Keep copies of a photograph together.  [default: on]"
)
@_shared.force_option
@_shared.json_option
@_shared.workers_option
@_reading.options(default_split="all")
def command(dataset: str, output: str, force: bool, as_json: bool, **keywords: Any) -> None:
    """Divide a dataset into balanced splits.

    DATASET is a file, a folder or a ZIP in any format, with all its splits unless
    --split names one. Writes DIR/data.yaml, and a JSON with its masks for each split.
    """
    from panopticeval.report.tool_text import split_text
    from panopticeval.tools.split.splitting import split

    work = partial(split, dataset, output, overwrite=force, **_shared.given(keywords))
    _runner.run(work, split_text, label="Splitting", as_json=as_json)
