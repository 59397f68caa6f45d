"""Find each image's photograph."""

from __future__ import annotations

import ntpath
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from panopticeval.formats.images import PHOTOGRAPH_SUFFIXES, ImageIndex, Images, split_extension
from panopticeval.io.files import files_in, first_folder, inside_folder, is_file, is_folder

_SAMPLED = 20
_USUAL = ("images", "img", "imgs", "image", "JPEGImages", "photos", "stills", "data")
_OF_ANNOTATIONS = re.compile(r"(?i)^(ann|label|mask|gt$|ground.?truth|segmentation)")
# cityscapesscripts puts "_gtFine" into the photograph's name, which has none.
_CITYSCAPES_INFIX = re.compile("_gt(Fine|Coarse)(?=_leftImg8bit)")


def photographs_in(folder: Path) -> list[str]:
    names = files_in(folder) if is_folder(folder) else ()
    return [name for name in names if name.lower().endswith(PHOTOGRAPH_SUFFIXES)]


def usual_folders(path: Path, images: Images, mask_of: Callable[[int], str | None]) -> list[Path]:
    """The folder beside or near a file or folder of annotations that holds its photographs."""
    folder = path if is_folder(path) else path.parent
    subset = path.stem.removesuffix("_trainId").split("_")[-1]
    if path.name.startswith("cityscapes_panoptic_"):
        return first_folder(folder, f"../leftImg8bit/{subset}")
    own = Path(os.path.abspath(folder))
    candidates = [] if path == folder else [f"images/{subset}", ".", *_USUAL, subset]
    if _OF_ANNOTATIONS.search(own.name):
        above = [f"../images/{subset}", f"../{subset}", *(f"../{name}" for name in _USUAL), ".."]
        candidates = above + candidates
    elif _OF_ANNOTATIONS.search(own.parent.name):  # as masks/val, beside images/val
        candidates += [f"../../{name}/{own.name}" for name in _USUAL]
    for candidate in dict.fromkeys(candidates):
        for found in first_folder(folder, candidate):
            if holds_photographs(found, images, mask_of):
                return [found]
    return []


def holds_photographs(folder: Path, images: Images, mask_of: Callable[[int], str | None]) -> bool:
    """Judged by the first few images. A mask does not pass for its own photograph."""
    for at in range(min(len(images), _SAMPLED)):
        mask = os.path.normpath(mask_of(at) or "")
        for name in _likely_names(images, at):
            if is_file(folder / name) and os.path.normpath(folder / name) != mask:
                return True
    return False


def _likely_names(images: Images, at: int) -> list[str]:
    listed = images.listed_name(at)
    if listed:
        return [name for name in (inside_folder(listed), ntpath.basename(listed)) if name]
    suffixes = (*PHOTOGRAPH_SUFFIXES[:7], ".JPG", ".PNG", ".TIF")
    return [images.stem(at) + suffix for suffix in suffixes]


class Photographs:
    """A photograph is at its `file_name`. Failing that, it is the one file in the folders with
    its base name, whatever the extension, provided that no other image has that name."""

    def __init__(
        self, folders: Sequence[Path], all_images: Images, masks: Callable[[], Iterable[str]]
    ) -> None:
        self._folders, self._all_images, self._masks = folders, all_images, masks

    def path(self, images: Images, at: int) -> Path | None:
        """Where the photograph is, or should be; None where nothing says."""
        listed = images.listed_name(at)
        safe = inside_folder(listed) if listed else None
        expected = [folder / safe for folder in self._folders] if safe else []
        for path in expected:
            if is_file(path):
                return path
        found = self._search(_sought_name(images, at))
        if found is not None:
            return found
        if expected or not listed:
            return expected[0] if expected else None
        path = self._folders[0] / ntpath.basename(listed)
        return None if is_file(path) else path  # such a file could as well be another image's

    def _search(self, name: str) -> Path | None:
        at = self._file_index.only([name], loose=True)
        if at is None:
            return None
        folder, found = self._files[at]
        # 1.jpg is not 001.jpg, and a file that suits two images is neither's.
        is_namesake = _base(found) == _base(name)
        claimants = next(self._image_index.fits([found], loose=True), set())
        is_only_claim = claimants == {self._image_index.only([name])}
        return folder / found if is_namesake and is_only_claim else None

    @cached_property
    def _files(self) -> list[tuple[Path, str]]:
        masks = set(map(Path, self._masks()))
        files = [(folder, name) for folder in self._folders for name in photographs_in(folder)]
        return [(folder, name) for folder, name in files if folder / name not in masks]

    @cached_property
    def _file_index(self) -> ImageIndex:
        return ImageIndex([[_CITYSCAPES_INFIX.sub("", name)] for _, name in self._files])

    @cached_property
    def _image_index(self) -> ImageIndex:
        images = self._all_images
        return ImageIndex([[_sought_name(images, at)] for at in range(len(images))])


def _sought_name(images: Images, at: int) -> str:
    return _CITYSCAPES_INFIX.sub("", images.listed_name(at) or images.stem(at))


def _base(name: str) -> str:
    return posixpath.basename(split_extension(name)[0])
