"""Write the data.yaml of a converted dataset, or add its split to one that exists."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.data.splits import UnlabelledSplit
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import amend_text, write_text
from panopticeval.schema.categories import Categories, match_names
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import some
from panopticeval.tools.convert.yaml_editing import NewSplit, check_link, with_split

_KEYS = tuple(DataYaml.model_fields)


def write_data_yaml(path: Path, annotations: Path, dataset: Dataset, *, overwrite: bool) -> None:
    """Name `annotations` as the dataset's split. A data.yaml that exists is only added to."""
    masks = annotations.with_suffix("")
    if not is_yaml(path) or path.resolve().is_relative_to(masks.resolve()):
        given = Option("data_yaml", str(path))
        raise PanopticEvalError(Phrase(given, f" must end in .yaml, and lie outside {masks}."))
    if annotations.suffix.lower() != ".json":
        raise PanopticEvalError(f"A data.yaml describes a .json, which {annotations} is not.")
    names, name = _names(dataset.categories), dataset.split or "val"
    may_replace = overwrite and dataset.split is not None
    split = NewSplit(name, annotations, dataset.image_folders, names, may_replace)

    def document_from(root: Path) -> dict[str, Any]:
        return _document(root, {name: dataset.image_folders}, {name: annotations}, names)

    amend_text(path, lambda: with_split(path, split, document_from))


def write_splits_yaml(
    path: Path,
    splits: Mapping[str, Dataset],
    unlabelled: Sequence[UnlabelledSplit],
    findings: list[Finding],
    *,
    overwrite: bool,
) -> None:
    """Name each split's JSON, which lies beside `path`, and the photographs of `unlabelled`."""
    check_link(path)
    names: dict[int, str] = {}
    for dataset in splits.values():
        own = _names(dataset.categories)
        known = match_names(own.values(), names, Reporter([]))
        for index, name in own.items():
            if name not in known:
                names[max(names) + 1 if index in names else index] = name
    photographs = {name: dataset.image_folders for name, dataset in splits.items()}
    for split in unlabelled:
        if split.name in splits:
            split.report_left_out("the output's split of that name is annotated", findings)
        else:
            photographs[split.name] = [*photographs.get(split.name, ()), *split.folders]
    files = {name: path.with_name(f"{name}.json") for name in splits}
    document = _document(path.parent, photographs, files, names)
    text = yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
    write_text(path, text, overwrite=overwrite)


def _names(categories: Categories) -> dict[int, str]:
    names = categories.name_by_index
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise PanopticEvalError(
            f"A data.yaml finds categories by name, but several are named {some(repeated)}.",
            Phrase("Rename or merge them with ", Option("mapping", FILE), "."),
        )
    return names


def _document(
    root: Path,
    photographs: Mapping[str, Sequence[Path]],
    files: Mapping[str, Path],
    names: Mapping[int, str],
) -> dict[str, Any]:
    """From each split's folders of photographs and JSON. Without `path`, every reader starts from
    the YAML's own folder."""
    if taken := [split for split in photographs if split in _KEYS]:
        raise PanopticEvalError(
            f"A data.yaml has its own use for the key {taken[0]!r}. Give the split another name."
        )
    return {split: _folders(folders, root) for split, folders in photographs.items() if folders} | {
        "annotations": {split: relative_path(file, root) for split, file in files.items()},
        "panoptic_dir": {s: relative_path(file.with_suffix(""), root) for s, file in files.items()},
        "names": dict(sorted(names.items())),
    }


def _folders(folders: Sequence[Path], root: Path) -> Any:
    named = list(dict.fromkeys(relative_path(folder, root) for folder in folders))
    return named if named[1:] else named[0]


def relative_path(target: Path, root: Path) -> str:
    real = target.parent.resolve() / target.name
    if real.drive != root.resolve().drive:  # on Windows, no relative path leads there
        return real.as_posix()
    return Path(os.path.relpath(real, root.resolve())).as_posix()
