"""A PNG of category ids for each image."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.formats.folders import png_folder, void_value
from panopticeval.formats.source import Ledger, Picture, Sink, Source
from panopticeval.io.png.encoding import encode
from panopticeval.schema.reading import Request


@contextlib.contextmanager
def open_sink(path: Path, source: Source, plan: Plan, request: Request) -> Iterator[Sink]:
    ids = plan.records.keys()
    if not 0 <= min(ids) <= max(ids) <= 65535:
        raise PanopticEvalError(
            f"A PNG holds classes from 0 to 65535, but category ids run from {min(ids)} to "
            f"{max(ids)}. Pass --to-ids contiguous."
        )
    void = void_value(ids, request.void)
    # By the categories and not by the pixels, so that all files of a dataset have one depth.
    kind: Literal["grey8", "grey16"] = "grey8" if max(void, *ids) < 256 else "grey16"

    def write(picture: Picture, panoptic: Panoptic, position: int, ledger: Ledger) -> None:
        entries = panoptic.segments_info
        classes = {0: void} | {entry["id"]: entry["category_id"] for entry in entries}
        ledger.lose("joined", len(classes) - len(set(classes.values())))
        ledger.store_only_classes(picture, entries)
        ledger.lose("crowd_flag", sum(bool(entry.get("iscrowd")) for entry in entries))
        save(picture, encode(panoptic.runs.remap(classes), kind))

    with png_folder(path, overwrite=request.overwrite, inputs=source.inputs) as save:
        yield Sink(write, void=void)
