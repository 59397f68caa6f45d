"""The options that say how to read a dataset, which every command shares."""

from __future__ import annotations

import click

from panopticeval.cli._shared import Decorator, combined, section
from panopticeval.formats import READABLE

IDS = click.Choice(["raw", "contiguous"])
_FORMAT = click.Choice(READABLE)
ALL_FOR_A_FOLDER = "val; all if the output is a folder of splits"


def split(default: str = "val") -> Decorator:
    text = f"Split of a data.yaml.  [default: {default}]"
    return click.option("--split", metavar="NAME", help=text)


images = click.option(
    "--images", metavar="FILE", help="JSON or data.yaml with the images' ids and sizes."
)
categories = combined(
    click.option("--categories", metavar="FILE", help="JSON, YAML or a text list of names."),
    click.option("--things", multiple=True, metavar="LIST", help="Names or ids of things, or all."),
    click.option(
        "--stuff", multiple=True, metavar="LIST", help="Names or ids of stuff; the rest are things."
    ),
    click.option("--from-ids", type=IDS, help="Whether the files hold category ids or indices."),
    click.option(
        "--void", type=int, metavar="N", help="The class, or value, of unlabelled pixels."
    ),
)
_choosing = combined(
    click.option("--mapping", metavar="FILE", help="YAML of 'old: new', or 'old: null' to drop."),
    click.option("--background", metavar="NAME", help="Make all void pixels this stuff category."),
    click.option("--keep-images", metavar="FILE", help="Read only the images that this lists."),
)
_particular = section(
    "Particular formats",
    click.option(
        "--overlap",
        type=click.Choice(["smaller", "score", "order", "fail"]),
        help="Which mask lies on top.  [default: things, then higher scores, then smaller]",
    ),
    click.option(
        "--crowds",
        type=click.Choice(["keep", "objects"]),
        help="Whether masks marked iscrowd are crowds, or single objects as in CVAT's export.",
    ),
    click.option("--suffix", metavar="TEXT", help="How the masks' names end, such as _masks."),
    click.option("--category", metavar="NAME", help="label-maps: the category of every object."),
    click.option("--class-dir", metavar="DIR", help="label-maps: class maps, named alike."),
    click.option("--divisor", type=int, metavar="N", help="label-maps: class*N + instance."),
    click.option(
        "--bare-stuff/--no-bare-stuff",
        default=None,
        help="With --divisor: stuff is stored as its bare class.",
    ),
    click.option(
        "--track-ids/--no-track-ids",
        default=None,
        help="yolo: whether a last 1 is a track id, where no file shows it.",
    ),
    click.option(
        "--binary",
        type=click.Choice(["connected", "whole"]),
        help="With --category: whether each blob of a foreground mask is an object.",
    ),
    click.option(
        "--zero",
        type=click.Choice(["background", "void"]),
        help="What 0 in a label map is, or a pixel outside all shapes.  [default: background]",
    ),
    click.option(
        "--instance-zero",
        type=click.Choice(["crowd", "object", "void"]),
        help="label-maps: what instance 0 of a thing is.  [default: crowd]",
    ),
)
_predictions = section(
    "Reading predictions",
    click.option(
        "--pred-from", type=_FORMAT, metavar="FORMAT", help="Their format.  [default: as --from]"
    ),
    click.option("--pred-dir", metavar="DIR", help="Their PNGs.  [default: X/ for X.json]"),
    click.option(
        "--pred-ids",
        type=click.Choice(["raw", "names", "from-one"]),
        help="Whether their classes are the truth's raw ids, indices of names, or indices plus 1.",
    ),
    click.option(
        "--pred-suffix",
        metavar="TEXT",
        help="How their names end, such as _cp_masks.  [default: as --suffix]",
    ),
    click.option("--pred-class-dir", metavar="DIR", help="label-maps: their class maps."),
)


def options(
    *,
    predictions: bool = False,
    masks: str = "--gt-dir",
    with_images: bool = True,
    default_split: str = "val",
) -> Decorator:
    formats = f"One of {', '.join(READABLE)}.  [default: panoptic]"
    return combined(
        section(
            "Reading",
            click.option("--from", "from_format", type=_FORMAT, metavar="FORMAT", help=formats),
            split(default_split),
            click.option(masks, metavar="DIR", help="The PNGs.  [default: X/ for X.json]"),
            click.option("--image-dir", metavar="DIR", help="The photographs."),
            *[images] * with_images,
            categories,
            _choosing,
        ),
        *[_predictions] * predictions,
        _particular,
    )
