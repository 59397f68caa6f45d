"""Maps of numbers: instances of one category, instances with class maps, or both in one value."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import overlay
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.divided_maps import BARE_STUFF_REMEDY, divide
from panopticeval.formats.journal import Journal
from panopticeval.formats.name_lists import IGNORED_CLASS, NameList, is_name_list, read_name_list
from panopticeval.formats.numbered_objects import SAMPLED, NumberedObjects
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.io.files import is_file
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading, flag
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_VOC_OUTLINE = 0xC0E0E0  # the colour of 255 in Pascal VOC's palette
_NOT_WITH = {
    "category": ("instance_zero", "from_ids", "bare_stuff"),
    "class_dir": ("bare_stuff", "binary"),
    "divisor": ("binary",),
}


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    _check_options(reading, report)
    source = folders.source_of_files(path, reading, report, partial(_read_divided, reading))
    source.has_background = reading.zero != "void"
    if reading.category is not None:
        source.categories = Categories.of([{"id": 1, "name": reading.category, "isthing": 1}])
        step = -(-len(source) // SAMPLED)
        sample = [os.path.abspath(path / name) for name in source.contents[::step]]
        source.read = each_image(NumberedObjects(reading, sample))
    elif reading.class_dir is not None:
        _add_class_maps(source, reading.class_dir, reading, report)
    return source


def _check_options(reading: Reading, report: Reporter) -> None:
    chosen = [name for name in _NOT_WITH if getattr(reading, name) is not None]
    if len(chosen) != 1:
        class_dir = report.option("--class-dir")
        raise PanopticEvalError(
            "Say where the classes are, with one of --category NAME (every object is of that "
            f"category), {class_dir} DIR (class maps) or --divisor N (class × N + instance)."
        )
    for name in _NOT_WITH[chosen[0]] if report.side == "gt" else ():
        if getattr(reading, name) is not None:
            raise PanopticEvalError(f"With {flag(chosen[0])}, {flag(name)} does not apply.")


def _add_class_maps(source: Source, folder: Path, reading: Reading, report: Reporter) -> None:
    names = folders.label_files(folder, report, ending=reading.suffix, lenient=True)
    class_maps = {stem: os.path.abspath(folder / name) for stem, name in names.items()}
    own = [os.path.abspath(source.path / name) for name in source.contents]
    stems = [source.stem(at) for at in range(len(source))]
    source.contents = list(zip(own, map(class_maps.get, stems), strict=True))
    source.inputs += [*own, *class_maps.values()]
    if colours := _label_map(folder, reading):
        source.categories, reading = colours.categories, reading.but(void=IGNORED_CLASS)
    source.folder, source.read = None, each_image(partial(_read_overlaid, reading, colours))
    if alone := sorted(class_maps.keys() - set(stems)):
        message = f"{counted(len(alone), 'class map')} without an instance map: {some(alone)}."
        report.about(folder)(rules.INPUT_UNUSED, message)


def _label_map(class_dir: Path, reading: Reading) -> NameList | None:
    """The export's labelmap.txt, or else one that was given as the categories."""
    for path in (Path(os.path.normpath(class_dir / "../labelmap.txt")), reading.categories):
        if is_name_list(path) and is_file(path) and (found := read_name_list(path)).by_colour:
            return found
    return None


