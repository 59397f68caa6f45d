"""Join datasets into one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.data.panoptic_sink import writer_for
from panopticeval.data.writer import PanopticWriter
from panopticeval.formats import FOLDERS
from panopticeval.io.outputs import together
from panopticeval.io.saving import Savable, output_suffix
from panopticeval.schema.reading import DatasetKeywords, Reading
from panopticeval.text import counted
from panopticeval.tools.all_splits import (
    ALL,
    distinct,
    holds_splits,
    open_all_splits,
    outputs_of_splits,
    report_left_out,
    split_names,
    unlabelled_splits,
)
from panopticeval.tools.convert.yaml_writing import write_data_yaml
from panopticeval.tools.merge.filling import fill, gather_photographs, staged_splits
from panopticeval.tools.merge.pooling import Pool
from panopticeval.tools.merge.renaming import Renamed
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
        raise PanopticEvalError("A folder of splits gets its own data.yaml. Leave out --data-yaml.")
    findings, sources, unlabelled = list[Finding](), [], []
    have_splits = [bool(split_names(dataset, reading)) for dataset in datasets]
    # A JSON has no splits, so there the option is meant for a data.yaml: an input, or the output.
    split_is_others = (any(have_splits) or data_yaml) and reading.from_format not in FOLDERS
    for at, dataset in enumerate(datasets):
        own = reading.but(split=None) if split_is_others and not have_splits[at] else reading
        if image_dirs:
            own = own.but(image_dir=Path(image_dirs[at % len(image_dirs)]))
        opened = open_all_splits(dataset, own, findings)
        sources += opened if by_split else distinct(opened)
        unlabelled += unlabelled_splits(dataset, own)
    pool, members = Pool(sources, findings), dict[str, list[int]]()
    staged: AbstractContextManager[PanopticWriter]
    if by_split:
        names = (source.split or "train" for source in sources for _ in source.image_ids)
        for at, name in enumerate(names):
            members.setdefault(name, []).append(at)
        path, _ = outputs_of_splits(path, list(members), ".json")
        staged = staged_splits(pool, output, members, unlabelled, findings, overwrite=overwrite)
    else:
        pool.whole.split = None if reading.split == ALL else reading.split
        report_left_out(unlabelled, "one JSON has no splits", findings)
        staged = _staged_json(pool, path, data_yaml, overwrite)
    with staged as writer:
        written = fill(writer, pool, findings, workers, progress)
        notices = written.settle(path)
    return Merge(
        path,
        len(pool.whole),
        written.segments,
        pool.whole.categories.coco_records(),
        {name: len(places) for name, places in members.items()},
        pool.renamed,
        pool.whole.image_folders,
        notices,
    )


@contextmanager
def _staged_json(
    pool: Pool, path: Path, data_yaml: StrPath | None, overwrite: bool
) -> Iterator[PanopticWriter]:
    with together(), writer_for(path, pool.whole, overwrite=overwrite) as writer:
        pool.whole.image_folders = gather_photographs(pool, path.with_name(f"{path.stem}_images"))
        if data_yaml is not None:
            write_data_yaml(Path(data_yaml), path, pool.whole, overwrite=overwrite)
        yield writer
