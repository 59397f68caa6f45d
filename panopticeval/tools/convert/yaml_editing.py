"""Add a split to a user's data.yaml, and keep all that they wrote: comments, keys and indices."""

from __future__ import annotations

import contextvars
import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from panopticeval.calls import note_inputs
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.remedies import NAME, Option, Phrase
from panopticeval.formats.yaml_config import locate, path_in, read_data_yaml, root_of
from panopticeval.io.yaml_files import load_yaml
from panopticeval.schema.categories import match_names
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import some

_BY_SPLIT = ("annotations", "panoptic_dir")


class NewSplit(NamedTuple):
    name: str
    annotations: Path
    photographs: Sequence[Path]
    names: Mapping[int, str]
    may_replace: bool  # the paths that the data.yaml has for a split of this name


def with_split(path: Path, split: NewSplit, document_from: Callable[[Path], dict[str, Any]]) -> str:
    """The text that `path` is to have. `document_from` gives a data.yaml of only the new split,
    with paths that start at a given folder."""
    # Apart from this call, whose inputs are never written.
    text, old = contextvars.Context().run(_read, path)
    check_link(path, old)
    if old is None:
        return text + yaml.safe_dump(
            document_from(path.parent), allow_unicode=True, sort_keys=False
        )
    _protect_other_splits(path, old, split.name)
    new = document_from(root_of(old, path))
    entries = {key: new[key][split.name] for key in _BY_SPLIT} | {split.name: new.get(split.name)}
    changes = {key: entries[key] for key in _keys_to_set(path, old, split)}
    names = _names_to_add(old, split)
    if not changes and not names:
        return text
    return _edited(path, text, old, split.name, changes, names)


def check_link(path: Path, config: DataYaml | None = None) -> None:
    """Relative paths that are right for a link must be right for its target too."""
    real = Path(os.path.realpath(path))
    roots = {(root_of(config, own) if config else own.parent).resolve() for own in (path, real)}
    if len(roots) > 1:
        raise PanopticEvalError(
            f"{path} is a link to {real}, whose paths start at another folder. "
            "Name that file instead, or remove the link."
        )


def _read(path: Path) -> tuple[str, DataYaml | None]:
    """Its text, and what that says. A file that is absent, or holds only comments, says nothing."""
    if not path.exists():
        return "", None
    report = Reporter([], file=path)
    try:
        document = load_yaml(path, report)
        lacks_annotations = isinstance(document, dict) and not document.get("annotations")
        config = read_data_yaml(path, report, is_yolo=lacks_annotations) if document else None
    except Refused as error:
        raise PanopticEvalError(
            f"No split can be added to {path}, and it is never replaced: "
            f"{error.findings[0].message} Correct it, or name another data.yaml."
        ) from None
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data))
    if document is not None and config is None:  # such as {}
        raise PanopticEvalError(f"{path} is no data.yaml. Remove it, or name another.")
    return text if not text or text.endswith("\n") else text + "\n", config


def _annotated(config: DataYaml) -> list[str]:
    return config.splits if config.annotations else []


def _protect_other_splits(path: Path, old: DataYaml, split: str) -> None:
    for name in _annotated(old):
        if name != split:
            _, json_path, masks, images = locate(old, path, name, Reporter([]))
            note_inputs([json_path, masks or json_path.with_suffix(""), *images].copy)


