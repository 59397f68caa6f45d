from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from panopticeval.cli import _reading, _shared
from panopticeval.cli.score import threshold_options
from panopticeval.formats import WRITABLE
from panopticeval.text import counted, printable

if TYPE_CHECKING:
    from panopticeval.tools.convert.conversion import Conversion

_CAUSES = {
    "crowd_flag": "Lost their crowd flag",
    "dropped": "Dropped with their category",
    "empty": "Left out, being empty",
    "hidden": "Left out, being wholly covered",
    "instance_zero": "Made void, having instance 0",
    "joined": "Joined to another of their category",
    "low_score": "Left out for their score",
    "not_evaluated": "Made void, as labels that Cityscapes ignores",
    "overlapped": "Left out, being covered too much",
    "small": "Left out for their area",
    "small_stuff": "Left out as stuff below the area limit",
    "trimmed": "Trimmed by an overlap",
    "void_class": "Made void, lying on the void class",
}

to_ids_option = click.option(
    "--to-ids", type=_reading.IDS, help="Keep category ids, or number from 0.  [default: raw]"
)
output_options = _shared.combined(_shared.json_option, _shared.force_option, _shared.workers_option)


@click.command("convert", cls=_shared.Command)
@click.argument("src")
@click.argument("dst")
@click.option("--to", "to_format", type=click.Choice(WRITABLE), help="[default: panoptic]")
@_shared.trainer_option(help="Write into the folder DST all that this trainer needs.")
@click.option("--data-yaml", metavar="FILE", help="Also write a data.yaml for the result.")
@to_ids_option
@click.option("--things-only", is_flag=True, help="Drop the stuff.")
@click.option(
    "--merge-stuff/--no-merge-stuff",
    default=None,
    help="One segment for each stuff category.  [default: unless the source lists segments]",
)
@click.option("--results", is_flag=True, help="--to instances: write a bare results list.")
@click.option(
    "--predictions",
    is_flag=True,
    help="SRC holds predictions.  [default: if it lists no categories]",
)
@threshold_options
@output_options
@_reading.options(masks="--mask-dir", default_split=_reading.ALL_FOR_A_FOLDER)
def command(src: str, dst: str, as_json: bool, force: bool, **keywords: Any) -> None:
    """Convert to or from panoptic data.

    SRC and DST are JSON files for panoptic and instances, and folders for the other formats. A
    panoptic SRC may be a data.yaml, and a panoptic DST a .zip for COCO's server. With --split
    all, every split of a data.yaml goes into the folder DST.
    """
    from panopticeval.tools.convert.conversion import convert

    with _shared.progress_bar("Converting") as progress:
        result = convert(src, dst, overwrite=force, progress=progress, **_shared.given(keywords))
    show(result, as_json)


def show(result: Conversion, as_json: bool) -> None:
    _shared.echo_notices(result.notices)
    if as_json:
        click.echo(result.to_json())
        return
    counts = f"{counted(result.images, 'image')}, {counted(result.segments, 'segment')}"
    void = "" if result.void is None else f" Void is {result.void}."
    click.echo(f"Wrote {printable(str(result.path))}: {counts}.{void}")
    for part in result.splits.values():
        click.echo(f"  {printable(str(part.path))}: {counted(part.images, 'image')}")
    for cause, (segments, pixels) in result.losses.items():
        size = f", {counted(pixels, 'pixel')}" if pixels else ""
        click.echo(f"  {_CAUSES[cause]}: {counted(segments, 'segment')}{size}")
