from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from panopticeval.cli import _shared
from panopticeval.text import counted

if TYPE_CHECKING:
    from panopticeval.tools.convert.conversion import Conversion

_SOURCES = ["panoptic", "instances", "two-channel", "cityscapes", "label-maps", "step"]
_TARGETS = ["panoptic", "instances", "semantic", "two-channel"]
_IDS = click.Choice(["raw", "contiguous"])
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
    "small_stuff": "Left out as stuff below the area limit",
    "trimmed": "Trimmed by an overlap",
    "void_class": "Made void, lying on the void class",
}

category_options = _shared.combined(
    click.option(
        "--images", metavar="FILE", help="JSON or data.yaml with the images' ids and sizes."
    ),
    click.option(
        "--categories",
        metavar="FILE",
        help="JSON or YAML of categories.  [default: SRC's, or --images']",
    ),
    click.option(
        "--things", multiple=True, metavar="LIST", help="Names or ids of the things, or all."
    ),
    click.option(
        "--stuff", multiple=True, metavar="LIST", help="Or of the stuff; the rest are things."
    ),
    click.option("--from-ids", type=_IDS, help="Whether the source holds category ids or indices."),
    click.option(
        "--to-ids", type=_IDS, help="Keep category ids, or number from 0.  [default: raw]"
    ),
    click.option("--void", type=int, metavar="N", help="Class of void.  [default: 0, or else 255]"),
    _shared.split_option,
)
output_options = _shared.combined(_shared.json_option, _shared.force_option, _shared.workers_option)


@click.command("convert")
@click.argument("src")
@click.argument("dst")
@click.option("--from", "from_format", type=click.Choice(_SOURCES), help="[default: panoptic]")
@click.option("--to", "to_format", type=click.Choice(_TARGETS), help="[default: panoptic]")
@category_options
@click.option(
    "--mapping", metavar="FILE", help="YAML or JSON of 'old: new', or 'old: null' to drop."
)
@click.option("--background", metavar="NAME", help="Make all void pixels this stuff category.")
@click.option("--things-only", is_flag=True, help="Drop the stuff.")
@click.option(
    "--merge-stuff/--no-merge-stuff",
    default=None,
    help="One segment for each stuff category.  [default: unless the source lists segments]",
)
@click.option("--keep-images", metavar="FILE", help="Text with an id or file name on each line.")
@click.option("--image-dir", metavar="DIR", help="Folder of the photographs.")
@click.option("--data-yaml", metavar="FILE", help="Also write a data.yaml for the result.")
@click.option("--mask-dir", metavar="DIR", help="panoptic: the PNGs.  [default: X/ for X.json]")
@click.option(
    "--overlap",
    type=click.Choice(["smaller", "score", "order", "fail"]),
    help="instances: which mask lies on top.  [default: smaller]",
)
@click.option("--results", is_flag=True, help="instances: write a bare results list.")
@click.option("--category", metavar="NAME", help="label-maps: the category of every object.")
@click.option("--class-dir", metavar="DIR", help="label-maps: class maps, named as SRC's files.")
@click.option("--divisor", type=int, metavar="N", help="label-maps: pixels are class*N + instance.")
@click.option(
    "--instance-zero",
    type=click.Choice(["crowd", "object", "void"]),
    help="label-maps: what instance 0 of a thing is.  [default: crowd]",
)
@output_options
def command(src: str, dst: str, as_json: bool, force: bool, **keywords: Any) -> None:
    """Convert to or from panoptic data.

    SRC and DST are JSON files for panoptic and instances, and folders for the other formats. A
    panoptic SRC may be a data.yaml, and a panoptic DST a .zip for COCO's server.
    """
    from panopticeval.tools.convert.conversion import convert

    with _shared.progress_bar("Converting") as progress:
        result = convert(src, dst, overwrite=force, progress=progress, **given(keywords))
    show(result, as_json)


def given(keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value. Repeated ones stay apart, since a name may hold commas."""
    return {name: value for name, value in keywords.items() if value not in (None, ())}


def show(result: Conversion, as_json: bool) -> None:
    from panopticeval.text import printable

    _shared.echo_notices(result.notices)
    if as_json:
        click.echo(result.to_json())
        return
    counts = f"{counted(result.images, 'image')}, {counted(result.segments, 'segment')}"
    void = "" if result.void is None else f" Void is {result.void}."
    click.echo(f"Wrote {printable(str(result.path))}: {counts}.{void}")
    for cause, (segments, pixels) in result.losses.items():
        size = f", {counted(pixels, 'pixel')}" if pixels else ""
        click.echo(f"  {_CAUSES[cause]}: {counted(segments, 'segment')}{size}")
