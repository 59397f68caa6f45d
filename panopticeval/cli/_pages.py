"""The options of the pages that `diff` and `stats` save."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from panopticeval.cli import _runner, _shared

options = _shared.section(
    "The .html page",
    click.option(
        "--picture-image", multiple=True, metavar="ID", help="Picture this image; repeatable."
    ),
    click.option(
        "--picture-category",
        multiple=True,
        metavar="NAME",
        help="Picture this category; repeatable.",
    ),
    click.option("--no-photographs", is_flag=True, help="Embed only the masks."),
)


def is_page(output: str | None) -> bool:
    return output is not None and Path(output).suffix.lower() == ".html"


def output_file(
    output: str | None, suffixes: Iterable[str], keywords: dict[str, Any], *arguments: str
) -> _runner.OutputFile:
    """Takes the page's options out of `keywords`. The result's `to_html` also gets `arguments`."""
    from panopticeval.io.outputs import write_text

    chosen = {name: keywords.pop(name) for name in ("picture_image", "picture_category")}
    photographs = not keywords.pop("no_photographs")

    def save_page(result: Any, path: str, overwrite: bool) -> None:
        page = result.to_html(*arguments, photographs=photographs, **chosen)
        write_text(path, page + "\n", overwrite=overwrite, inputs=result.documents_read)

    if is_page(output):
        return _runner.OutputFile(output, suffixes, save_page)
    if any(chosen.values()):
        raise click.UsageError("Only a page has pictures. Save one with -o FILE.html.")
    return _runner.OutputFile(output, suffixes)
