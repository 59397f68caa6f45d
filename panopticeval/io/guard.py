"""What an output may replace: a single file that the user named, and files that an earlier output
of ours wrote at that place. Never any other file, and never one that the inputs name."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from panopticeval.calls import Inputs
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.archives import in_archive
from panopticeval.io.png.marks import is_marked
from panopticeval.typedefs import StrPath

RECEIPT = ".panopticeval"
_OUTPUTS = "/outputs"  # the other keys are file names, which hold no slash

Contents = dict[str, str]  # of one output, by name: "file", or a folder's kind


@dataclass(frozen=True)
class Receipt:
    checksums: dict[str, int]
    outputs: list[Contents]  # several may share a folder, as folds with their own data.yaml do

    @classmethod
    def of(cls, folder: Path) -> Receipt:
        with contextlib.suppress(OSError, ValueError, TypeError):
            checksums = dict(json.loads((folder / RECEIPT).read_bytes()))
            if _OUTPUTS not in checksums:
                return cls(checksums, _outputs_in_version_0_2(list(checksums)))
            outputs = checksums.pop(_OUTPUTS)
            return cls(checksums, [dict(contents) for contents in outputs])
        return cls({}, [])

    def vouches_for(self, path: Path) -> bool:
        return self.checksums.get(path.name) == checksum(path)

    def stale_after(self, new: Contents) -> Contents:
        """The rest of each earlier output of which `new` replaces a part."""
        stale: Contents = {}
        for contents in self.outputs:
            if contents.items() & new.items():
                stale |= {name: kind for name, kind in contents.items() if name not in new}
        return stale

    def text_after(self, new: Contents, checksums: dict[str, int]) -> str:
        stale = self.stale_after(new)
        kept = {name: value for name, value in self.checksums.items() if name not in stale}
        others = [contents for contents in self.outputs if not contents.items() & new.items()]
        return json.dumps({**kept, **checksums, _OUTPUTS: [*others, new]}, sort_keys=True) + "\n"


def checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _outputs_in_version_0_2(names: list[str]) -> list[Contents]:
    """It listed no folders, and did not say which of several outputs wrote a file."""
    if sum(name.endswith((".yaml", ".yml")) for name in names) > 1:
        return []
    contents = dict.fromkeys(names, "file")
    for stem in (name.removesuffix(".json") for name in names if name.endswith(".json")):
        contents |= {stem: "mask", f"{stem}_semantic": "map", f"{stem}_stuff": "map"}
    return [contents]


Kind = Literal["mask", "map", "picture"]
Identity = tuple[int, int]

HIDDEN = ".partial-"  # in the names of our stagings, logs and locks, which start with a dot
LITTER = (".DS_Store", "Thumbs.db")
_ELSEWHERE = "Choose another output."


class Folder(NamedTuple):
    """A folder of PNGs to write.

    The masks of a JSON have theirs to themselves. Masks and maps replace all of an earlier
    output, since a mixture would pass for one dataset; pictures replace only their namesakes.
    """

    path: Path
    kind: Kind
    names: Collection[str] = ()  # of the new files, as far as they are known


def files_to_replace(
    targets: Sequence[Path | Folder],
    overwrite: bool,
    inputs: Sequence[Inputs],
    only_named: Path | None = None,
) -> list[Path]:
    """The files that must make way for these targets; or raise, if any of them may not.

    The user named each file among the targets, unless `only_named` is what they named.
    """
    named = [path for path in targets if isinstance(path, Path) and os.path.exists(path)]
    folders = [f for f in targets if isinstance(f, Folder) and os.path.lexists(f.path)]
    for path in named:
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise PanopticEvalError(f"{path} is {kind}. {_ELSEWHERE}")
    unnamed = [path for path in named if only_named not in (None, path)]
    foreign = [path for path in unnamed if not Receipt.of(path.parent).vouches_for(path)]
    ours: list[Path] = []
    strays: list[Path] = []
    for folder in folders:
        if not folder.path.is_dir():
            raise PanopticEvalError(f"{folder.path} is no folder, but must be one. {_ELSEWHERE}")
        marked, others = _sorted_out(folder)
        if folder.kind == "mask" and not named:  # they may be another JSON's, through a data.yaml
            marked, others = [], marked + others
        ours += [folder.path / name for name in marked]
        for name in others:
            is_in_the_way = folder.kind == "mask" or name in folder.names
            (foreign if is_in_the_way else strays).append(folder.path / name)
    used = [folder.path for folder in folders if os.listdir(folder.path)]
    _check_inputs([*named, *used, *ours, *foreign, *strays], inputs, within_folders=bool(ours))
    if foreign:
        raise PanopticEvalError(
            f"{foreign[0]} is in the way, and no earlier output of ours wrote it there, so it is "
            f"never replaced. {_ELSEWHERE}"
        )
    if strays:
        raise PanopticEvalError(
            f"{strays[0]} would pass for one of the new maps. It was edited, or we did not write "
            f"it, so it is never removed. Move it away. Or choose another output."
        )
    _check_asked([*named, *ours], overwrite)
    return [*named, *ours]


def stale_files(
    targets: Sequence[Path | Folder], overwrite: bool, inputs: Sequence[Inputs]
) -> list[Path]:
    """The files in what is left of an earlier output; or raise, if any of them may not go."""
    ours: list[Path] = []
    changed: list[Path] = []
    for target in targets:
        if isinstance(target, Path):
            is_plain = target.is_file() and not target.is_symlink()
            is_ours = is_plain and Receipt.of(target.parent).vouches_for(target)
            (ours if is_ours else changed).append(target)
            continue
        marked, others = _sorted_out(target)
        ours += [target.path / name for name in marked]
        if marked and target.path.is_symlink():
            changed.append(target.path)
        elif marked:  # without any, the folder is no longer ours
            changed += [target.path / name for name in others]
    _check_inputs([*ours, *changed], inputs, within_folders=True)
    if changed:
        raise PanopticEvalError(
            f"{changed[0]} belongs to the output that is being replaced, and would be stale. It "
            "was changed since, so it is never removed. Move it away. Or choose another output."
        )
    _check_asked(ours, overwrite)
    return ours


def _check_asked(existing: list[Path], overwrite: bool) -> None:
    if existing and not overwrite:
        or_force = Phrase("Or pass ", Option("overwrite", True), ".")
        raise PanopticEvalError(f"{existing[0]} exists.", _ELSEWHERE, or_force)


def names_below(folder: Path) -> Iterator[str]:
    """Files, and links of any kind, outside our own hidden stagings."""
    for entry in os.scandir(folder):
        if entry.name.startswith(".") and HIDDEN in entry.name:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield entry.name
        elif os.access(entry, os.R_OK):
            yield from (f"{entry.name}/{name}" for name in names_below(Path(entry)))


def _sorted_out(folder: Folder) -> tuple[list[str], list[str]]:
    """The names of our unedited PNGs, and of other files that cannot stay beside new ones."""
    marked: list[str] = []
    others: list[str] = []
    for name in _in_the_way(folder):
        (marked if is_marked(folder.path / name, folder.kind, name) else others).append(name)
    if folder.kind == "map":
        is_nested = any("/" in name for name in (*marked, *folder.names))
        others = [name for name in others if name in folder.names or _is_like_map(name, is_nested)]
    return marked, others


def _is_like_map(name: str, is_nested: bool) -> bool:
    """Whether it is a visible PNG; in a subfolder only if maps lie in subfolders too."""
    is_hidden = "/." in f"/{name}"
    return name.lower().endswith(".png") and not is_hidden and (is_nested or "/" not in name)


def _in_the_way(folder: Folder) -> list[str]:
    found = {name for name in folder.names if os.path.lexists(folder.path / name)}
    if folder.kind != "picture":
        found |= {n for n in names_below(folder.path) if n.rpartition("/")[2] not in LITTER}
    return sorted(found)


def _check_inputs(paths: list[Path], inputs: Sequence[Inputs], *, within_folders: bool) -> None:
    """Files are compared by identity, so no link, spelling or case hides an input."""
    endangered = {_identity(path): path for path in paths}
    endangered.pop(None, None)
    for given in _named(inputs, within_folders) if endangered else ():
        if (path := endangered.get(_identity(given))) is not None:
            raise PanopticEvalError(f"{path} is an input, so it is never written. {_ELSEWHERE}")


def _named(inputs: Iterable[Inputs], within_folders: bool) -> Iterator[StrPath]:
    for path in (path for given in inputs for path in given()):
        place = in_archive(path)
        yield path if place is None else place.archive
        if within_folders and os.path.isdir(path):
            yield from (os.path.join(path, name) for name in names_below(Path(path)))


def _identity(path: StrPath) -> Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
