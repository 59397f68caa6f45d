"""KITTI-STEP's <sequence>/<frame>.png: red is a Cityscapes train id, and 256 G + B the track."""

from __future__ import annotations

from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import References
from panopticeval.data.writer import mask_folders
from panopticeval.formats import cityscapes, folders
from panopticeval.formats.source import Ledger, Picture, Source
from panopticeval.schema.reading import Request
from panopticeval.typedefs import Record

_CLASSES, _VOID = range(len(cityscapes.LABELS)), 255
_THINGS = (11, 13)  # person and car


def open_source(path: Path, references: References, request: Request) -> Source:
    root = path / "panoptic_maps" if (path / "panoptic_maps").is_dir() else path
    folder = folders.split_folder(root, request.split)
    findings: list[Finding] = []
    paths = folders.label_files(folder, findings, (".png",))
    frames = []
    for stem, file in paths.items():
        sequence, _, frame = stem.rpartition("/")
        if "/" in sequence or not frame.isdecimal():
            raise PanopticEvalError(f"{file} should be <sequence>/<frame number>.png in {folder}.")
        frames.append((sequence or folder.resolve().name, int(frame), frame, file))
    pictures = [
        Picture(
            f"{video}/{frame}", {"file_name": f"{frame}.png"}, file, f"{video}/{frame}.png", video
        )
        for video, _, frame, file in sorted(frames)
    ]
    catalogue = cityscapes.catalogue(_CLASSES, _THINGS)
    inputs = mask_folders(paths.values())
    return Source(
        folder,
        pictures,
        _read,
        catalogue,
        merge_stuff=False,
        inputs=inputs,
        findings=findings,
        split=folders.split_name(folder),
    )


def _read(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
    runs = folders.read_channels(picture.content, ledger)
    values = folders.areas_of(runs)
    entries: dict[int, Record] = {}
    for value in (value for value in values if value & 255 != _VOID):
        label, track = value & 255, (value & 0xFF00) | value >> 16
        if label not in _CLASSES:
            message = f"has {label} in its red channel, which is not a STEP class."
            raise ledger.refusal(rules.WRONG_PIXELS, message, picture.content)
        plan.check_known([label], ledger)
        is_thing = plan.is_thing(label)
        if track and not is_thing and plan.targets[label] is not None:
            ledger.unstored.add("tracks of stuff")
        # Made of class and track alone, so that it is the same in every frame.
        segment_id = (label + 1) << 16 | (track if is_thing else 0)
        is_crowd = is_thing and not track
        entries[value] = {"id": segment_id, "category_id": label, "iscrowd": int(is_crowd)}
    return folders.panoptic_of(runs, values, entries)
