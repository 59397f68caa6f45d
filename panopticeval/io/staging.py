"""Where an output is written while it is incomplete, and which renames then put it in place."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.guard import HIDDEN, LITTER, Folder, names_below
from panopticeval.io.renames import MARKER, Renames, undo_killed_run

Target = Path | Folder


@dataclass
class Output:
    """Each stand-in lies in a hidden folder of its own, its staging, which also takes the files
    that it replaces."""

    targets: Sequence[Target]
    guard: Callable[[Sequence[Target]], list[Path]]  # gives the files that must make way, or raises
    is_removal: bool = False  # nothing takes the place of those files
    write_at_end: Callable[[Path], None] | None = None  # fills the only stand-in
    stand_ins: list[Path] = field(default_factory=list)
    is_complete: bool = False
    place: Path | None = None  # of its last target, when the stand-ins were made

    def make_stand_ins(self) -> None:
        self.place = path_of(self.targets[-1]).absolute()
        for target in self.targets:
            real = _real(target)
            is_inside = isinstance(target, Folder) and real.is_dir()
            parent = real if is_inside else next(p for p in real.parents if p.is_dir())
            staging = parent / _hidden(real, os.urandom(4).hex())
            self.stand_ins.append(staging / "new")
            staging.mkdir()  # with that folder's usual rights, which files inherit
            if is_inside and _is_replaceable(real, staging):
                with contextlib.suppress(OSError):  # a mount point, or its parent is not ours
                    staging = staging.rename(real.parent / staging.name)
                    self.stand_ins[-1] = staging / "new"
            if isinstance(target, Folder):
                self.stand_ins[-1].mkdir()

    def check_place(self) -> None:
        """Or a relative target would land beside, or on, files that the user never meant."""
        if path_of(self.targets[-1]).absolute() != self.place:
            raise PanopticEvalError(
                f"The working folder changed while {self.place} was being written, so it was not. "
                "Give the output as an absolute path."
            )


def path_of(target: Target) -> Path:
    return target.path if isinstance(target, Folder) else target


def undo_killed_runs(targets: Iterable[Target]) -> None:
    for real in map(_real, targets):
        for folder in (real.parent, real):
            undo_killed_run(_log(real, folder))


def logs_of(outputs: list[Output]) -> list[str]:
    """One for each target. A lone file is replaced in one step, and so needs none."""
    first = outputs[0]
    is_one_target = len(outputs) == 1 and len(first.targets) == 1
    if is_one_target and isinstance(first.targets[0], Path) and first.write_at_end is None:
        return []
    logs = set()
    for output in outputs:
        for real, new in zip(map(_real, output.targets), output.stand_ins, strict=True):
            logs.add(_log(real, real if _lies_inside(new, real) else real.parent))
    return sorted(logs)


def planned(outputs: list[Output], logs: list[str]) -> Renames:
    """Old files out of the way, and then new ones in. The guard is asked again, with all names."""
    renames = Renames(logs=logs)
    for output in sorted(outputs, key=lambda output: output.write_at_end is not None):
        if output.write_at_end is not None:
            output.write_at_end(output.stand_ins[0])
        targets = [
            t._replace(names=set(names_below(new))) if isinstance(t, Folder) else t
            for t, new in zip(output.targets, output.stand_ins, strict=True)
        ]
        old = output.guard(targets)
        is_one_step = not logs or output.write_at_end is not None
        for target, new in zip(targets, output.stand_ins, strict=True):
            real = _real(target)
            renames.stagings.append(str(new.parent))
            if isinstance(target, Folder) and real.is_dir():
                old_names = _names_in(target.path, old)
                if _lies_inside(new, real) or not _holds_only(real, old_names):
                    _plan_each_file(renames, target, new, old_names, output.is_removal)
                    continue
                _copy_folder_rights(real, new, set(old_names).intersection(target.names))
            elif real.is_file() and not output.is_removal:
                _copy_rights(real, new)
            if real.exists() and not is_one_step:
                renames.leaving.append((str(real), str(new.with_name("old"))))
            if not output.is_removal:
                renames.arriving.append((str(new), str(real)))
    if len({target for _, target in renames.arriving}) < len(renames.arriving):
        raise PanopticEvalError("Two outputs would be the same file. Give each its own name.")
    renames.leaving.reverse()
    return renames


def _plan_each_file(
    renames: Renames, folder: Folder, new: Path, old_names: list[str], is_removal: bool
) -> None:
    """For a folder that must stay where it is."""
    real, old = _real(folder), new.with_name("old")
    renames.leaving += [(str(real / name), str(old / name)) for name in old_names]
    renames.arriving += [(str(new / name), str(real / name)) for name in sorted(folder.names)]
    for name in set(old_names).intersection(folder.names):
        _copy_rights(real / name, new / name)
    renames.emptied += [str(real / name) for name in _subfolders(old_names)]
    if folder.kind != "mask" and (old_names or not is_removal):  # masks have a JSON to be absent
        renames.markers.append(str(real / MARKER))


def _names_in(folder: Path, files: list[Path]) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in files if file.is_relative_to(folder)]


def _subfolders(names: Iterable[str]) -> set[str]:
    nested = (PurePosixPath(name) for name in names if "/" in name)
    return {str(parent) for name in nested for parent in name.parents[:-1]}


def _holds_only(folder: Path, names: list[str]) -> bool:
    known = {*names, *_subfolders(names)}
    found = (path for path in folder.rglob("*") if path.name not in LITTER)
    return all(p.relative_to(folder).as_posix() in known and not p.is_symlink() for p in found)


def _is_replaceable(folder: Path, staging: Path) -> bool:
    """Whether a new folder could take its place without a change of owner, or of our own place."""
    is_own = folder.stat().st_uid == staging.stat().st_uid
    return is_own and not Path(os.path.realpath(os.curdir)).is_relative_to(folder)


def _lies_inside(stand_in: Path, folder: Path) -> bool:
    return stand_in.parent.parent == folder


def _real(target: Target) -> Path:
    return Path(os.path.realpath(path_of(target)))


def _hidden(real: Path, ending: str) -> str:
    return f".{real.name[:40]}{HIDDEN}{ending}"


def _log(real: Path, folder: Path) -> str:
    return str(folder / _hidden(real, "renames"))


def _copy_folder_rights(old: Path, new: Path, shared_names: Iterable[str]) -> None:
    for name in shared_names:
        _copy_rights(old / name, new / name)
    _copy_rights(old, new)
    shutil.copystat(old, new)  # for access control lists
    os.utime(new)


def _copy_rights(old: Path, new: Path) -> None:
    with contextlib.suppress(OSError, AttributeError):  # not our group, or not a POSIX system
        os.chown(new, -1, old.stat().st_gid)
    shutil.copymode(old, new)
