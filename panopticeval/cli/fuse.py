from __future__ import annotations

from typing import Any

import click

from panopticeval.cli import _reading, _shared, convert


@click.command("fuse", cls=_shared.Command)
@click.argument("instances")
@click.argument("semantic")
@click.argument("dst")
@_reading.images
@_reading.categories
@_reading.split()
@convert.to_ids_option
@click.option(
    "--confidence-threshold", type=float, help="Drop instances that score less.  [default: 0.5]"
)
@click.option(
    "--overlap-threshold",
    type=float,
    help="Drop an instance if better ones cover more than this share.  [default: 0.5]",
)
@click.option("--stuff-area-limit", type=int, help="Drop stuff with fewer pixels.  [default: 4096]")
@convert.output_options
def command(
    instances: str, semantic: str, dst: str, as_json: bool, force: bool, **keywords: Any
) -> None:
    """Combine instance and semantic predictions.

    INSTANCES is a COCO results list with scores. SEMANTIC is a results list too, or a folder of
    class PNGs. DST is the panoptic JSON, or a .zip for COCO's server.
    """
    from panopticeval.tools.fuse import fuse_files

    options = _shared.given(keywords)
    with _shared.progress_bar("Fusing") as progress:
        result = fuse_files(instances, semantic, dst, overwrite=force, progress=progress, **options)
    convert.show(result, as_json)
