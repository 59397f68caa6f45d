"""Write the data.yaml of a converted dataset."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.source import Source
from panopticeval.io.files import is_yaml
from panopticeval.text import some


def data_yaml_text(path: Path, annotations: Path, source: Source) -> str:
    categories, split = source.categories, source.split or "val"
    masks = annotations.with_suffix("")
    if not is_yaml(path) or path.resolve().is_relative_to(masks.resolve()):
        raise PanopticEvalError(f"--data-yaml {path} must end in .yaml, and lie outside {masks}.")
    if annotations.suffix.lower() != ".json":
        raise PanopticEvalError(f"A data.yaml describes a .json, which {annotations} is not.")
    names = {
        **categories.yaml_names,
        **dict(zip(categories.indices, categories.names, strict=True)),
    }
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise PanopticEvalError(
            f"A data.yaml finds categories by name, but several are named {some(repeated)}. "
            "Rename or merge them with --mapping."
        )

    def relative(target: Path) -> str:
        real = target.parent.resolve() / target.name
        return Path(os.path.relpath(real, path.parent.resolve())).as_posix()

    # Without `path`, every reader starts from the YAML's own folder.
    folders = list(map(relative, source.image_folders))
    document: dict[str, Any] = {split: folders if folders[1:] else folders[0]} if folders else {}
    document["annotations"] = {split: relative(annotations)}
    document["panoptic_dir"] = {split: relative(masks)}
    document["names"] = dict(sorted(names.items()))
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
