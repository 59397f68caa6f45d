from __future__ import annotations

from functools import partial
from typing import Any

import click

from panopticeval.cli import _reading, _runner, _shared
from panopticeval.text import counted, printable

font_option = click.option(
    "--font", metavar="FILE", help="Font for labels.  [default: one that has their letters]"
)


@click.command("render", cls=_shared.Command)
@click.argument("dataset")
@click.option("-o", "--output", required=True, metavar="DIR", help="Folder for the pictures.")
@click.option("--pred", metavar="PRED", help="Draw these predictions instead of the truth.")
@click.option("--image", multiple=True, metavar="ID", help="Draw only this image; repeatable.")
@click.option("--limit", type=int, metavar="N", help="Draw only the first N images.")
@click.option("--opacity", type=float, help="Of the colours over a photograph.  [default: 0.6]")
@click.option("--labels/--no-labels", default=True, help="Write category names.")
@click.option("--outlines/--no-outlines", default=True, help="Draw the segments' edges.")
@font_option
@_shared.force_option
@_shared.workers_option
@_reading.options(predictions=True)
def command(
    dataset: str, output: str, image: tuple[str, ...], force: bool, **keywords: Any
) -> None:
    """Draw masks as pictures, over any photographs.

    DATASET is a file, a folder or a ZIP, whose format is recognised.
    """
    from panopticeval.report.render import Rendered, render_dataset

    def text_of(rendered: Rendered) -> str:
        pictures = counted(rendered.pictures, "picture")
        return (
            f"Wrote {pictures} to {printable(output)}, {rendered.photographs:,} over a photograph."
        )

    keywords = _shared.given(keywords) | {"image_ids": image or None, "overwrite": force}
    work = partial(render_dataset, dataset, output, **keywords)
    _runner.run(work, text_of, label="Drawing")
