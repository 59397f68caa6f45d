"""Find each image's photograph."""

from __future__ import annotations

import ntpath
import posixpath
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

from panopticeval.formats.source import Source
from panopticeval.io.files import files_in, inside_folder, is_file, is_folder

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")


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
        return (
            expected[0] if expected else self._folders[0] / ntpath.basename(name) if name else None
        )

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        masks = {
            Path(path) for path in map(self._source.mask_path, range(len(self._source))) if path
        }
        files: dict[str, list[Path]] = {}
        for folder in filter(is_folder, self._folders):
            for name in files_in(folder):
                if name.lower().endswith(SUFFIXES) and folder / name not in masks:
                    for key in _keys(name):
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
