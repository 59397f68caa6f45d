"""What the panoptic loaders of detectron2 0.6, mmdet 3.3 and LibreYOLO 1.6 fail on or misread."""

from __future__ import annotations

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from panopticeval.checks import rules
from panopticeval.checks.findings import RULES, Finding, Reporter, Rule
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.yaml_config import libreyolo_datasets
from panopticeval.io.archives import in_archive
from panopticeval.io.files import is_yaml, read_bytes
from panopticeval.text import some
from panopticeval.typedefs import Trainer

MOST_CLASSES = 255
_EVERY: tuple[Trainer, ...] = ("detectron2", "mmdet", "libreyolo")
# The lesser findings that stop a loader: by their rule and their case, the trainers that fail.
_STOPS: dict[tuple[Rule, str], tuple[Trainer, ...]] = {
    (rules.IMAGE_WITHOUT_ANNOTATION, ""): ("mmdet",),
    (rules.KEY_ABSENT, "images"): ("mmdet", "libreyolo"),
    (rules.KEY_ABSENT, "file_name"): ("mmdet", "libreyolo"),
    (rules.KEY_ABSENT, "size"): ("mmdet",),
    (rules.KEY_ABSENT, "name"): ("mmdet", "libreyolo"),
    (rules.KEY_ABSENT, "area"): ("detectron2", "mmdet"),
    (rules.KEY_ABSENT, "bbox"): ("mmdet",),
    (rules.KEY_ABSENT, "iscrowd"): ("detectron2",),
    (rules.UNPORTABLE_JSON, ""): _EVERY,
    (rules.UNPORTABLE_JSON, "quoted"): ("detectron2", "mmdet"),
    (rules.PHOTOGRAPH_ROTATED, "as stored"): ("detectron2", "mmdet"),
    (rules.PHOTOGRAPH_ROTATED, "once turned"): ("libreyolo",),
    (rules.PHOTOGRAPH_UNREADABLE, ""): _EVERY,
    (rules.NO_PHOTOGRAPHS, ""): _EVERY,
    (rules.UNPORTABLE_PNG, "grey"): _EVERY,
    (rules.UNPORTABLE_PNG, "grey and alpha"): _EVERY,
}


