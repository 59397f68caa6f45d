"""Outputs that appear whole or not at all, and replace nothing unless asked."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from panopticeval.calls import noted_inputs
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.typedefs import StrPath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_free(targets: Iterable[StrPath], *, overwrite: bool) -> None:
    """Refuse targets that hold data, unless `overwrite`; and any that is or holds an input."""
    for target in map(Path, targets):
        real = target.resolve()
        named = (Path(path).resolve() for inputs in noted_inputs() for path in inputs())
        if os.path.lexists(target) and any(source.is_relative_to(real) for source in named):
            raise PanopticEvalError(
                f"{target} would be replaced, but is, or holds, an input. Choose another output."
            )
        if not os.path.lexists(target) or (target.is_dir() and not os.listdir(target)):
            continue
        if not overwrite:
            raise PanopticEvalError(f"{target} exists. Choose another name, or pass --force.")
        if not target.is_dir():
            if not target.is_file():
                raise PanopticEvalError(f"{target} is not a regular file. Choose another output.")
        elif target.suffix.lower() in (".json", ".csv", ".html", ".zip", ".yaml"):
            raise PanopticEvalError(f"{target} is a folder. Choose another output.")
        elif other := next((p for p in target.rglob("*") if not _is_replaceable(p)), None):
            raise PanopticEvalError(
                f"{target} holds more than PNG files, such as {other.name}, so it is not replaced."
            )


def _is_replaceable(path: Path) -> bool:
    return path.suffix.lower() == ".png" or path.name in (".DS_Store", "Thumbs.db") or path.is_dir()


@contextlib.contextmanager
def staged(targets: Sequence[StrPath], *, overwrite: bool) -> Iterator[list[Path]]:
    """Yield a hidden stand-in path for each target, and move them into place on a clean exit.

    The targets share a folder. The last is the one that makes the set look complete, such as a
    dataset's JSON: an old one leaves first, and the new one arrives last.
    """
    paths = [Path(target) for target in targets]
    check_free(paths, overwrite=overwrite)
    folder = paths[-1].absolute().parent
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=f".{paths[-1].name[:40]}.partial-", dir=folder))
    moves: list[tuple[Path, Path]] = []
    try:
        stand_ins = [staging / f"new{at}" for at in range(len(paths))]
        yield stand_ins
        check_free(paths, overwrite=overwrite)
        if len(paths) == 1 and stand_ins[0].is_file():
            stand_ins[0].replace(paths[0])
        else:
            old = [(p, staging / f"old-{p.name}") for p in reversed(paths) if os.path.lexists(p)]
            for source, target in (*old, *zip(stand_ins, paths, strict=True)):
                moves.append((source, target))
                source.rename(target)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            error.filename = str(paths[-1])  # in place of none, or of a hidden stand-in
        # Should this fail as well, the old output stays in `staging`, which is then not removed.
        for source, target in reversed(moves):
            if not os.path.lexists(source) and os.path.lexists(target):
                target.rename(source)
        shutil.rmtree(staging, ignore_errors=True)
        raise
    shutil.rmtree(staging, ignore_errors=True)


def write_text(path: StrPath, text: str, *, overwrite: bool) -> None:
    with staged([path], overwrite=overwrite) as (stand_in,):
        write_durably(stand_in, text.encode(errors="backslashreplace"))


def write_durably(path: Path, data: bytes) -> None:
    """Write and flush to the disk, so that a full one is noticed before anything is replaced."""
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def save_mask(folder: Path, name: str, png: bytes) -> None:
    """Write a file at a relative name, whole or not at all."""
    path = f"{folder}/{name}"
    try:
        if "/" in name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb", buffering=1 << 16) as file:
            file.write(png)
    except ValueError:  # a null character, or half a surrogate pair
        raise PanopticEvalError(f"No file can have the name {name!r}.") from None
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(path)
        raise
