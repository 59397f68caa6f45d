"""What an output may replace: a single file that the user named, and files that an earlier output
of ours wrote at that place. Never any other file, and never one that the inputs name."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from panopticeval.calls import Inputs
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.archives import in_archive
from panopticeval.io.png.marks import is_marked
from panopticeval.typedefs import StrPath

Kind = Literal["mask", "map", "picture"]
Identity = tuple[int, int]

RECEIPT = ".panopticeval"  # in a folder of splits: the checksums of our files other than PNGs
_LITTER = (".DS_Store", "Thumbs.db")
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
    ours, foreign = [], [p for p in unnamed if receipt_in(p.parent).get(p.name) != checksum(p)]
    for folder in folders:
        if not folder.path.is_dir():
            raise PanopticEvalError(f"{folder.path} is no folder, but must be one. {_ELSEWHERE}")
        for name in _in_the_way(folder):
            path = folder.path / name
            # Masks without their JSON may be another's, through a data.yaml.
            if is_marked(path, folder.kind, name) and (named or folder.kind != "mask"):
                ours.append(path)
            elif folder.kind == "mask" or name in folder.names:
                foreign.append(path)
    used = [folder.path for folder in folders if os.listdir(folder.path)]
    _check_inputs([*named, *used, *ours, *foreign], inputs, within_folders=bool(ours))
    if foreign:
        raise PanopticEvalError(
            f"{foreign[0]} is in the way, and no earlier output of ours wrote it there, so it is "
            f"never replaced. {_ELSEWHERE}"
        )
    if (named or ours) and not overwrite:
        raise PanopticEvalError(f"{(named or ours)[0]} exists. {_ELSEWHERE} Or pass --force.")
    return [*named, *ours]


def receipt_in(folder: Path) -> dict[str, int]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RECEIPT).read_bytes()))
    return {}


def checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def names_below(folder: Path) -> Iterator[str]:
    """Files, and links of any kind, outside our own hidden stagings."""
    for entry in os.scandir(folder):
        if not entry.is_dir(follow_symlinks=False):
            yield entry.name
        elif ".partial-" not in entry.name and os.access(entry, os.R_OK):
            yield from (f"{entry.name}/{name}" for name in names_below(Path(entry)))


def _in_the_way(folder: Folder) -> list[str]:
    found = {name for name in folder.names if os.path.lexists(folder.path / name)}
    if folder.kind != "picture":
        found |= {n for n in names_below(folder.path) if n.rpartition("/")[2] not in _LITTER}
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
        yield path if (place := in_archive(path)) is None else place.archive
        if within_folders and os.path.isdir(path):
            yield from (os.path.join(path, name) for name in names_below(Path(path)))


def _identity(path: StrPath) -> Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