def with_trainer_errors(trainer: Trainer, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with an error in the place of each lesser one that stops this trainer."""
    judged = []
    for finding in findings:
        stopped = _STOPS.get((RULES[finding.code], finding.case), ())
        if finding.side == "gt" and trainer in stopped:
            message = f"{finding.message} {trainer} fails on this or misreads it."
            judged.append(replace(finding, severity="error", message=message))
        else:
            judged.append(finding)
    return judged


def check_trainer(
    trainer: Trainer, dataset: Path, truths: Sequence[Dataset], findings: list[Finding]
) -> None:
    """Add the findings that only this trainer's loader gives."""
    report = Reporter(findings, "gt", dataset)
    if any(t.file is None or t.images.videos or in_archive(t.path) for t in truths):
        report(rules.TRAINER_FORMAT, f"{trainer} reads only an unpacked panoptic JSON of images.")
        return
    if trainer == "libreyolo" and not is_yaml(dataset):
        report(rules.TRAINER_FORMAT, "libreyolo reads a dataset through its data.yaml.")
    elif trainer == "libreyolo" and truths:
        _check_yaml(dataset, truths, report)
    for truth in truths:
        _check_images(trainer, truth, truth.reporter(findings))
        if trainer != "libreyolo":
            _check_classes(trainer, truth, truths[0], truth.reporter(findings))


def photograph_name(truth: Dataset, at: int) -> str | None:
    """Within its folder, where it was found; or else as `images` has it."""
    name = truth.photograph_name(at) or truth.images.records[at].get("file_name")
    return name if isinstance(name, str) else None


def _check_images(trainer: Trainer, truth: Dataset, report: Reporter) -> None:
    texts = [image_id for image_id in truth.images.ids if type(image_id) is not int]
    if trainer == "detectron2" and texts:
        report(rules.TRAINER_IMAGE_ID, f"detectron2 needs integer image ids, not {some(texts)}.")
    bases = Counter(posixpath.basename(mask) for mask in truth.masks.contents if mask)
    shared = [name for name, count in bases.items() if count > 1]
    if trainer == "detectron2" and shared:
        message = f"detectron2's evaluator leaves off folders, so images share {some(shared)}."
        report(rules.TRAINER_FILE_NAME, message)
    for at, (image_id, mask) in enumerate(zip(truth.images.ids, truth.masks.contents, strict=True)):
        listed, photograph = truth.images.records[at].get("file_name"), photograph_name(truth, at)
        if mask is None or photograph is None:
            continue
        opened = []  # what it is, the name that the trainer opens, and the real one
        if trainer == "detectron2":
            opened.append(("photograph", posixpath.splitext(mask)[0] + ".jpg", photograph))
        elif isinstance(listed, str):
            opened.append(("photograph", listed, photograph))
            if trainer == "mmdet":  # its evaluator also leaves off any folder
                own = listed.replace(".jpg", ".png")
                opened += [("mask", own, mask), ("mask", posixpath.basename(own), mask)]
        for what, sought, real in opened:
            if posixpath.normpath(sought) != posixpath.normpath(real):
                message = f"{trainer} opens the {what} {sought!r}, but it is {real!r}."
                report(rules.TRAINER_FILE_NAME, message, image_id)
                break


def _check_classes(trainer: Trainer, truth: Dataset, first: Dataset, report: Reporter) -> None:
    records = truth.categories.coco_records()
    stuff = next((at for at, r in enumerate(records) if r.get("isthing") == 0), len(records))
    if late := [record["name"] for record in records[stuff:] if record.get("isthing")]:
        rule = rules.TRAINER_CLASS_ORDER if trainer == "mmdet" else rules.TRAINER_STUFF_FIRST
        report(rule, f"the stuff {records[stuff]['name']!r} is listed before {some(late)}.")
    names, others = ([r["name"] for r in t.categories.coco_records()] for t in (truth, first))
    if trainer == "mmdet" and any(a != b for a, b in zip(names, others, strict=False)):
        message = f"{truth.split} lists its categories otherwise than {first.split}."
        report(rules.TRAINER_CLASS_ORDER, message)
    if len(records) > MOST_CLASSES:
        report(rules.TRAINER_CLASS_COUNT, f"has {len(records):,} categories.")


def _check_yaml(path: Path, truths: Sequence[Dataset], report: Reporter) -> None:
    try:
        config = yaml.safe_load(read_bytes(path).decode())  # as it does; ours keeps all as text
        names = config.get("names") or {}
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        names = {int(index): str(name) for index, name in pairs}
    except (yaml.YAMLError, ValueError, TypeError):
        report(rules.TRAINER_YAML, "is not UTF-8 that yaml.safe_load reads.")
        return
    wanted = dict.fromkeys(name for truth in truths for name in truth.categories.names)
    if lacking := [name for name in wanted if name not in names.values()]:
        report(rules.TRAINER_NAMES, f"as libreyolo reads names, it lacks {some(lacking)}.")
    if sorted(names) != list(range(len(names))):
        report(rules.TRAINER_NAMES, f"names is not numbered from 0 to {len(names) - 1}.")
    if not isinstance(config.get("annotations"), dict):
        report(rules.TRAINER_YAML, "annotations is one path, not one for each split.")
        return
    root = _root(config, path)
    for truth in truths:
        split = str(truth.split)
        for key, real in (
            ("annotations", truth.path),
            ("panoptic_dir", truth.masks.folder),
            (split, next(iter(truth.image_folders), None)),
        ):
            given = config.get(key)
            given = given.get(split) if isinstance(given, dict) else given
            if given is None or isinstance(given, list):
                report(rules.TRAINER_YAML, f"{key} does not give one folder for {split}.")
            elif real and os.path.realpath(root / str(given)) != os.path.realpath(real):
                message = f"for {key} libreyolo opens {root / str(given)}, not {real}."
                report(rules.TRAINER_YAML, message)


def _root(config: dict[str, Any], path: Path) -> Path:
    if "path" not in config:
        return path.parent
    given, datasets = str(config["path"]), libreyolo_datasets()
    return next(filter(os.path.exists, (datasets / given, path.parent / given)), datasets / given)
