"""Maps of numbers: instances of one category, instances with class maps, or both in one value."""

from __future__ import annotations

import os
from collections import Counter
from functools import partial
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import overlay
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_OVERLAID = 1 << 32  # the divisor of a class map laid over an instance map


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    if [reading.category, reading.class_dir, reading.divisor].count(None) != 2:
        raise PanopticEvalError(
            "Say where the classes are, with one of --category NAME (every object is of that "
            "category), --class-dir DIR (class maps) or --divisor N (class × N + instance)."
        )
    if reading.category is not None and (reading.instance_zero or reading.from_ids):
        raise PanopticEvalError("With --category, --instance-zero and --from-ids do not apply.")
    read = _read_objects if reading.category is not None else _read_divided
    source = folders.source_of_files(path, reading, report, partial(read, reading))
    source.has_background = reading.zero != "void"
    if reading.category is not None:
        source.categories = Categories.of([{"id": 1, "name": reading.category, "isthing": 1}])
    if reading.class_dir is not None:
        names = folders.label_files(reading.class_dir, report, ending=reading.suffix, lenient=True)
        class_maps = {
            stem: os.path.abspath(reading.class_dir / name) for stem, name in names.items()
        }
        source.inputs += class_maps.values()
        stems = [source.stem(at) for at in range(len(source))]
        pairs = zip(source.contents, stems, strict=True)
        source.contents = [(os.path.abspath(path / n), class_maps.get(stem)) for n, stem in pairs]
        source.inputs += [own for own, _ in source.contents]
        source.folder, source.read = None, each_image(partial(_read_overlaid, reading))
        if alone := sorted(class_maps.keys() - set(stems)):
            message = f"{counted(len(alone), 'class map')} without an instance map: {some(alone)}."
            report.about(reading.class_dir)(rules.INPUT_UNUSED, message)
    return source


def _read_objects(
    reading: Reading, file: str, image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    runs = folders.read_labels(file, journal)
    present = folders.areas_of(runs)
    values = [value for value in present if value not in (0, reading.void)]
    if values in ([255], [65535]):
        message = f"holds only 0 and {values[0]}, as a binary mask does; it became one object."
        journal.note(rules.LABELS_INTERPRETED, message, file)
    entries = [{"id": value, "category_id": 1} for value in values]
    new_ids = {reading.void: 0} if reading.void in present else {}
    if 0 in present and BACKGROUND in plan.targets:
        new_ids[0] = next(i for i in range(1, len(present) + 1) if i not in present)
        entries.append({"id": new_ids[0], "category_id": BACKGROUND})
    return runs.remap(new_ids) if new_ids else runs, entries


def _read_divided(
    reading: Reading, file: str, image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    assert reading.divisor is not None
    return _segments(folders.read_labels(file, journal), reading.divisor, plan, reading, journal)


def _read_overlaid(
    reading: Reading, files: tuple[str, str | None], image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    file, class_file = files
    if class_file is None:
        raise journal.refusal(rules.MASK_ABSENT, f"has no class map in {reading.class_dir}.", file)
    runs = folders.read_labels(file, journal)
    classes = folders.read_labels(class_file, journal, "classes")
    size = {"height": runs.shape[0], "width": runs.shape[1]}
    journal.check_size(size, classes.shape, class_file)
    return _segments(overlay(classes, runs), _OVERLAID, plan, reading, journal)


def _segments(
    runs: Runs, divisor: int, plan: Plan, reading: Reading, journal: Journal
) -> tuple[Runs, list[Record]]:
    """A segment for each pair of class and instance."""
    areas, void = folders.areas_of(runs), folders.void_value(plan.targets, reading.void)
    has_background = BACKGROUND in plan.targets
    unclassed = {void, 0} if reading.zero != "void" and 0 not in plan.targets else {void}
    plan.check_known({value // divisor for value in areas} - unclassed, journal)
    entries: dict[int, Record] = {}
    classes_of_instance: Counter[int] = Counter()
    for value, area in areas.items():
        label, instance = divmod(value, divisor)
        if label in unclassed:
            if instance:
                message = f"instance {instance} has {counted(area, 'pixel')} without a class."
                journal.note(rules.LABELS_INTERPRETED, message)
                journal.lose("void_class", 1, area)
            elif label == 0 and has_background:
                entries[value] = {"id": len(entries) + 1, "category_id": BACKGROUND}
            continue
        is_unnumbered = not instance and plan.is_thing(label)
        if is_unnumbered and reading.instance_zero == "void":
            journal.lose("instance_zero", 1, area)
            continue
        if is_unnumbered and reading.instance_zero is None:
            message = f"class {label} is a thing with instance 0, read as a crowd."
            remedy = "If it is none, pass --instance-zero object or --instance-zero void."
            journal.note(rules.LABELS_INTERPRETED, message, remedy=remedy)
        is_crowd = is_unnumbered and reading.instance_zero != "object"
        entries[value] = {"id": len(entries) + 1, "category_id": label, "iscrowd": int(is_crowd)}
        classes_of_instance[instance] += bool(instance)
    # Within one value, each class numbers its own instances; a separate map may or may not.
    shared = [instance for instance, count in classes_of_instance.items() if count > 1]
    if shared and divisor == _OVERLAID:
        message = f"instance {some(shared)} lies on several classes, and is a segment in each."
        journal.note(rules.LABELS_INTERPRETED, message)
    return folders.segments_of(runs, entries)
