from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _pages, _reading, _runner, _shared


@click.command("stats", cls=_shared.Command)
@click.argument("dataset")
@_shared.json_option
@click.option("-o", "--output", metavar="FILE", help="Save as .json, or as an .html page.")
@_shared.force_option
@_shared.workers_option
@_pages.options
@_reading.options(default_split="val; all for a page or a folder")
def command(dataset: str, as_json: bool, output: str | None, force: bool, **keywords: Any) -> None:
    """Count a dataset's images, segments and sizes.

    DATASET is a file, a folder or a ZIP, whose format is recognised. --split all counts every
    split, and their sum. So does a page, or a folder of splits, unless --split names one.
    """
    from pathlib import Path

    from panopticeval.data.splits import ALL, Splits
    from panopticeval.formats.reading import Reading
    from panopticeval.report.datasets import stats_text
    from panopticeval.text import printable
    from panopticeval.tools.stats import Stats, stats

    file = _pages.output_file(output, Stats.forms, keywords, Path(dataset).name)
    options = _shared.given(keywords)

    def has_unchosen_splits() -> bool:
        return "split" not in options and len(Splits.of(dataset, Reading.parse(options)).names) > 1

    def remark_on(result: Stats) -> str | None:
        if result.split in (None, ALL) or not has_unchosen_splits():
            return None
        return f"This is {printable(str(result.split))} alone; --split all counts all.\n"

    if _pages.is_page(output) and has_unchosen_splits():
        options["split"] = ALL
    work = partial(stats, dataset, **options)
    _runner.run(
        work,
        stats_text,
        label="Counting",
        as_json=as_json,
        outputs=[file],
        force=force,
        remark_on=remark_on,
    )
