from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared


@click.command("repair", cls=_shared.Command)
@click.argument("dataset")
@click.argument("output", metavar="OUT")
@click.option("--void-unlisted", is_flag=True, help="Make void the pixels whose id has no entry.")
@click.option("--renumber-zero", is_flag=True, help="Take a listed id 0 as a segment, not void.")
@click.option("--swap-red-blue", is_flag=True, help="Turn masks that are in BGR order to RGB.")
@click.option("--merge-stuff", is_flag=True, help="Join each stuff category's segments.")
@_shared.force_option
@_shared.json_option
@_shared.workers_option
@_reading.options(default_split=_reading.ALL_FOR_A_FOLDER)
def command(dataset: str, output: str, force: bool, as_json: bool, **keywords: Any) -> None:
    """Write a corrected copy of a dataset.

    DATASET is a file, a folder or a ZIP, whose format is recognised, and is not changed.
    OUT is X.json, whose masks go to X/; or a folder, for all splits of a data.yaml.
    Exits 1 if errors remain in the copy.
    """
    from panopticeval.report.datasets import repair_text
    from panopticeval.tools.repair.repairing import repair

    work = partial(repair, dataset, output, overwrite=force, **_shared.given(keywords))
    result = _runner.run(work, repair_text, label="Repairing", as_json=as_json)
    if not result.is_sound:
        _runner.fail()
