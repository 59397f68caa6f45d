"""Find each image's photograph."""

from __future__ import annotations

import ntpath
import posixpath
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

from panopticeval.formats.folders import first_folder, photographs_in
from panopticeval.formats.source import Source
from panopticeval.io.files import inside_folder, is_file


def usual_folders(source: Source) -> list[Path]:
    """Where the tool that wrote a JSON keeps its photographs, if they are there."""
    folder, subset = source.path.parent, source.path.stem.removesuffix("_trainId").split("_")[-1]
    if folder.absolute().name == "annotations":  # COCO, CVAT and Datumaro
        places = [f"../images/{subset}", f"../{subset}", "../images"]
    elif source.path.name.startswith("cityscapes_panoptic_"):
        return first_folder(folder, f"../leftImg8bit/{subset}")
    else:  # Roboflow, and Label Studio
        places = {"_annotations.coco.json": ["."], "result.json": ["images"]}.get(
            source.path.name, []
        )
    names = [_file_name(source, at) or "" for at in range(min(len(source), 20))]
    names = [own for name in names for own in (inside_folder(name), ntpath.basename(name)) if own]
    for place in (found for way in places for found in first_folder(folder, way)):
        if any(is_file(place / name) for name in names):
            return [place]
    return []


class Photographs:
    """A photograph is at its `file_name`. Failing that, it is the one file in the folders with
    its base name, whatever the extension, provided that no other image has that name."""

    def __init__(self, source: Source) -> None:
        self._folders, self._source = source.image_folders, source

    def path(self, source: Source, at: int) -> Path | None:
        """`source` is the one that this was made for, or a part of it."""
        name = _file_name(source, at)
        safe = name and inside_folder(name)
        expected = [folder / safe for folder in self._folders] if safe else []
        if found := next(filter(is_file, expected), None):
            return found
        for key in _keys(name or f"{source.stem(at)}.png"):
            if len(self._files.get(key, ())) == 1 and self._claims[key] == 1:
                return self._files[key][0]
        if expected or not name:
            return expected[0] if expected else None
        # Where a file has that name, it could as well be another image's.
        return None if is_file(path := self._folders[0] / ntpath.basename(name)) else path

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        masks = {
            Path(path) for path in map(self._source.mask_path, range(len(self._source))) if path
        }
        files: dict[str, list[Path]] = {}
        for folder in self._folders:
            for name in photographs_in(folder):
                for key in _keys(name) if folder / name not in masks else ():
                    files.setdefault(key, []).append(folder / name)
        return files

    @cached_property
    def _claims(self) -> Counter[str]:
        source = self._source
        names = (_file_name(source, at) or f"{source.stem(at)}.png" for at in range(len(source)))
        return Counter(key for name in names for key in _keys(name))


def _file_name(source: Source, at: int) -> str | None:
    name = source.image(at).get("file_name")
    if not name or not isinstance(name, str):
        return None
    return f"{source.videos[at]}/{name}" if source.videos else name


def _keys(name: str) -> list[str]:
    """From the closest fit to the loosest."""
    # cityscapesscripts puts "_gtFine" into the photograph's name, which has none.
    name = re.sub("_gt(Fine|Coarse)(?=_leftImg8bit)", "", name.replace("\\", "/"))
    stem = posixpath.splitext(name)[0]
    return list(dict.fromkeys([stem, posixpath.basename(name), posixpath.basename(stem)]))
