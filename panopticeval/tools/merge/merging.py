"""Join datasets into one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.data.panoptic_sink import writer_for
from panopticeval.formats import FOLDERS
from panopticeval.io.outputs import together
from panopticeval.io.saving import Savable, output_suffix
from panopticeval.schema.reading import DatasetKeywords, Reading
from panopticeval.text import counted
from panopticeval.tools.all_splits import ALL, distinct, open_all_splits, split_names
from panopticeval.tools.convert.yaml_writing import write_data_yaml
from panopticeval.tools.merge.filling import fill, gather_photographs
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
    renamed: list[Renamed]
    image_dirs: list[Path]
    notices: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            **vars(self),
            "path": str(self.path),
            "renamed": [renamed.to_dict() for renamed in self.renamed],
            "image_dirs": list(map(str, self.image_dirs)),
            "notices": [notice.to_dict() for notice in self.notices],
        }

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
    """Write the images of all `datasets` to the JSON `output`, and its masks to the folder of
    that name. A data.yaml gives all its splits, unless `split` names one.

    Categories join by name. Ids and file names that an earlier dataset has are changed.
    `image_dirs` names each dataset's photographs; `options` apply to every dataset.
    """
    if isinstance(datasets, (str, os.PathLike)) or not datasets:
        raise PanopticEvalError("merge takes a list of datasets, and then the output.")
    output_suffix(output := Path(output), [".json"])
    if len(image_dirs) not in (0, 1, len(datasets)):
        raise PanopticEvalError(
            f"Give one folder of photographs for all {counted(len(datasets), 'dataset')} or one "
            f"for each, not {len(image_dirs)}."
        )
    reading = Reading.parse(options, keep_document=True)
    findings, sources = list[Finding](), []
    have_splits = [bool(split_names(dataset, reading)) for dataset in datasets]
    # A JSON has no splits, so there the option is meant for a data.yaml: an input, or the output.
    split_is_others = (any(have_splits) or data_yaml) and reading.from_format not in FOLDERS
    for at, dataset in enumerate(datasets):
        own = reading
        if image_dirs:
            own = own.but(image_dir=Path(image_dirs[at % len(image_dirs)]))
        if not have_splits[at] and split_is_others:
            own = own.but(split=None)
        sources += distinct(open_all_splits(dataset, own, findings))
    pool = Pool(sources, findings)
    with together(), writer_for(output, pool.whole, overwrite=overwrite) as writer:
        folders = gather_photographs(pool, output.with_name(f"{output.stem}_images"))
        if data_yaml is not None:
            split = None if reading.split == ALL else reading.split
            described = replace(pool.whole, image_folders=folders, split=split)
            write_data_yaml(Path(data_yaml), output, described, overwrite=overwrite)
        written = fill(writer, pool, findings, workers, progress)
        notices = written.settle(output)
    categories = pool.whole.categories.coco_records()
    return Merge(
        output, len(pool.whole), written.segments, categories, pool.renamed, folders, notices
    )
