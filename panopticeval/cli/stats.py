from __future__ import annotations

from typing import Any

import click

from panopticeval.cli import _reading, _shared


@click.command("stats", cls=_shared.Command)
@click.argument("dataset")
@_shared.json_option
@click.option("-o", "--output", metavar="FILE", help="Save as .json, or as an .html page.")
@_shared.force_option
@_shared.workers_option
@_reading.options(default_split="val; all for a page")
def command(dataset: str, as_json: bool, output: str | None, force: bool, **keywords: Any) -> None:
    """Count a dataset's images, segments and sizes.

    DATASET is a panoptic JSON, a data.yaml, a ZIP, or what --from says. --split all counts
    every split of a data.yaml, and their sum. So does a page, unless --split names one.
    """
    from pathlib import Path

    from panopticeval.io.outputs import check_free, write_text
    from panopticeval.io.saving import output_suffix
    from panopticeval.report.datasets import stats_text
    from panopticeval.schema.reading import Reading
    from panopticeval.text import printable
    from panopticeval.tools.all_splits import ALL, split_names
    from panopticeval.tools.stats import stats

    options = _shared.given(keywords)
    is_page = output is not None and output_suffix(output, [".json", ".html"]) == ".html"
    check_free([output] if output else [], overwrite=force)
    if is_page and "split" not in options and split_names(dataset, Reading.parse(options))[1:]:
        options["split"] = ALL
    with _shared.progress_bar("Counting") as progress:
        result = stats(dataset, progress=progress, **options)
    if output is not None:
        text = result.to_html(Path(dataset).name) if is_page else result.to_json() + "\n"
        write_text(output, text, overwrite=force)
    _shared.echo_notices(result.notices)
    if "split" not in options and len(split_names(dataset, Reading.parse(options))) > 1:
        click.echo(printable(f"This is {result.split} alone; --split all counts all.\n"), err=True)
    click.echo(result.to_json() if as_json else stats_text(result))
