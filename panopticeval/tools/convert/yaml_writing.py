"""Write the data.yaml of a converted dataset, or add its split to one that exists."""

from __future__ import annotations

import contextvars
import io
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from panopticeval.calls import note_inputs
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.data.yaml_splits import locate
from panopticeval.formats.source import Source
from panopticeval.formats.yaml_config import read_data_yaml, root_of
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import write_text
from panopticeval.schema.categories import Categories, match_names
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import some


def write_data_yaml(path: Path, annotations: Path, source: Source, *, overwrite: bool) -> None:
    """Name `annotations` as the source's split. Adding a split replaces nothing."""
    masks = annotations.with_suffix("")
    if not is_yaml(path) or path.resolve().is_relative_to(masks.resolve()):
        raise PanopticEvalError(f"--data-yaml {path} must end in .yaml, and lie outside {masks}.")
    if annotations.suffix.lower() != ".json":
        raise PanopticEvalError(f"A data.yaml describes a .json, which {annotations} is not.")
    names = _names(source.categories)
    # Apart from this call, whose inputs are never written.
    old, split = contextvars.Context().run(_existing, path), source.split or "val"
    root = path.parent if old is None else root_of(old, path)

    document = _document(root, {split: (annotations, source.image_folders)}, names)
    if old is None:
        text = yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
    else:
        _check_split(path, old, annotations, source.split, overwrite)
        text, overwrite = _extended(path, old, split, document), True
    write_text(path, text, overwrite=overwrite)


def write_splits_yaml(
    path: Path, splits: Mapping[str, Source], *, overwrite: bool, original: Path | None = None
) -> None:
    """Name each split's JSON, which lies beside `path`. Splits of `original` that have only
    photographs, as a test set does, stay."""
    names: dict[int, str] = {}
    for source in splits.values():
        own = _names(source.categories)
        known = match_names(own.values(), names, Reporter([]))
        for index, name in own.items():
            if name not in known:
                names[max(names) + 1 if index in names else index] = name
    places = {name: (path.with_name(f"{name}.json"), s.image_folders) for name, s in splits.items()}
    document = _document(path.parent, places, names)
    config = _existing(original) if original else None  # YOLO's is none: it has no annotations
    if original and config and "test" not in splits and (folders := config.photographs("test")):
        root = root_of(config, original)
        document["test"] = _folders([root / folder for folder in folders], path.parent)
    text = yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
    write_text(path, text, overwrite=overwrite)


def _names(categories: Categories) -> dict[int, str]:
    names = categories.name_by_index
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise PanopticEvalError(
            f"A data.yaml finds categories by name, but several are named {some(repeated)}. "
            "Rename or merge them with --mapping FILE."
        )
    return names


def _document(
    root: Path, splits: Mapping[str, tuple[Path, list[Path]]], names: Mapping[int, str]
) -> dict[str, Any]:
    """From each split's JSON and folders of photographs. Without `path`, every reader starts from
    the YAML's own folder."""
    files = {split: file for split, (file, _) in splits.items()}
    return {split: _folders(folders, root) for split, (_, folders) in splits.items() if folders} | {
        "annotations": {split: relative_path(file, root) for split, file in files.items()},
        "panoptic_dir": {s: relative_path(file.with_suffix(""), root) for s, file in files.items()},
        "names": dict(sorted(names.items())),
    }


def _folders(folders: list[Path], root: Path) -> Any:
    named = [relative_path(folder, root) for folder in folders]
    return named if named[1:] else named[0]


def relative_path(target: Path, root: Path) -> str:
    real = target.parent.resolve() / target.name
    if real.drive != root.resolve().drive:  # on Windows, no relative path leads there
        return real.as_posix()
    return Path(os.path.relpath(real, root.resolve())).as_posix()


def _existing(path: Path) -> DataYaml | None:
    try:
        return read_data_yaml(path, Reporter([]))
    except Refused:  # absent, or some other file, which only --force replaces
        return None


def _check_split(
    path: Path, old: DataYaml, annotations: Path, split: str | None, overwrite: bool
) -> None:
    for name in old.splits:
        _, json_path, masks, images = locate(old, path, name, Reporter([]))
        if name != (split or "val"):
            note_inputs([json_path, masks or json_path.with_suffix(""), *images].copy)
        elif json_path.resolve() != annotations.resolve() and not (split and overwrite):
            raise PanopticEvalError(
                f"{path} has {json_path} as its split {name!r}. Name the new one with --split "
                f"NAME. To put it in that one's place, pass --split {name} and --force."
            )


def _extended(path: Path, old: DataYaml, split: str, new: dict[str, Any]) -> str:
    """The file with this split set, and its comments, other keys and indices kept."""
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import SingleQuotedScalarString as Quoted

    editor, text = YAML(), io.StringIO()
    editor.preserve_quotes = True
    document, names = editor.load(path), new.pop("names")
    for key in ("annotations", "panoptic_dir"):
        if not isinstance(document.get(key), dict):  # one path served the only split
            document[key] = {old.default_split(): document[key]} if document.get(key) else {}
        document[key].update(new.pop(key))
    document.update(new)
    kept = old.names if old.splits != [split] else {}
    known = match_names(names.values(), kept, Reporter([]))
    added = {index: Quoted(name) for index, name in names.items() if name not in known}
    if kept:
        added = dict(enumerate(added.values(), max(kept) + 1))
    if kept and isinstance(document["names"], list):
        document["names"] += added.values()
    elif kept:
        document["names"].update(added)
    elif names != old.names and (old.names or old.splits == [split]):
        document["names"] = added
    if old.nc and "names" in document:
        document["nc"] = len(document["names"])
    editor.dump(document, text)
    return text.getvalue()
