"""What every command does around its work: a progress bar, saving, notices and printing."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import click

from panopticeval.calls import current
from panopticeval.checks.findings import describe
from panopticeval.cli import FAILED

Outcome = TypeVar("Outcome")


def _save_result(result: Any, path: str, overwrite: bool) -> None:
    result.save(path, overwrite=overwrite)


class OutputFile(NamedTuple):
    """A file that an option such as --output may ask for."""

    path: str | None  # None where the option was not given
    suffixes: Iterable[str]
    save: Callable[[Any, str, bool], None] = _save_result  # takes the result, path and --force


def run(
    work: Callable[..., Outcome],
    text_of: Callable[[Outcome], str],
    *,
    label: str | None,
    as_json: bool = False,
    outputs: Sequence[OutputFile] = (),
    force: bool = False,
    remark_on: Callable[[Outcome], str | None] | None = None,
) -> Outcome:
    """Do a command's work, then save its result, print it and return it.

    With a `label`, `work` is given the keyword `progress`, which draws a bar of that name.
    The result's `notices`, if it has any, and the command's own remark go to stderr. Stdout gets
    only `text_of(result)`, or else `result.to_json()`.
    """
    outputs = [output for output in outputs if output.path is not None]
    if outputs:  # else the code that writes files is not even imported
        _check_outputs(outputs, force)
    if label is None:
        result = work()
    else:
        with _progress_bar(label) as progress:
            result = work(progress=progress)
    if outputs:
        _save_outputs(result, outputs, force)
    for read in current().read:
        click.echo(str(read), err=True)
    _print_notices(result)
    remark = None if remark_on is None else remark_on(result)
    if remark is not None:
        click.echo(remark, err=True)
    click.echo(_json_of(result) if as_json else text_of(result))
    return result


def fail(reason: str | None = None) -> NoReturn:
    """End a command that ran, but found errors or a result that fails a gate."""
    if reason is not None:
        click.echo(reason, err=True)
    raise click.exceptions.Exit(FAILED)


def _check_outputs(outputs: Sequence[OutputFile], force: bool) -> None:
    """Refuse, before the work is done, a file that could not be saved after it."""
    from panopticeval.io.outputs import check_free
    from panopticeval.io.saving import output_suffix

    for output in outputs:
        if output.path is not None:
            output_suffix(output.path, list(output.suffixes))
            check_free([output.path], overwrite=force)


def _save_outputs(result: Any, outputs: Sequence[OutputFile], force: bool) -> None:
    """Save all of the files, or none."""
    from panopticeval.io.outputs import together

    with together():
        for output in outputs:
            if output.path is not None:
                output.save(result, output.path, force)


def _print_notices(result: Any) -> None:
    notices = getattr(result, "notices", ())  # a validation, for one, has findings instead
    if notices:
        click.echo(f"Notices:\n{describe(notices)}\n", err=True)


def _json_of(result: Any) -> str:
    return result.to_json()


@contextlib.contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A `progress` callback that draws on stderr, or None where that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = click.progressbar(length=1, label=label, file=sys.stderr, show_pos=True)

    def advance(done: int, total: int) -> None:
        bar.length = total
        bar.finished = False
        bar.update(done - bar.pos)

    try:
        yield advance
    finally:
        click.echo("\r\033[K\033[?25h", err=True, nl=False)  # clear the line, show the cursor
