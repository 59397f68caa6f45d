"""Open all splits of a data.yaml, for the commands that take them at once."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.data.opening import all_refusals, open_truth
from panopticeval.formats import FOLDERS
from panopticeval.formats.source import Source
from panopticeval.io.files import is_yaml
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


def distinct(sources: list[Source]) -> list[Source]:
    """Without the splits that are an earlier one's files again, as when `val` is `train`."""
    firsts: dict[tuple[Path, Path | None], Source] = {}
    for source in sources:
        firsts.setdefault((source.path, source.folder), source)
    return list(firsts.values())
