"""The one way out. Outputs pass the guard, and appear whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from panopticeval.calls import Inputs, noted_inputs
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.guard import (
    RECEIPT,
    Folder,
    Kind,
    checksum,
    files_to_replace,
    names_below,
    receipt_in,
)
from panopticeval.io.png.marks import marked
from panopticeval.io.signals import ending_cleanly
from panopticeval.typedefs import StrPath

_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]|[^/]{256}")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class _Output:
    targets: list[Path | Folder]
    overwrite: bool
    inputs: list[Inputs]
    only_named: Path | None
    stand_ins: list[Path]
    is_complete: bool = False


_pending: ContextVar[list[_Output] | None] = ContextVar("outputs", default=None)
_only_named: ContextVar[Path | None] = ContextVar("only_named", default=None)


def check_free(targets: Iterable[StrPath], *, overwrite: bool) -> None:
    """Refuse, before the work is done, files that could not be written after it."""
    files_to_replace(list(map(Path, targets)), overwrite, noted_inputs())


@contextlib.contextmanager
def together() -> Iterator[None]:
    """The outputs staged within appear at its end: all of them, or none."""
    if _pending.get() is not None:
        yield
        return
    with _transaction() as outputs:
        token = _pending.set(outputs)
        try:
            yield
        finally:
            _pending.reset(token)


@contextlib.contextmanager
def together_in(folder: Path, named: StrPath) -> Iterator[None]:
    """As `together`, for files in a folder, of which the user named at most one. The others
    replace only what an earlier output wrote there, so the folder keeps a receipt for them."""
    with together():
        token = _only_named.set(Path(named))
        try:
            yield
        finally:
            _only_named.reset(token)
        written = {
            target.name: checksum(new)
            for output in _pending.get() or ()
            for target, new in zip(output.targets, output.stand_ins, strict=False)
            if isinstance(target, Path) and output.is_complete
        }
        if written:
            text = json.dumps(receipt_in(folder) | written, sort_keys=True)
            write_text(folder / RECEIPT, text + "\n", overwrite=True)


@contextlib.contextmanager
def staged(
    targets: Sequence[StrPath | Folder], *, overwrite: bool, inputs: Sequence[Inputs] = ()
) -> Iterator[list[Path]]:
    """Yield a hidden stand-in for each target, and move them into place on a clean exit.

    A Folder's stand-in exists, and `save_mask` fills it. The last target is the one that makes
    the set look complete, such as a dataset's JSON: an old one leaves first, and the new one
    arrives last. The inputs of the call in progress need not be among `inputs`.
    """
    places = [target if isinstance(target, Folder) else Path(target) for target in targets]
    output = _Output(places, overwrite, [*inputs, *noted_inputs()], _only_named.get(), [])
    files_to_replace(places, overwrite, output.inputs, output.only_named)
    joined = _pending.get()
    with _transaction() if joined is None else contextlib.nullcontext(joined) as outputs:
        outputs.append(output)
        try:
            for place in places:
                output.stand_ins.append(_staging(place) / "new")
                output.stand_ins[-1].parent.mkdir()  # with the usual rights, which files inherit
                if isinstance(place, Folder):
                    output.stand_ins[-1].mkdir()
            yield output.stand_ins
        except OSError as error:
            if error.errno in _NO_ROOM or ".partial-" in str(error.filename):
                error.filename = str(_path(places[-1]))  # in place of none, or of a hidden one
            raise
        output.is_complete = True


def write_text(path: StrPath, text: str, *, overwrite: bool, inputs: Sequence[str] = ()) -> None:
    with staged([path], overwrite=overwrite, inputs=[lambda: inputs]) as (stand_in,):
        write_durably(stand_in, text.encode(errors="backslashreplace"))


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


def _path(target: Path | Folder) -> Path:
    return target.path if isinstance(target, Folder) else target


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _staging(target: Path | Folder) -> Path:
    """A hidden name on the file system where the target really lies."""
    real = _real(_path(target))
    is_plain = not _path(target).is_symlink() and not os.path.ismount(real)
    beside = isinstance(target, Path) or (target.kind == "mask" and is_plain)
    parent = next(p for p in (*[real] * (not beside), *real.parents) if p.is_dir())
    return parent / f".{real.name[:40]}.partial-{os.urandom(4).hex()}"


@contextlib.contextmanager
def _transaction() -> Iterator[list[_Output]]:
    outputs: list[_Output] = []
    done: list[tuple[Path, Path]] = []
    with ending_cleanly():
        try:
            yield outputs
            for source, target in _moves([output for output in outputs if output.is_complete]):
                done.append((source, target))
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        except BaseException:
            # Should this fail as well, old files stay in their staging, which is then not removed.
            for source, target in reversed(done):
                if not os.path.lexists(source) and os.path.lexists(target):
                    target.replace(source)
            _discard(outputs)
            raise
        _discard(outputs)


def _discard(outputs: list[_Output]) -> None:
    for stand_in in (path for output in outputs for path in output.stand_ins):
        shutil.rmtree(stand_in.parent, ignore_errors=True)


def _moves(outputs: list[_Output]) -> list[tuple[Path, Path]]:
    """Old files out of the way, and then new ones in. The guard is asked again, with all names."""
    leaving, arriving = [], []
    for output in outputs:
        pairs = list(zip(output.targets, output.stand_ins, strict=True))
        targets = [
            t._replace(names=set(names_below(new))) if isinstance(t, Folder) else t
            for t, new in pairs
        ]
        old = set(files_to_replace(targets, output.overwrite, output.inputs, output.only_named))
        for target, (_, new) in zip(targets, pairs, strict=True):
            path = _path(target)
            if isinstance(target, Folder) and path.is_dir():
                arriving += [(new / name, path / name) for name in sorted(target.names)]
                stale = (file for file in sorted(old) if file.is_relative_to(path))
                leaving += [(file, new.with_name("old") / file.relative_to(path)) for file in stale]
            else:
                arriving.append((new, _real(path)))
                leaving += [(_real(path), new.with_name(f"old-{path.name[:40]}"))] * (path in old)
    if len({target for _, target in arriving}) < len(arriving):
        raise PanopticEvalError("Two outputs would be the same file. Give each its own name.")
    for new, target in arriving:
        if target.is_file():
            _copy_rights(target, new)
    is_single = len(arriving) == 1 and all(old == arriving[0][1] for old, _ in leaving)
    return arriving if is_single else leaving[::-1] + arriving


def _copy_rights(old: Path, new: Path) -> None:
    with contextlib.suppress(OSError, AttributeError):  # not our group, or not a POSIX system
        os.chown(new, -1, old.stat().st_gid)
    shutil.copymode(old, new)
