"""Open all splits of a data.yaml, for the commands that take them at once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.data.opening import all_refusals, open_truth
from panopticeval.formats import FOLDERS
from panopticeval.formats.source import Source
from panopticeval.io.files import is_folder, is_yaml
from panopticeval.schema.reading import Reading
from panopticeval.typedefs import StrPath

ALL = "all"


def split_names(dataset: StrPath, reading: Reading) -> list[str]:
    """The splits of a data.yaml; none for any other dataset."""
    if reading.from_format == "yolo":
        from panopticeval.formats.yolo import splits_of

        return splits_of(Path(dataset))
    if not is_yaml(dataset) or reading.from_format in FOLDERS:
        return []
    from panopticeval.formats.yaml_config import read_data_yaml

    return read_data_yaml(dataset, Reporter([], "gt", dataset)).splits


def asks_for_all(dataset: StrPath, reading: Reading) -> bool:
    """Whether the split is "all", and no real split has that name."""
    if reading.split != ALL:
        return False
    if not (names := split_names(dataset, reading)):
        raise PanopticEvalError(f"--split all needs a data.yaml with splits, not {dataset}.")
    return ALL not in names


def split_readings(dataset: StrPath, reading: Reading) -> list[Reading]:
    """One for each split of a data.yaml, unless `reading` names one."""
    names = split_names(dataset, reading)
    if not names or not (reading.split is None or asks_for_all(dataset, reading)):
        return [reading]
    if names[1:] and (reading.gt_dir or reading.keep_images):
        raise PanopticEvalError(
            f"A folder of masks or a list of images fits one split, but {dataset} has "
            f"{len(names)}. Choose one with --split NAME."
        )
    return [reading.but(split=name) for name in names]


def open_all_splits(dataset: StrPath, reading: Reading, findings: list[Finding]) -> list[Source]:
    with all_refusals(findings):
        return [open_truth(dataset, own, findings) for own in split_readings(dataset, reading)]


class UnlabelledSplit(NamedTuple):
    """A split that has only photographs, as a test set does."""

    data_yaml: Path
    name: str
    folders: list[Path]


def unlabelled_splits(dataset: StrPath, reading: Reading) -> list[UnlabelledSplit]:
    """Those of a data.yaml of which all splits are read."""
    labelled = split_names(dataset, reading)
    if not labelled or not (reading.split is None or asks_for_all(dataset, reading)):
        return []
    from panopticeval.formats.yaml_config import path_in, read_data_yaml, root_of
    from panopticeval.formats.yolo import config_of

    path, is_yolo = config_of(Path(dataset)) or Path(dataset), reading.from_format == "yolo"
    config = read_data_yaml(path, Reporter([]), is_yolo=is_yolo)
    root, found = root_of(config, path), []
    for name in (name for name in config.model_extra or () if name not in labelled):
        try:
            folders = [path_in(root, folder, path) for folder in config.photographs(name)]
            are_there = all(map(is_folder, folders))
        except (PanopticEvalError, OSError, ValueError):  # it holds other text, such as a script
            continue
        # Roboflow's YOLO export names a test split whether or not it has one.
        is_usual = name in ("train", "val", "test") and not is_yolo
        if folders and (is_usual or are_there):
            found.append(UnlabelledSplit(path, name, folders))
    return found


def report_left_out(
    splits: Iterable[UnlabelledSplit], reason: str, findings: list[Finding]
) -> None:
    for split in splits:
        message = f"the split {split.name!r} has only photographs, and is left out: {reason}."
        remedy = "They stay where they are. To use them, name them in a data.yaml."
        Reporter(findings, "gt", split.data_yaml)(rules.INPUT_UNUSED, message, remedy=remedy)


def writes_all(dataset: StrPath, reading: Reading, output: Path | None) -> bool:
    """All splits were asked for: by name, or by an output that could not be one split's JSON."""
    if reading.split is not None or output is None:
        return asks_for_all(dataset, reading)
    return holds_splits(output) and bool(split_names(dataset, reading))


def holds_splits(output: Path) -> bool:
    """Whether it is a data.yaml, or named as a folder is: `release` or `v1.2`."""
    return is_yaml(output) or not output.suffix[1:2].isalpha()


def yaml_of_output(output: StrPath) -> Path:
    """The data.yaml of several splits, from their folder or from its own name."""
    path = Path(output)
    if not is_yaml(path) and (path.is_file() or path.suffix.lower() in (".json", ".zip")):
        raise PanopticEvalError(f"Several splits are written to a folder, which {path} is not.")
    return path if is_yaml(path) else path / "data.yaml"


def outputs_of_splits(
    output: StrPath, splits: Iterable[str | None], suffix: str
) -> tuple[Path, dict[str, Path]]:
    """The new data.yaml, and beside it each split's file or folder."""
    path, names = yaml_of_output(output), list(map(str, splits))
    if odd := [name for name in names if not re.fullmatch(r"\w[\w .+-]*", name)]:
        raise PanopticEvalError(f"No file can be named after the split {odd[0]!r}. Rename it.")
    return path, {name: path.with_name(name + suffix) for name in names}


def distinct(sources: list[Source]) -> list[Source]:
    """Without the splits that are an earlier one's files again, as when `val` is `train`."""
    firsts: dict[tuple[object, ...], Source] = {}
    for source in sources:
        firsts.setdefault((source.path, source.folder, *source.image_ids), source)
    return list(firsts.values())
