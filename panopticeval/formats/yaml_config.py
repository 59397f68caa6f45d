"""Read a data.yaml, and find the places that its paths mean."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from panopticeval.calls import note_document
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, fatal
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.export_folders import split_named
from panopticeval.io.archives import in_archive, stays_with
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.yaml_files import load_yaml
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.schema.problems import problems
from panopticeval.text import place
from panopticeval.typedefs import StrPath

_YOLO = (
    "Name each split's JSON under annotations.",
    Phrase("For YOLO's text labels, pass ", Option("from_format", "yolo"), "."),
)


class SplitPaths(NamedTuple):
    name: str
    annotations: Path
    masks: Path | None
    images: tuple[Path, ...]


def read_data_yaml(path: StrPath, report: Reporter, *, is_yolo: bool = False) -> DataYaml:
    document = load_yaml(path, report)
    if not isinstance(document, dict):
        raise fatal(report, rules.WRONG_STRUCTURE, "should hold the keys annotations and names.")
    if not is_yolo and "annotations" not in document:
        raise fatal(report, rules.WRONG_STRUCTURE, "annotations is missing.", _YOLO)
    try:
        config = DataYaml.model_validate(document | {"annotations": {}} if is_yolo else document)
    except ValidationError as error:
        message = " ".join(f"{place(*at)} {problem}" for at, problem in problems(error))
        raise fatal(report, rules.WRONG_STRUCTURE, message) from None
    paths = (config.path, *config.annotations.values(), *config.panoptic_dir.values())
    folders = (folder for split in config.splits for folder in config.photographs(split))
    if any("\0" in str(text) for text in (*paths, *folders)):
        message = "a path holds a null character: within double quotes, \\ starts an escape."
        raise fatal(report, rules.WRONG_STRUCTURE, message)
    if len(config.names) < len(document.get("names") or ()):
        raise fatal(report, rules.WRONG_STRUCTURE, "names gives one index twice.")
    if config.nc and config.names and config.nc != len(config.names):
        report(rules.WRONG_CLASS_COUNT, f"nc is {config.nc}, but names has {len(config.names)}.")
    return config


def named_paths(config: DataYaml, path: Path) -> list[StrPath]:
    """The YAML, and the files and folders of every split."""
    paths: list[StrPath] = [path]
    for split in config.splits:
        _, annotations, masks, images = locate(config, path, split, Reporter([]))
        note_document(annotations)  # so that no result is saved over a split that was not read
        paths += [annotations, masks or annotations.with_suffix(""), *images]
    return paths


def locate(config: DataYaml, path: Path, split: str | None, report: Reporter) -> SplitPaths:
    split, root = split or config.default_split(), root_of(config, path)
    annotations = config.annotations.get(split) or config.annotations.get("")
    if annotations is None:
        known = ", ".join(config.annotations) or "none"
        raise fatal(
            report, rules.SPLIT_ABSENT, f"annotations has no split {split!r}; it has {known}."
        )
    masks = config.panoptic_dir.get(split) or config.panoptic_dir.get("")
    images = tuple(path_in(root, folder, path) for folder in config.photographs(split))
    folder = path_in(root, masks, path) if masks else None
    return SplitPaths(split, path_in(root, annotations, path), folder, images)


def root_of(config: DataYaml, path: Path) -> Path:
    """The folder that `path` names. One that is another machine's is sought beside the YAML."""
    root = _named_root(config, path)
    if config.path is None or (stays_with(path, root) and _holds_files(config, root)):
        return root
    places = [path.parent / tail for tail in _tails(config.path)] + [path.parent]
    if stays_with(path, root) and is_folder(root) and _as_path(config.path).is_absolute():
        return root  # it is this machine's, so its files are really missing
    return next((place for place in places if _holds_files(config, place)), root)


def _named_root(config: DataYaml, path: Path) -> Path:
    """A relative `path` starts at the YAML's folder, or at LibreYOLO's folder of datasets."""
    folder = path.parent
    if config.path is None:
        return folder
    given = _as_path(config.path)
    names_own_folder = given.name == folder.absolute().name and not given.is_absolute()
    root = folder if names_own_folder and not is_folder(folder / given) else folder / given
    if given.is_absolute() or in_archive(path) is not None:
        return root
    other = libreyolo_datasets() / given
    if not _holds_files(config, other) or other.resolve() == root.resolve():
        return root
    if _holds_files(config, root):
        raise PanopticEvalError(
            f"{path}: its files are both in {root} and in {other}, which LibreYOLO would read. "
            "Make its path absolute, or leave that key out."
        )
    return other


def libreyolo_datasets() -> Path:
    return Path(os.environ.get("LIBREYOLO_DATASETS_DIR") or "~/datasets").expanduser()


def _holds_files(config: DataYaml, root: Path) -> bool:
    named = config.annotations.values() or [f for s in config.splits for f in config.photographs(s)]
    return any(_exists(root / _as_path(text)) for text in named if not _as_path(text).is_absolute())


def path_in(root: Path, text: str, origin: Path) -> Path:
    """A path that the file `origin` gives. Roboflow's "../valid/images" means no step up."""
    path = root / _as_path(text)
    if text.startswith("../") and not (_exists(path) and stays_with(origin, path)):
        nearer = root / _as_path(text[3:])
        path = nearer if _exists(nearer) else path
    if not (stays_with(origin, path) and _exists(path)):
        places = (origin.parent / tail for tail in _tails(text))
        path = next(filter(_exists, places), path) if _is_foreign(text, path, origin) else path
    if not stays_with(origin, path):
        raise PanopticEvalError(f"{origin} names {path}, which is outside its ZIP.")
    return path


def _is_foreign(text: str, path: Path, origin: Path) -> bool:
    """Whether a dead path was written for another machine or working folder. If its own folder is
    here, then the file is missing, and a namesake must not stand in for it."""
    return "/" in text.replace("\\", "/") and not (
        stays_with(origin, path) and is_folder(path.parent)
    )


def _tails(text: str) -> list[Path]:
    """For C:/data/val/images, data/val/images and val/images. No tail loses the split's name."""
    parts = [part for part in text.replace("\\", "/").split("/") if part not in ("", ".")]
    tails = []
    for at in range(len(parts)):
        if 0 < at == len(parts) - 1 and split_named(parts[at - 1]):
            break
        if ".." not in parts[at:] and ":" not in parts[at]:
            tails.append(Path(*parts[at:]))
    return tails


def _exists(path: Path) -> bool:
    return is_file(path) or is_folder(path)


def _as_path(text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path
