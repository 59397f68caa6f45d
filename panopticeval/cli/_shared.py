"""Options and output that several commands share."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from panopticeval.checks.findings import Finding, describe

Decorator = Callable[[Any], Any]


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


split_option = click.option("--split", metavar="NAME", help="Split of a data.yaml.  [default: val]")
gt_dir_option = click.option(
    "--gt-dir", metavar="DIR", help="Folder of the truth's PNGs.  [default: X/ for X.json]"
)
pred_dir_option = click.option(
    "--pred-dir", metavar="DIR", help="Folder of the predicted PNGs.  [default: X/ for X.json]"
)
pred_ids_option = click.option(
    "--pred-ids",
    type=click.Choice(["raw", "names"]),
    help="Whether predicted category ids are the truth's raw ids or indices of names.",
)
workers_option = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="Threads.  [default: usable CPUs]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option("--force", is_flag=True, help="Replace an output that exists.")

rule_options = combined(
    click.option(
        "--missing",
        type=click.Choice(["error", "empty", "skip"]),
        default="error",
        show_default=True,
        help="Refuse an image without a prediction, count it as empty, or leave it out.",
    ),
    click.option("--merge-stuff", is_flag=True, help="Join each stuff category's segments."),
    click.option(
        "--protocol",
        type=click.Choice(["default", "panopticapi"]),
        default="default",
        show_default=True,
        help="panopticapi reproduces that tool's number on flawed truth.",
    ),
)


def given(keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value, with a repeated one as a comma-separated list."""
    return {
        name: ",".join(value) if isinstance(value, tuple) else value
        for name, value in keywords.items()
        if value not in (None, ())
    }


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A `progress` callback that draws on stderr, or None where that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = click.progressbar(length=1, label=label, file=sys.stderr, show_pos=True)

    def advance(done: int, total: int) -> None:
        bar.length, bar.finished = total, False
        bar.update(done - bar.pos)

    try:
        yield advance
    finally:
        click.echo("\r\033[K\033[?25h", err=True, nl=False)  # clear the line, show the cursor


def echo_notices(notices: Sequence[Finding]) -> None:
    if notices:
        click.echo(f"Notices:\n{describe(notices)}\n", err=True)
