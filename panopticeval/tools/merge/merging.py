"""Join datasets into one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.run import Run
from panopticeval.data.splits import ALL, Splits, distinct
from panopticeval.formats.coco_panoptic.output import DatasetWriter
from panopticeval.formats.reading import DatasetKeywords, Reading
from panopticeval.io.outputs import together
from panopticeval.io.saving import Savable, output_suffix
from panopticeval.text import counted
from panopticeval.tools.convert.yaml_writing import write_data_yaml
from panopticeval.tools.merge.filling import fill, gather_photographs, staged_splits
from panopticeval.tools.merge.pooling import Pool, Renamed
from panopticeval.tools.split_folders import holds_splits, yaml_of_output
from panopticeval.typedefs import Progress, Record, StrPath


@dataclass(frozen=True)
class Merge(Savable):
    """`image_dirs` hold the photographs under their new names, where the inputs named any."""

    path: Path
    images: int
    segments: int
    categories: list[Record]
    splits: dict[str, int]  # the images of each, where `path` is a data.yaml
    renamed: list[Renamed]
    image_dirs: list[Path]
    notices: list[Finding]

    def __repr__(self) -> str:
        return f"Merge({str(self.path)!r}, images={self.images}, renamed={len(self.renamed)})"


@public
def merge(
    datasets: Sequence[StrPath],
    output: StrPath,
    *,
    image_dirs: Sequence[StrPath] = (),
    data_yaml: StrPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DatasetKeywords],
) -> Merge:
    """Join `datasets` in the JSON `output`, with its masks in the folder of that name.

    A data.yaml gives all its splits, unless `split` names one. Where `output` is a folder, it gets
    a data.yaml: images stay in their splits, and those that are in none go to train.

    Categories join by name. Ids and file names that an earlier dataset has are changed.
    `image_dirs` names each dataset's photographs; `options` apply to every dataset.
    """
    if isinstance(datasets, (str, os.PathLike)) or not datasets:
        raise PanopticEvalError("merge takes a list of datasets, and then the output.")
    if len(image_dirs) not in (0, 1, len(datasets)):
        raise PanopticEvalError(
            f"Give one folder of photographs for all {counted(len(datasets), 'dataset')} or one "
            f"for each, not {len(image_dirs)}."
        )
    path, reading = Path(output), Reading.parse(options, keep_document=True)
    by_split = holds_splits(path)
    if not by_split:
        output_suffix(path, [".json"])
    elif data_yaml is not None:
        raise PanopticEvalError(
            "A folder of splits gets its own data.yaml.",
            Phrase("Leave out ", Option("data_yaml"), "."),
        )
    run = Run(workers, progress)
    opened, unlabelled = [], []
    for splits in _inputs(datasets, reading, image_dirs, data_yaml is not None):
        opened += splits.open(run) if by_split else distinct(splits.open(run))
        unlabelled += splits.unlabelled()
    pool, members = Pool(opened, run.findings), dict[str, list[int]]()
    staged: AbstractContextManager[tuple[DatasetWriter, Sequence[Path]]]
    if by_split:
        names = (dataset.split or "train" for dataset in opened for _ in dataset.images.ids)
        for at, name in enumerate(names):
            members.setdefault(name, []).append(at)
        path = yaml_of_output(path)
        staged = staged_splits(pool, output, members, unlabelled, run.findings, overwrite=overwrite)
    else:
        for split in unlabelled:
            split.report_left_out("one JSON has no splits", run.findings)
        name_in_yaml = None if reading.split == ALL else reading.split
        staged = _staged_json(pool, path, data_yaml, name_in_yaml, overwrite)
    with staged as (writer, image_folders):
        written, _ = fill(writer, pool, run)
        notices = written.settle(path)
    return Merge(
        path,
        len(pool.whole),
        written.segments,
        pool.whole.categories.coco_records(),
        {name: len(positions) for name, positions in members.items()},
        pool.renamed,
        list(image_folders),
        notices,
    )


def _inputs(
    paths: Sequence[StrPath], reading: Reading, image_dirs: Sequence[StrPath], writes_yaml: bool
) -> list[Splits]:
    inputs = [Splits.of(path, reading) for path in paths]
    # A JSON has no splits, so there the option is meant for a data.yaml: an input, or the output.
    has_yaml = writes_yaml or any(splits.names for splits in inputs)
    for at, splits in enumerate(inputs):
        own = splits.reading
        if has_yaml and not splits.names and not own.format.is_folder:
            own = own.with_options(split=None)
        if image_dirs:
            own = own.with_options(image_dir=Path(image_dirs[at % len(image_dirs)]))
        inputs[at] = replace(splits, reading=own)
    return inputs


@contextmanager
def _staged_json(
    pool: Pool, path: Path, data_yaml: StrPath | None, split: str | None, overwrite: bool
) -> Iterator[tuple[DatasetWriter, Sequence[Path]]]:
    with together(), DatasetWriter(path, pool.whole, overwrite=overwrite) as writer:
        image_folders = gather_photographs(pool, path.with_name(f"{path.stem}_images"))
        if data_yaml is not None:
            described = replace(pool.whole, image_folders=image_folders, split=split)
            write_data_yaml(Path(data_yaml), path, described, overwrite=overwrite)
        yield writer, image_folders
