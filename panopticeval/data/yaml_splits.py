"""Read a data.yaml, and find the files of its splits."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.formats.source import Source
from panopticeval.io.yaml_files import load_yaml
from panopticeval.schema.coco import problems
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.schema.reading import Reading
from panopticeval.text import place
from panopticeval.typedefs import StrPath


class SplitPaths(NamedTuple):
    name: str
    annotations: Path
    masks: Path | None
    images: tuple[Path, ...]


def open_split(
    path: Path,
    reading: Reading,
    report: Reporter,
    open_files: Callable[[Path, Reading, Reporter], Source],
) -> Source:
    config = read_data_yaml(path, report)
    found = locate(config, path, reading.split, report)
    source = open_files(
        found.annotations, reading.but(gt_dir=reading.gt_dir or found.masks), report
    )
    source.split, source.image_folders = found.name, list(found.images)
    source.inputs += named_paths(config, path)
    if config.names:
        source.categories = source.categories.with_names(config.names, report)
    return source


def named_paths(config: DataYaml, path: Path) -> list[StrPath]:
    """The YAML, and the files and folders of every split."""
    paths: list[StrPath] = [path]
    for split in config.splits:
        _, annotations, masks, images = locate(config, path, split, Reporter([]))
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
    images = tuple(root / _path(folder) for folder in config.photographs(split))
    return SplitPaths(
        split, root / _path(annotations), root / _path(masks) if masks else None, images
    )


def root_of(config: DataYaml, path: Path) -> Path:
    folder = path.parent
    if config.path is None:
        return folder
    given = _path(config.path)
    repeats_folder = folder.absolute().parts[-len(given.parts) :] == given.parts
    return folder if repeats_folder and not (folder / given).is_dir() else folder / given


def _path(text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path


def read_data_yaml(path: StrPath, report: Reporter) -> DataYaml:
    document = load_yaml(path, report)
    if not isinstance(document, dict):
        raise fatal(report, rules.WRONG_STRUCTURE, "should hold the keys annotations and names.")
    try:
        config = DataYaml.model_validate(document)
    except ValidationError as error:
        message = " ".join(f"{place(*at)} {problem}" for at, problem in problems(error))
        raise fatal(report, rules.WRONG_STRUCTURE, message) from None
    paths = (config.path, *config.annotations.values(), *config.panoptic_dir.values())
    if any(
        "\0" in str(text)
        for text in (*paths, *(f for s in config.splits for f in config.photographs(s)))
    ):
        message = "a path holds a null character: within double quotes, \\ starts an escape."
        raise fatal(report, rules.WRONG_STRUCTURE, message)
    if len(config.names) < len(document.get("names") or ()):
        raise fatal(report, rules.WRONG_STRUCTURE, "names gives one index twice.")
    if config.nc and config.names and config.nc != len(config.names):
        report(rules.WRONG_CLASS_COUNT, f"nc is {config.nc}, but names has {len(config.names)}.")
    return config
