"""COCO panoptic: a JSON of segments, and a PNG of segment ids for each image."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, Reporter, refuse
from panopticeval.checks.segments import reconcile
from panopticeval.core.counting import measure
from panopticeval.core.tables import Ragged
from panopticeval.data.dataset import found_rows
from panopticeval.data.opening import Truth, input_files, is_yaml, open_truth
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import Catalogue, References
from panopticeval.data.video_layout import VideoLayout
from panopticeval.data.writer import PanopticWriter, mask_folders
from panopticeval.formats.source import Ledger, Picture, Sink, Source, other_keys, top_level_extras
from panopticeval.io.png.decoding import read_mask
from panopticeval.schema.reading import Request
from panopticeval.text import counted, some

_ANNOTATION_KEYS = ("image_id", "file_name", "segments_info")
# The plan judges categories itself, since an option may supply what the file lacks.
_LEFT_TO_THE_PLAN = (rules.ISTHING_ABSENT.code, rules.UNKNOWN_CATEGORY.code)


def open_source(path: Path, references: References, request: Request) -> Source:
    found: list[Finding] = []
    split = request.split if is_yaml(path) else None
    truth = open_truth(
        path,
        found,
        split=split,
        folder=request.mask_dir,
        keep_document=True,
        needs_categories=False,
    )
    file = truth.file
    findings = [finding for finding in found if finding.code not in _LEFT_TO_THE_PLAN]
    refuse(findings)
    catalogue = None
    if file.categories:
        catalogue = Catalogue.of(file.categories, Reporter([]), dict(truth.names or {}))
    # Only in a prediction is a listed 0 a segment, and an entry without pixels harmless.
    is_prediction = catalogue is None or not np.isnan(file.segments.rows["score"]).all()
    given = references.images or {}
    images = file.images | given
    pictures = [
        Picture(
            # To a server, 139 and "139" are different images.
            given[str(image_id)]["id"] if str(image_id) in given else image_id,
            images.get(str(image_id), {}),
            at,
            file.mask_names[at],
            file.videos[at] if file.videos else None,
            other_keys(file.records[at], _ANNOTATION_KEYS),
        )
        for at, image_id in enumerate(file.image_ids)
    ]
    if file.videos:
        records = file.document if isinstance(file.document, list) else file.document["annotations"]
        if keys := {key for record in records for key in record} - {"video_id", "annotations"}:
            message = f"{some(sorted(keys))} of a whole video's annotations will not be written."
            Reporter(findings, "gt", file.path)(rules.NOT_STORED, message)
    if references.images is not None:
        _compare_images(pictures, references, Reporter(findings, "gt", path))
    masks = (truth.mask_path(at) for at in range(len(pictures)))
    return Source(
        file.path,
        pictures,
        functools.partial(_read, truth, is_prediction),
        catalogue,
        used_categories=np.unique(file.segments.rows["category"]).tolist(),
        merge_stuff=False,
        track_ids=set(file.segments.rows["id"].tolist()) if file.videos else (),
        extra=top_level_extras(file.document),
        inputs=input_files(path) + mask_folders(masks),
        findings=findings,
        image_folder=truth.image_folder,
        split=truth.split,
    )


def _compare_images(pictures: list[Picture], references: References, report: Reporter) -> None:
    own, given = {str(picture.image_id) for picture in pictures}, set(references.images or ())
    for ids, state in (
        (given - own, "of --images not annotated"),
        (own - given, "not among --images"),
    ):
        if ids:
            message = f"{counted(len(ids), 'image')} {state}: {some(sorted(ids))}."
            report(rules.INPUT_UNUSED, message)


def _read(
    truth: Truth, is_prediction: bool, picture: Picture, plan: Plan, ledger: Ledger
) -> Panoptic:
    at = picture.content
    segments, entries = truth.file.segments.part(at), truth.file.records[at]["segments_info"]
    runs = read_mask(truth.mask_path(at) or "", segments, ledger.report, picture.image_id)
    if runs is None:
        raise Refused(ledger.report.findings[-1:])
    listed = segments[["id", "category", "area", "crowd"]].tolist()
    # The values as validated: a file may spell a number as text.
    entries = [
        {**entry, "id": i, "category_id": category, "iscrowd": int(crowd)}
        for entry, (i, category, _, crowd) in zip(entries, listed, strict=True)
    ]
    for entry, score in zip(entries, segments["score"].tolist(), strict=True):
        if math.isfinite(score):
            entry["score"] = score
        else:
            entry.pop("score", None)
    try:
        panoptic = Panoptic.from_runs(runs.copy(), entries)
    except Refused:
        panoptic = None
    if panoptic is not None and panoptic.is_regular:
        areas = dict(zip(*(column.tolist() for column in panoptic.measures[:2]), strict=True))
        if is_prediction or all(area == areas[i] or math.isnan(area) for i, _, area, _ in listed):
            return panoptic
    # Something is amiss: let the scoring rules say what, and whether it matters.
    plan.check_known(segments["category"].tolist(), ledger)
    report = Reporter([], "pred" if is_prediction else "gt", truth.file.path)
    placed = segments.copy()
    categories, placed["category"] = np.unique(segments["category"], return_inverse=True)
    is_stuff = np.array([*(not plan.is_thing(i) for i in categories.tolist()), False])
    found = Ragged.of([found_rows(measure(runs))])
    reconcile(Ragged.of([placed]), found, 0, [picture.image_id], is_stuff, report)
    ledger.report.findings += report.findings
    refuse(report.findings)
    entries = [other_keys(entry, ("area",)) for entry in entries]
    if picture.video is not None and any(entry["id"] == 0 for entry in entries):
        runs = runs.relabel(np.where(runs.ids == 0, plan.track_id_for_zero, runs.ids))
        entries = [entry | {"id": entry["id"] or plan.track_id_for_zero} for entry in entries]
    return Panoptic.from_runs(runs.copy(), entries)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, plan: Plan, request: Request) -> Iterator[Sink]:
    is_video = source.pictures[0].video is not None
    if is_video and path.suffix.lower() != ".json":
        raise PanopticEvalError(f"Videos are written as a .json, which {path} is not.")

    def write(picture: Picture, panoptic: Panoptic, position: int, ledger: Ledger) -> None:
        writer.add(
            panoptic,
            picture.image_id,
            file_name=f"{picture.stem}.png",
            image=picture.entry(panoptic.shape),
            extra=picture.extra,
            position=position,
        )

    writer = PanopticWriter(
        path,
        plan.catalogue.records,
        overwrite=request.overwrite,
        extra=other_keys(source.extra, ("videos",) if is_video else ()),
        inputs=source.inputs,
    )
    if is_video:
        writer.layout = VideoLayout(source.pictures, source.extra.get("videos"))
    with writer:
        yield Sink(write)
