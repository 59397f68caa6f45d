"""The files of a data.yaml's splits."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from panopticeval.calls import note_document
from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.formats.source import Source
from panopticeval.formats.yaml_config import path_in, read_data_yaml, root_of
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.schema.reading import Reading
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
