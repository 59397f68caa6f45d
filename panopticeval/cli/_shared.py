"""Options and output that several commands share."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import click

from panopticeval.checks.findings import Finding, describe
from panopticeval.schema.protocol_table import BENCHMARKS

Decorator = Callable[[Any], Any]


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def section(title: str, *options: Decorator) -> Decorator:
    """Options that --help lists under a heading, after those that have none."""

    def decorate(command: Any) -> Any:
        before = len(getattr(command, "__click_params__", ()))
        for option in combined(*options)(command).__click_params__[before:]:
            option.section = title
        return command

    return decorate


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="CPUs to use.  [default: all, up to 16]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
trainer_option = partial(
    click.option, "--for", "for_trainer", type=click.Choice(["detectron2", "mmdet", "libreyolo"])
)
force_option = click.option("--force", is_flag=True, help="Replace an output that exists.")

rule_options = section(
    "Rules",
    click.option(
        "--missing",
        type=click.Choice(["error", "empty", "skip"]),
        help="Refuse an image without a prediction, count it as empty, or leave it out.  "
        "[default: error; for bdd100k, empty]",
    ),
    click.option("--merge-stuff", is_flag=True, help="Join each stuff category's segments."),
    click.option(
        "--protocol",
        type=click.Choice(["default", "panopticapi", *BENCHMARKS]),
        metavar="NAME",
        default="default",
        help="panopticapi reproduces that tool's number on flawed truth. A benchmark's name reads "
        f"its files and applies its rules: {', '.join(BENCHMARKS)}.",
    ),
)


def given(keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value, with a repeated one as a comma-separated list."""
    apart = ("things", "stuff")  # a name may hold commas
    return {
        name: ",".join(value) if isinstance(value, tuple) and name not in apart else value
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


def check_output(output: str | None, suffixes: Iterable[str], force: bool) -> None:
    """Refuse, before the work is done, a file that could not be saved after it."""
    from panopticeval.io.outputs import check_free
    from panopticeval.io.saving import output_suffix

    if output is not None:
        output_suffix(output, list(suffixes))
        check_free([output], overwrite=force)


def present(
    result: Any,
    text_of: Callable[[Any], str],
    as_json: bool,
    output: str | None = None,
    force: bool = False,
) -> None:
    """Save a result if that was asked for, and print it after its notices."""
    if output is not None:
        result.save(output, overwrite=force)
    echo_notices(result.notices)
    click.echo(result.to_json() if as_json else text_of(result))


def echo_notices(notices: Sequence[Finding]) -> None:
    if notices:
        click.echo(f"Notices:\n{describe(notices)}\n", err=True)
