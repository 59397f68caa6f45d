"""The one way out. Outputs pass the guard, and appear whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from panopticeval import calls
from panopticeval.calls import Inputs, noted_inputs
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.guard import (
    HIDDEN,
    RECEIPT,
    Contents,
    Folder,
    Kind,
    Receipt,
    checksum,
    files_to_replace,
    stale_files,
)
from panopticeval.io.png.marks import marked
from panopticeval.io.renames import Renames, locked
from panopticeval.io.signals import ending_cleanly, signals_deferred
from panopticeval.io.staging import Output, Target, logs_of, path_of, planned, undo_killed_runs
from panopticeval.typedefs import StrPath

_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]|[^/]{256}")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Pending(NamedTuple):
    """The outputs of the call in progress that are to appear together."""

    outputs: list[Output]
    only_named: Path | None = None  # in a folder: the one file that the user named


def check_free(targets: Iterable[StrPath], *, overwrite: bool) -> None:
    """Refuse, before the work is done, files that could not be written after it."""
    files = list(map(Path, targets))
    undo_killed_runs(files)
    files_to_replace(files, overwrite, noted_inputs())


@contextlib.contextmanager
def together(only_named: Path | None = None) -> Iterator[list[Output]]:
    """The outputs staged within appear at its end: all of them, or none."""
    only_named = only_named or _only_named()
    with _joined_or_new() as outputs, calls.changed(outputs=_Pending(outputs, only_named)):
        yield outputs


def _only_named() -> Path | None:
    pending = calls.current().outputs
    return None if pending is None else pending.only_named


@contextlib.contextmanager
def together_in(folder: Path, named: StrPath, *, overwrite: bool) -> Iterator[None]:
    """As `together`, for files in a folder, of which the user named at most one. The others
    replace only what an earlier output wrote there, so the folder keeps a receipt for them.
    What that output had, and this one lacks, is removed."""
    undo_killed_runs([folder / RECEIPT])
    with together() as outputs:
        with together(Path(named)):
            yield
        contents, checksums = _contents(outputs)
        receipt = Receipt.of(folder)
        if stale := _still_there(folder, receipt.stale_after(contents)):
            guard = partial(stale_files, overwrite=overwrite, inputs=noted_inputs())
            with _staged(Output(stale, guard, is_removal=True)):
                pass
        write_text(folder / RECEIPT, receipt.text_after(contents, checksums), overwrite=True)


def _contents(outputs: list[Output]) -> tuple[Contents, dict[str, int]]:
    """The names and checksums for a receipt. Copies of photographs are never removed."""
    contents: Contents = {}
    checksums = {}
    for output in (output for output in outputs if output.is_complete):
        for target, new in zip(output.targets, output.stand_ins, strict=True):
            if isinstance(target, Path):
                contents[target.name] = "file"
                checksums[target.name] = checksum(new)
            elif target.kind != "picture":
                contents[target.path.name] = target.kind
    return contents, checksums


def _still_there(folder: Path, contents: Contents) -> list[Target]:
    """Masks whose JSON the user took away are left out, as they may be in use with it."""
    present = set(os.listdir(folder)) if folder.is_dir() else set()
    folders: list[Target] = []
    files: list[Target] = []
    for name in sorted(present.intersection(contents)):
        kind = contents[name]
        if kind == "file":
            files.append(folder / name)
        elif (folder / name).is_dir() and (kind == "map" or f"{name}.json" in present):
            folders.append(Folder(folder / name, cast(Kind, kind)))
    return folders + files


def staged(
    targets: Sequence[StrPath | Folder], *, overwrite: bool, inputs: Sequence[Inputs] = ()
) -> contextlib.AbstractContextManager[list[Path]]:
    """Yield a hidden stand-in for each target, and move them into place on a clean exit.

    A Folder's stand-in exists, and `save_mask` fills it. The last target is the one that makes
    the set look complete, such as a dataset's JSON: an old one leaves first, and the new one
    arrives last. The inputs of the call in progress need not be among `inputs`.
    """
    places = [target if isinstance(target, Folder) else Path(target) for target in targets]
    guard = partial(
        files_to_replace,
        overwrite=overwrite,
        inputs=[*inputs, *noted_inputs()],
        only_named=_only_named(),
    )
    return _staged(Output(places, guard))


def write_text(path: StrPath, text: str, *, overwrite: bool, inputs: Sequence[str] = ()) -> None:
    with staged([path], overwrite=overwrite, inputs=[lambda: inputs]) as (stand_in,):
        write_durably(stand_in, text.encode(errors="backslashreplace"))


def amend_text(path: Path, amended: Callable[[], str]) -> None:
    """Add to a file that others may be adding to. `amended` reads it, and returns its new text.

    It is asked now, so that it can refuse early, and again at the very end, while other runs wait.
    The file is replaced in one step, after all other outputs, so it is never absent.
    """

    def write(stand_in: Path) -> None:
        write_durably(stand_in, amended().encode(errors="backslashreplace"))

    undo_killed_runs([path])
    amended()
    guard = partial(files_to_replace, overwrite=True, inputs=noted_inputs())
    with _staged(Output([path], guard, write_at_end=write)):
        pass


def write_durably(path: Path, data: bytes) -> None:
    """Write and flush to the disk, so that a full one is noticed before anything is replaced."""
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def save_mask(folder: Path, name: str, png: bytes, kind: Kind = "mask") -> None:
    """As `save_file`, with the mark that lets a later output replace it."""
    save_file(folder, name, marked(png, kind, name))


def save_file(folder: Path, name: str, data: bytes) -> None:
    """Write a file at a relative name in a Folder's stand-in, whole or not at all."""
    # Windows would take half a surrogate pair, and its error for a long name does not say so.
    if _NO_NAME.search(name):
        raise PanopticEvalError(f"No file can have the name {name!r}: it is too long, or no text.")
    path = f"{folder}/{name}"
    try:
        if "/" in name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb", buffering=1 << 16) as file:
            file.write(data)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(path)
        raise


@contextlib.contextmanager
def _staged(output: Output) -> Iterator[list[Path]]:
    undo_killed_runs(output.targets)
    output.guard(output.targets)
    with _joined_or_new() as outputs:
        outputs.append(output)
        with _errors_naming(output):
            with signals_deferred():
                output.make_stand_ins()
            yield output.stand_ins
        output.is_complete = True


@contextlib.contextmanager
def _errors_naming(output: Output) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or HIDDEN in str(error.filename):
            error.filename = str(path_of(output.targets[-1]))  # for none, or for a hidden one
        raise


def _joined_or_new() -> contextlib.AbstractContextManager[list[Output]]:
    pending = calls.current().outputs
    return _transaction() if pending is None else contextlib.nullcontext(pending.outputs)


@contextlib.contextmanager
def _transaction() -> Iterator[list[Output]]:
    outputs: list[Output] = []
    renames = Renames()
    with ending_cleanly(), contextlib.ExitStack() as locks:
        try:
            yield outputs
            if complete := [output for output in outputs if output.is_complete]:
                for output in complete:
                    output.check_place()
                with _errors_naming(complete[0]):
                    logs = logs_of(complete)
                    locks.enter_context(locked(logs))
                    renames = planned(complete, logs)
                    renames.carry_out()
        finally:
            with signals_deferred():
                renames.settle()  # should this fail, old files stay in their staging
                locks.close()
                for stand_in in (path for output in outputs for path in output.stand_ins):
                    shutil.rmtree(stand_in.parent, ignore_errors=True)
