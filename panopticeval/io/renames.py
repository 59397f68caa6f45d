"""The renames that put outputs in place: all of them, or none.

They are logged beside each target before the first is made. So what a killed process cannot undo
itself, the next one that writes there does. A run holds a log's lock for as long as the log
exists, so a log whose lock can be had is that of a dead run.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

MARKER = "INCOMPLETE-panopticeval.png"  # no PNG, so that whatever reads the folder stops at it
_MARKER_TEXT = "A run was killed while it replaced the files of this folder. Run it again.\n"


@dataclass
class Renames:
    """All paths are absolute. Only the last rename may land on a file that exists."""

    leaving: list[tuple[str, str]] = field(default_factory=list)  # old files, into a staging
    arriving: list[tuple[str, str]] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)  # exist while their folder is incomplete
    emptied: list[str] = field(default_factory=list)  # folders to remove if nothing is left in them
    stagings: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)

    def carry_out(self) -> None:
        """The caller holds the locks of the logs, and calls `settle` whatever happens here."""
        stamps = [_stamp(source) for source, _ in self.arriving] if self.logs else []
        for log in self.logs:
            with open(log, "x", encoding="ascii") as file:
                entry = {"inode": os.fstat(file.fileno()).st_ino, "stamps": stamps, **vars(self)}
                file.write(json.dumps(entry))
        for marker in self.markers:
            Path(marker).write_text(_MARKER_TEXT, encoding="ascii")
        for source, target in self.leaving + self.arriving:
            _rename(source, target)

    def settle(self) -> None:
        """Undo the renames unless all were made. Should that fail too, the logs stay."""
        if self.arriving and not _was_made(*self.arriving[-1]):
            for source, target in reversed(self.leaving + self.arriving):
                if _was_made(source, target):
                    _rename(target, source)
        for folder in sorted(self.emptied, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        _remove(self.markers + self.logs)


@contextlib.contextmanager
def locked(logs: list[str]) -> Iterator[None]:
    """Keep other runs from the targets of these logs, once any killed run has been undone."""
    while True:
        for log in logs:
            undo_killed_run(log)
        with _locks(logs):
            if not any(map(os.path.lexists, logs)):
                yield
                return


def undo_killed_run(log: str) -> None:
    """If the run that wrote `log` is alive, this only waits for it."""
    while os.path.lexists(log):
        found = _read(log)
        with _locks(found[0].logs if found else [log]):
            if _read(log) != found:
                continue
            if found is not None:
                _recover(*found)
            _remove([log])


def _recover(renames: Renames, stamps: list[int]) -> None:
    for (source, target), stamp in zip(renames.arriving, stamps, strict=True):
        if _was_made(source, target) and _stamp(target) != stamp:
            _remove(renames.logs)  # someone has worked on these files since, so all stays as it is
            return
    renames.settle()
    for staging in renames.stagings:
        shutil.rmtree(staging, ignore_errors=True)


def _read(log: str) -> tuple[Renames, list[int]] | None:
    """None for a log that is unfinished, or is another user's, or came with a copied folder."""
    try:
        status = os.lstat(log)
        entry = json.loads(Path(log).read_bytes())
        is_own = not hasattr(os, "geteuid") or status.st_uid == os.geteuid()
        if not is_own or entry.pop("inode") != status.st_ino:
            return None
        stamps = entry.pop("stamps")
        renames = Renames(**entry)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
    return (renames, stamps) if log in renames.logs else None


@contextlib.contextmanager
def _locks(logs: list[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for log in sorted(set(logs)):  # in one order, so that no two runs wait for each other
            from filelock import FileLock

            stack.enter_context(FileLock(f"{log}.lock"))
            stack.callback(_remove_lock, f"{log}.lock")
        yield


def _remove_lock(path: str) -> None:
    """While it is held: filelock then makes a waiting run start again with a new file."""
    with contextlib.suppress(OSError):  # Windows removes no open file
        os.unlink(path)


def _rename(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.replace(source, target)


def _was_made(source: str, target: str) -> bool:
    return not os.path.lexists(source) and os.path.lexists(target)


def _remove(files: Iterable[str]) -> None:
    for file in files:
        Path(file).unlink(missing_ok=True)


def _stamp(path: str) -> int:
    """Changes when this file, or one below this folder, is edited, added or removed."""
    if not os.path.isdir(path):
        return _file_stamp(os.lstat(path))
    return sum(
        _stamp(entry.path) if entry.is_dir() else _file_stamp(os.lstat(entry))
        for entry in os.scandir(path)
    )


def _file_stamp(status: os.stat_result) -> int:
    return zlib.crc32(b"%d %d" % (status.st_size, status.st_mtime_ns))
