"""The splits of a dataset, and the one way to open several of them."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.checks.remedies import NAME, Option, Phrase, Text
from panopticeval.data.opening import open_truth, recognised
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.io.files import is_folder, is_yaml
from panopticeval.text import some
from panopticeval.typedefs import StrPath

if TYPE_CHECKING:
    from panopticeval.schema.data_yaml import DataYaml

ALL = "all"


class UnlabelledSplit(NamedTuple):
    """A split that has only photographs, as a test set does."""

    data_yaml: Path
    name: str
    folders: list[Path]

    def report_left_out(self, reason: str, findings: list[Finding]) -> None:
        message = f"the split {self.name!r} has only photographs, and is left out: {reason}."
        remedy = "They stay where they are. To use them, name them in a data.yaml."
        Reporter(findings, "gt", self.data_yaml)(rules.INPUT_UNUSED, message, remedy=remedy)


@dataclass(frozen=True)
class Splits:
    """What a data.yaml, or its folders, divide a dataset into. Any other has no `names`."""

    path: Path
    reading: Reading
    names: list[str]  # the annotated ones
    data_yaml: Path | None = None
    config: DataYaml | None = None

    @classmethod
    def of(cls, dataset: StrPath, reading: Reading, report: Reporter | None = None) -> Splits:
        reading = recognised(dataset, reading)
        assert reading.found is not None
        path = reading.found.path
        if reading.found.splits:
            return cls(path, reading, list(reading.found.splits))
        report = (report or Reporter([])).about(path)
        if reading.format.is_folder:
            find = getattr(reading.format.module, "find_splits", None)
            found = None if find is None or reading.found.is_undivided else find(path)
            return cls(path, reading, []) if found is None else cls(path, reading, *found)
        if not is_yaml(path):
            return cls(path, reading, [])
        from panopticeval.formats.yaml_config import read_data_yaml

        config = read_data_yaml(path, report)
        return cls(path, reading, config.splits, path, config)

    @property
    def asks_for_all(self) -> bool:
        """Whether the split is "all", and no real split has that name."""
        if self.reading.split != ALL:
            return False
        if not self.names:
            reason = f" needs a data.yaml or a folder with splits, not {self.path}."
            raise PanopticEvalError(Phrase(Option("split", ALL), reason))
        return ALL not in self.names

    @property
    def takes_all(self) -> bool:
        """Whether there are splits, and no single one was chosen."""
        return (self.reading.split is None or self.asks_for_all) and bool(self.names)

    def check_chosen(self, *, into_folder: bool) -> None:
        """For an output that holds one split: refuse to leave the others out unasked. A data.yaml
        has a default split, which an export lacks."""
        if not self.takes_all or self.config is not None or len(self.names) == 1:
            return
        remedies: list[Text] = [
            Phrase(f"For {name} alone, pass ", Option("split", name), ".") for name in self.names
        ]
        if into_folder:
            remedies.append(Phrase("For each of them, pass ", Option("split", ALL), "."))
        else:
            remedies.append("For each of them, name a folder as the output.")
            remedies.append("To join them in one panoptic JSON, run panopticeval merge.")
        cause = f"{self.path} holds the splits {some(self.names)}, and none was chosen."
        raise PanopticEvalError(cause, *remedies)

    def readings(self) -> list[Reading]:
        """One for each split that is taken."""
        if not self.takes_all:
            return [self.reading]
        if self.names[1:] and (self.reading.gt_dir or self.reading.keep_images):
            raise PanopticEvalError(
                f"A folder of masks or a list of images fits one split, but {self.path} has "
                f"{len(self.names)}.",
                Phrase("Choose one with ", Option("split", NAME), "."),
            )
        return [self.reading.with_options(split=name) for name in self.names]

    def open(self, run: Run) -> list[Dataset]:
        with run.refusing_all():
            return [open_truth(self.path, reading, run) for reading in self.readings()]

    def open_if_readable(
        self, name: str | None, run: Run, *, pred: StrPath | None = None
    ) -> Dataset | None:
        """One split; or None, and then the run's findings say why it cannot be read."""
        reading = self.reading.with_options(split=name)
        with run.collecting():
            return open_truth(self.path, reading, run, with_predictions=pred is not None, pred=pred)
        return None

    def unlabelled(self) -> list[UnlabelledSplit]:
        """Where all splits are taken, those that have only photographs."""
        if not self.takes_all or self.config is None or self.data_yaml is None:
            return []
        from panopticeval.formats.yaml_config import path_in, root_of

        root, found = root_of(self.config, self.data_yaml), []
        for name in self.config.model_extra or ():
            if name in self.names:
                continue
            # Roboflow's YOLO export names a test split whether or not it has one.
            is_usual = name in ("train", "val", "test") and not self.reading.format.is_folder
            with contextlib.suppress(PanopticEvalError, OSError, ValueError):  # it is no path
                given = self.config.photographs(name)
                folders = [path_in(root, folder, self.data_yaml) for folder in given]
                if folders and (is_usual or all(map(is_folder, folders))):
                    found.append(UnlabelledSplit(self.data_yaml, name, folders))
        return found


def distinct(datasets: list[Dataset]) -> list[Dataset]:
    """Without the splits that are an earlier one's files again, as when `val` is `train`."""
    firsts: dict[tuple[object, ...], Dataset] = {}
    for dataset in datasets:
        firsts.setdefault((dataset.path, dataset.masks.folder, *dataset.images.ids), dataset)
    return list(firsts.values())
