from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared


@click.command("merge", cls=_shared.Command)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option("-o", "--output", required=True, metavar="OUT", help="X.json, or a folder of splits.")
@click.option("--data-yaml", metavar="FILE", help="Also write a data.yaml for the result.")
@_shared.force_option
@_shared.json_option
@_shared.workers_option
@_reading.options(default_split="all")
def command(
    datasets: tuple[str, ...],
    output: str,
    image_dir: tuple[str, ...],
    force: bool,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Join datasets into one.

    Each DATASET is a file, a folder or a ZIP in any format, with all its splits
    unless --split names one. Categories join by name. Image ids and file names that collide are
    changed, and photographs from several folders are copied into one.
    """
    from panopticeval.report.tool_text import merge_text
    from panopticeval.tools.merge.merging import merge

    options = _shared.given(keywords)
    options.update(image_dirs=image_dir, overwrite=force)
    work = partial(merge, datasets, output, **options)
    _runner.run(work, merge_text, label="Merging", as_json=as_json)


_photographs: Any = next(option for option in command.params if option.name == "image_dir")
_photographs.multiple, _photographs.help = True, "The photographs; once, or for each DATASET."
