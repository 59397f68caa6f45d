from __future__ import annotations

import json
from typing import Any

import click

from panopticeval.cli import _reading, _shared


@click.command("stats", cls=_shared.Command)
@click.argument("dataset")
@_shared.json_option
@_shared.workers_option
@_reading.options()
def command(dataset: str, as_json: bool, **keywords: Any) -> None:
    """Count a dataset's images, segments and sizes.

    DATASET is a panoptic JSON, a data.yaml, a ZIP, or what --from says.
    """
    from panopticeval.report.datasets import stats_text
    from panopticeval.tools.stats import stats

    with _shared.progress_bar("Counting") as progress:
        result = stats(dataset, progress=progress, **_shared.given(keywords))
    _shared.echo_notices(result.notices)
    click.echo(json.dumps(result.to_dict()) if as_json else stats_text(result))