def _read_divided(
    reading: Reading, file: str, image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    assert reading.divisor is not None
    runs = folders.read_labels(file, journal)
    areas, things = folders.areas_of(runs), list(filter(plan.is_thing, plan.targets))
    # A thing that a mapping dropped still has instances.
    things += [label for label, target in plan.targets.items() if target is None]
    try:
        parts = divide(np.array(list(areas)), reading.divisor, things, reading.bare_stuff)
    except PanopticEvalError as error:
        raise journal.refusal(rules.AMBIGUOUS_LABELS, str(error), file, BARE_STUFF_REMEDY) from None
    pairs = zip(*(part.tolist() for part in parts), strict=True)
    return folders.segments_of(runs, _entries(areas, pairs, plan, reading, journal))


def _read_overlaid(
    reading: Reading,
    colours: NameList | None,
    files: tuple[str, str | None],
    image: Record,
    plan: Plan,
    journal: Journal,
) -> tuple[Runs, list[Record]]:
    file, class_file = files
    if class_file is None:
        raise journal.refusal(rules.MASK_ABSENT, f"has no class map in {reading.class_dir}.", file)
    if colours is None:
        runs = folders.read_labels(file, journal)
        classes = folders.read_labels(class_file, journal, "classes")
    else:
        runs = folders.read_colours(file, journal)[0]
        classes = _classes_by_colour(class_file, colours, journal)
    size = {"height": runs.shape[0], "width": runs.shape[1]}
    journal.check_size(size, classes.shape, class_file)
    areas = folders.areas_of(runs := overlay(classes, runs))
    pairs = {value: divmod(value, 1 << 32) for value in areas}
    entries = _entries(areas, pairs.values(), plan, reading, journal)
    # Each class may number its own instances, or one object may have got two classes.
    counts = Counter(pairs[value][1] for value in entries)
    if shared := [instance for instance, count in counts.items() if instance and count > 1]:
        message = f"instance {some(shared)} lies on several classes, and is a segment in each."
        journal.note(rules.LABELS_INTERPRETED, message)
    return folders.segments_of(runs, entries)


def _classes_by_colour(file: str, colours: NameList, journal: Journal) -> Runs:
    runs, is_coloured = folders.read_colours(file, journal, "classes")
    table = {_VOC_OUTLINE: IGNORED_CLASS} | colours.by_colour
    table = table if is_coloured else _grey_table(runs, file, colours, journal)
    if unknown := [value for value in folders.areas_of(runs) if value not in table]:
        shown = [tuple(v.to_bytes(3, "little")) for v in unknown] if is_coloured else unknown
        remedy = "Use the labelmap.txt of this export, and masks that were not smoothed or resized."
        message = f"holds {some(shown)}, which the label map lacks."
        raise journal.refusal(rules.UNKNOWN_LABEL, message, file, remedy)
    return runs.remap(table)


def _grey_table(runs: Runs, file: str, colours: NameList, journal: Journal) -> dict[int, int]:
    """A grey map holds line numbers, or colours that an optimiser stored as grey levels."""
    values = folders.areas_of(runs)
    by_number = {255: IGNORED_CLASS} | colours.by_line
    white = folders.white_of(file)
    levels = {value: value * 255 // white * 0x010101 for value in values}
    by_colour = {v: colours.by_colour[c] for v, c in levels.items() if c in colours.by_colour}
    if len(by_colour) < len(values):
        return by_number
    differing = [value for value in values if by_number.get(value) != by_colour[value]]
    if differing and values.keys() <= by_number.keys():
        name = colours.categories.name_by_id.get(by_colour[differing[0]], "background")
        shade = "white" if differing[0] == white else "grey"
        message = f"holds {differing[0]}: a number, or the labelmap's {shade} for {name!r}."
        remedy = "Save the class maps in RGB colours."
        raise journal.refusal(rules.AMBIGUOUS_LABELS, message, file, remedy)
    return by_colour


def _entries(
    areas: dict[int, int],
    pairs: Iterable[tuple[int, int]],
    plan: Plan,
    reading: Reading,
    journal: Journal,
) -> dict[int, Record]:
    """The segment of each value, given its class and instance."""
    void, pairs = folders.void_value(plan.targets, reading.void), list(pairs)
    unclassed = {void, 0} - plan.targets.keys()
    plan.check_known({label for label, _ in pairs} - unclassed, journal)
    entries: dict[int, Record] = {}
    for (value, area), (label, instance) in zip(areas.items(), pairs, strict=True):
        if label in unclassed:
            if instance not in (0, 255, _VOC_OUTLINE) or (instance and not label):
                message = f"instance {instance} has {counted(area, 'pixel')} without a class."
                journal.note(rules.LABELS_INTERPRETED, message)
                journal.lose("void_class", 1, area)
            elif label == 0 and BACKGROUND in plan.targets:
                entries[value] = {"id": len(entries) + 1, "category_id": BACKGROUND}
            continue
        is_unnumbered = not instance and plan.is_thing(label)
        if is_unnumbered and reading.instance_zero == "void":
            journal.lose("instance_zero", 1, area)
            continue
        if is_unnumbered and reading.instance_zero is None and not reading.bare_stuff:
            message = f"class {label} is a thing with instance 0, read as a crowd."
            remedy = "If it is none, pass --instance-zero object or --instance-zero void."
            journal.note(rules.LABELS_INTERPRETED, message, remedy=remedy)
        is_crowd = is_unnumbered and reading.instance_zero != "object"
        entries[value] = {"id": len(entries) + 1, "category_id": label, "iscrowd": int(is_crowd)}
    return entries
