"""The one way to write several splits: a folder with a file for each, and their data.yaml."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.data.splits import Splits, UnlabelledSplit
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import together_in
from panopticeval.typedefs import StrPath


@dataclass(frozen=True)
class SplitFolder:
    data_yaml: Path
    paths: dict[str, Path]  # where each split is to be written
    overwrite: bool

    def describe(
        self,
        datasets: Mapping[str, Dataset],
        unlabelled: Sequence[UnlabelledSplit],
        findings: list[Finding],
    ) -> None:
        """Write the data.yaml."""
        from panopticeval.tools.convert.yaml_writing import write_splits_yaml

        write_splits_yaml(self.data_yaml, datasets, unlabelled, findings, overwrite=self.overwrite)


@contextlib.contextmanager
def split_folder(
    output: StrPath, splits: Iterable[str | None], *, overwrite: bool, suffix: str = ".json"
) -> Iterator[SplitFolder]:
    """All that is written within appears together, in place of an earlier such output."""
    data_yaml, names = yaml_of_output(output), list(map(str, splits))
    for name in names:
        if not re.fullmatch(r"\w[\w .+-]*", name):
            raise PanopticEvalError(f"No file can be named after the split {name!r}. Rename it.")
    paths = {name: data_yaml.with_name(name + suffix) for name in names}
    with together_in(data_yaml.parent, output, overwrite=overwrite):
        yield SplitFolder(data_yaml, paths, overwrite)


def writes_all(splits: Splits, json_output: Path | None) -> bool:
    """All splits were asked for: by name, or by an output that could not be one split's JSON."""
    if splits.reading.split is not None or json_output is None:
        return splits.asks_for_all
    return holds_splits(json_output) and bool(splits.names)


def holds_splits(output: Path) -> bool:
    """Whether it is a data.yaml, or named as a folder is: `release` or `v1.2`."""
    return is_yaml(output) or not output.suffix[1:2].isalpha()


def yaml_of_output(output: StrPath) -> Path:
    """The data.yaml of several splits, from their folder or from its own name."""
    path = Path(output)
    if is_yaml(path):
        return path
    if path.is_file() or path.suffix.lower() in (".json", ".zip"):
        raise PanopticEvalError(
            f"A dataset with a data.yaml is written to a folder, which {path} is not."
        )
    return path / "data.yaml"
