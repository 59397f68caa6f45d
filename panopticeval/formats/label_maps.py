"""Maps of numbers: instances of one category, instances with class maps, or both in one value."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import overlay
from panopticeval.core.runs import Runs
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import Catalogue, References
from panopticeval.data.writer import mask_folders
from panopticeval.formats import folders
from panopticeval.formats.source import Ledger, Picture, Source
from panopticeval.schema.reading import Request
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_OVERLAID = 1 << 32  # the divisor of a class map laid over an instance map


def open_source(path: Path, references: References, request: Request) -> Source:
    if [request.category, request.class_dir, request.divisor].count(None) != 2:
        raise PanopticEvalError(
            "Say where the classes are, with one of --category NAME (every object is of that "
            "category), --class-dir DIR (class maps) or --divisor N (class × N + instance)."
        )
    if request.category is not None:
        sets_background = request.void and request.to_format in ("panoptic", "instances")
        if request.instance_zero or request.from_ids or sets_background:
            raise PanopticEvalError(
                "With --category, 0 is void and every other value an object, so --instance-zero, "
                "--from-ids and --void do not apply."
            )
        source = folders.source_of_files(path, references.images, _read_objects)
        category = {"id": 1, "name": request.category, "isthing": 1}
        source.catalogue = Catalogue.of([category], Reporter([]))
        return source

    def read(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
        stem, file = folders.file_of(picture, ledger)
        runs = folders.read_labels(file, ledger)
        if request.divisor is not None:
            return _segments(runs, request.divisor, plan, request, ledger)
        if stem not in class_maps:
            message = f"has no class map in {request.class_dir}."
            raise ledger.refusal(rules.MASK_ABSENT, message, file)
        classes = folders.read_labels(class_maps[stem], ledger, "classes")
        ledger.check_size(
            {"height": runs.shape[0], "width": runs.shape[1]}, classes.shape, class_maps[stem]
        )
        return _segments(overlay(classes, runs), _OVERLAID, plan, request, ledger)

    source = folders.source_of_files(path, references.images, read)
    if request.class_dir is not None:
        class_maps = folders.label_files(request.class_dir, source.findings)
        source.inputs += mask_folders(class_maps.values())
        if alone := sorted(
            class_maps.keys() - {p.content[0] for p in source.pictures if p.content}
        ):
            message = f"{counted(len(alone), 'class map')} without an instance map: {some(alone)}."
            Reporter(source.findings, "gt", request.class_dir)(rules.INPUT_UNUSED, message)
    return source


def _read_objects(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
    _, file = folders.file_of(picture, ledger)
    runs = folders.read_labels(file, ledger)
    values = [value for value in folders.areas_of(runs) if value]
    if values in ([255], [65535]):
        message = f"holds only 0 and {values[0]}, as a binary mask does; it became one object."
        ledger.note(rules.LABELS_INTERPRETED, message, file)
    return Panoptic.from_runs(runs.copy(), [{"id": value, "category_id": 1} for value in values])


def _segments(runs: Runs, divisor: int, plan: Plan, request: Request, ledger: Ledger) -> Panoptic:
    """A segment for each pair of class and instance."""
    areas, void = folders.areas_of(runs), folders.void_value(plan.targets, request.void)
    plan.check_known({value // divisor for value in areas} - {void}, ledger)
    entries: dict[int, Record] = {}
    classes_of_instance: Counter[int] = Counter()
    for value, area in areas.items():
        label, instance = divmod(value, divisor)
        if label == void:
            if instance:
                message = f"instance {instance} has {counted(area, 'pixel')} of the void class."
                ledger.note(rules.LABELS_INTERPRETED, message)
                ledger.lose("void_class", 1, area)
            continue
        is_unnumbered = not instance and plan.is_thing(label)
        if is_unnumbered and request.instance_zero == "void":
            ledger.lose("instance_zero", 1, area)
            continue
        if is_unnumbered and request.instance_zero is None:
            message = (
                f"class {label} is a thing with instance 0, read as a crowd (--instance-zero)."
            )
            ledger.note(rules.LABELS_INTERPRETED, message)
        is_crowd = is_unnumbered and request.instance_zero != "object"
        entries[value] = {"id": len(entries) + 1, "category_id": label, "iscrowd": int(is_crowd)}
        classes_of_instance[instance] += bool(instance)
    # Within one value, each class numbers its own instances; a separate map may or may not.
    shared = [instance for instance, count in classes_of_instance.items() if count > 1]
    if shared and divisor == _OVERLAID:
        message = f"instance {some(shared)} lies on several classes, and is a segment in each."
        ledger.note(rules.LABELS_INTERPRETED, message)
    return folders.panoptic_of(runs, areas, entries)