def _keys_to_set(path: Path, old: DataYaml, split: NewSplit) -> list[str]:
    """Those that do not already lead to the new files. Raises if one leads elsewhere."""
    root, keys = root_of(old, path), []
    wanted = {
        "annotations": [split.annotations],
        "panoptic_dir": [split.annotations.with_suffix("")],
        split.name: split.photographs,
    }
    given = {key: _paths_of(old, key, split.name) for key in _BY_SPLIT}
    given[split.name] = old.photographs(split.name)
    unknown = (old.model_extra or {}).get(split.name)
    if isinstance(unknown, dict):
        given[split.name] = [str(unknown)]  # it names no folder that we know, but is the user's
    for key, places in wanted.items():
        found = [path_in(root, text, path) for text in given[key]]
        if {place.resolve() for place in places} <= {place.resolve() for place in found}:
            continue
        if found and not split.may_replace:
            what = {"annotations": "JSON", "panoptic_dir": "masks"}.get(key, "photographs")
            raise PanopticEvalError(
                f"{path} has {some(list(map(str, found)))} as the {what} of its split "
                f"{split.name!r}.",
                Phrase("Name the new one with ", Option("split", NAME), "."),
                Phrase(
                    "To put it in that one's place, pass ",
                    Option("split", split.name),
                    " and ",
                    Option("overwrite", True),
                    ".",
                ),
            )
        keys.append(key)
    return keys


def _paths_of(old: DataYaml, key: str, split: str) -> list[str]:
    """The split's path under `key`, if it has one. A lone path serves the annotated splits."""
    paths = getattr(old, key)
    text = paths.get(split) or (paths.get("") if split in _annotated(old) else None)
    return [text] if text else []


def _names_to_add(old: DataYaml, split: NewSplit) -> dict[int, str]:
    """Earlier names keep their indices, which a checkpoint may go by."""
    if not old.names:  # `names` would renumber the categories of other splits
        return dict(split.names) if set(_annotated(old)) <= {split.name} else {}
    known = match_names(split.names.values(), old.names, Reporter([]))
    added = [name for _, name in sorted(split.names.items()) if name not in known]
    return dict(enumerate(added, max(old.names) + 1))


def _edited(
    path: Path, text: str, old: DataYaml, split: str, changes: dict[str, Any], names: dict[int, str]
) -> str:
    from ruamel.yaml.error import YAMLError

    editor, edited = _editor(), io.StringIO()
    try:
        document = editor.load(text.replace("\r\n", "\n"))
    except YAMLError as error:
        problem = " ".join(str(error).split())
        raise PanopticEvalError(f"No split can be added to {path}: {problem}.") from None
    for key, value in changes.items():
        if key not in _BY_SPLIT:
            document[key] = _as_text(value)
            continue
        if not isinstance(document.get(key), dict):
            lone = document[key] if getattr(old, key) else None
            document[key] = {_as_text(name): lone for name in _annotated(old) if lone}
        document[key][_as_text(split)] = _as_text(value)
    if names and isinstance(document.get("names"), list) and old.names:
        document["names"].extend(map(_as_text, names.values()))
    elif names:
        if not old.names:
            document["names"] = {}
        document["names"].update({str(i): _as_text(n) for i, n in names.items()})
    if names and old.nc:
        document["nc"] = str(len(document["names"]))
    editor.dump(document, edited)
    return edited.getvalue().replace("\n", "\r\n" if "\r\n" in text else "\n")


def _editor() -> Any:
    """A round trip in which every value is text, so that `null`, `True` or `1_0` stays as typed."""
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class TextResolver(VersionedResolver):
        def add_version_implicit_resolver(
            self, version: Any, tag: Any, regexp: Any, first: Any
        ) -> None:
            if tag.endswith(":merge"):
                super().add_version_implicit_resolver(version, tag, regexp, first)
            elif tag.endswith(":null"):  # only of a key that has no value
                super().add_version_implicit_resolver(version, tag, regexp, [""])

    editor = YAML()
    editor.Resolver = TextResolver
    editor.preserve_quotes = True
    editor.width = 1 << 20
    return editor


def _as_text(value: Any) -> Any:
    """Quoted where another YAML reader would take it for a number, a date or a truth value."""
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    if isinstance(value, list):
        return list(map(_as_text, value))
    is_plain = yaml.safe_dump(value, allow_unicode=True).startswith(f"{value}\n")
    return value if is_plain else DoubleQuotedScalarString(value)
