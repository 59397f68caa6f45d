"""Datasets that keep each image in several files, with a folder for each kind of map."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.files import files_in, is_folder
from panopticeval.text import some


def files_by_image(
    root: Path, prefixes: Mapping[str, str], suffixes: Sequence[str]
) -> dict[str, dict[str, str]]:
    """{image: {folder: file}}. `prefixes` has what the names in each folder begin with."""
    found: dict[str, dict[str, str]] = {}
    for folder, prefix in prefixes.items():
        if not is_folder(root / folder):
            raise PanopticEvalError(f"{root} lacks {folder}. It needs {', '.join(prefixes)}.")
        above = os.path.abspath(root / folder)
        for name in files_in(root / folder):
            stem, suffix = posixpath.splitext(name)
            if stem.startswith(prefix) and suffix.lower() in suffixes:
                own = found.setdefault(stem.removeprefix(prefix), {})
                if folder in own:
                    raise PanopticEvalError(f"{own[folder]} and {name} are two maps of one image.")
                own[folder] = os.path.join(above, name)
    for folder, prefix in prefixes.items():
        lacking = [prefix + image for image, own in found.items() if folder not in own]
        if lacking:
            raise PanopticEvalError(f"{root / folder} lacks {some(lacking)}, of the other maps.")
        if not found:
            raise PanopticEvalError(f"{root / folder} holds no {prefix}*{suffixes[0]} files.")
    return found
