"""Maps of numbers: instances of one category, instances with class maps, or both in one value."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.linking import pieces
from panopticeval.core.painting import overlay
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, label_values, mask_folders
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import ImageIndex
from panopticeval.formats.name_lists import IGNORED_CLASS, NameList, is_name_list, read_name_list
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.io.files import is_file
from panopticeval.schema.categories import Categories
from panopticeval.text import counted, some
from panopticeval.typedefs import Array, Record

_VOC_OUTLINE = 0xC0E0E0  # the colour of 255 in Pascal VOC's palette
_SAMPLED = 16  # files of a folder that may show that its objects are numbered
_FEWEST_SHADES, _SPECK = 16, 4
_NOT_WITH = {
    "category": ("instance_zero", "from_ids", "bare_stuff"),
    "class_dir": ("bare_stuff", "binary"),
    "divisor": ("binary",),
}
_IF_NO_CROWD = Phrase(
    *("If it is none, pass ", Option("instance_zero", "object")),
    *(" or ", Option("instance_zero", "void"), "."),
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    _check_options(reading, report)
    classes = Classes(has_background=reading.zero != "void", needs_isthing=True)
    read = partial(_read_divided, reading)
    dataset = mask_folders.dataset_of_files(path, reading, report, read, classes)
    if reading.category is not None:
        return _of_one_category(dataset, reading, report)
    if reading.class_dir is not None:
        return _with_class_maps(dataset, reading, report)
    return dataset


def _check_options(reading: Reading, report: Reporter) -> None:
    chosen = [name for name in _NOT_WITH if name in reading.options]
    if len(chosen) != 1:
        raise PanopticEvalError(
            Phrase(
                *("Say where the classes are with only one of ", Option("category"), ", "),
                *(report.own(Option("class_dir")), " and ", Option("divisor"), "."),
            )
        )
    needless = [name for name in _NOT_WITH[chosen[0]] if name in reading.options]
    if needless and report.side == "gt":
        options = Option(chosen[0]), ", ", Option(needless[0])
        raise PanopticEvalError(Phrase("With ", *options, " does not apply."))


def _of_one_category(dataset: Dataset, reading: Reading, report: Reporter) -> Dataset:
    categories = Categories.of([{"id": 1, "name": reading.category, "isthing": 1}])
    step = -(-len(dataset) // _SAMPLED)
    chosen = dataset.masks.take(list(range(0, len(dataset), step)))
    sample = [os.path.abspath(path) for path in chosen.paths()]
    reader = _ObjectReader(reading, sample)
    if reading.binary is None and _lie_by_image(dataset.masks.contents) and not reader.is_numbered:
        each = report.own(Option("from_format", "object-masks"))
        raise PanopticEvalError(
            f"{dataset.path} seems to hold a folder for each image, and a file for each object.",
            Phrase("If so, pass ", each, "."),
            Phrase("If each file is an image, pass ", Option("binary", "connected"), "."),
        )
    masks = replace(dataset.masks, read=each_image(reader))
    return replace(dataset, masks=masks, classes=replace(dataset.classes, categories=categories))


def _lie_by_image(names: list[str]) -> bool:
    """As in the Data Science Bowl: <image>/masks/<object>.png."""
    if not all(name.split("/")[-2:-1] == ["masks"] and name.count("/") > 1 for name in names):
        return False
    return 1 < len({name.rpartition("/")[0] for name in names}) < len(names)


@dataclass(frozen=True)
class _ObjectReader:
    reading: Reading
    sample: Sequence[str]

    def __call__(self, file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
        log = log.about(file)
        runs = label_images.read_labels(file, log)
        if self.reading.binary and label_images.is_smoothed_foreground(runs):
            runs = runs.relabel((runs.ids >= 128) * 255)
        _check_not_a_picture(runs, log)
        background = BACKGROUND if BACKGROUND in remap.targets else None
        void, binary = self.reading.void, self.reading.binary
        given = label_values.ObjectRules(1, background, void, binary, lambda: self.is_numbered)
        return Segmentation.of(*label_values.read_objects(runs, given, log))

    @cached_property
    def is_numbered(self) -> bool:
        for file in self.sample:
            with contextlib.suppress(Refused):  # that file has its own turn
                runs = label_images.read_labels(file, ImageLog(Reporter([])))
                if len(set(label_values.values_in(runs)) - {0, self.reading.void}) > 1:
                    return True
        return False


def _check_not_a_picture(runs: Runs, log: ImageLog) -> None:
    """In a smoothed or lossy file, most values lie in several pieces of a few pixels each."""
    lengths = runs.lengths[runs.ids != 0]
    if len(lengths) < _FEWEST_SHADES or np.median(lengths) >= _SPECK:  # as in real label maps
        return
    areas = label_images.areas_of(runs)
    _, counts = np.unique(runs.ids[np.unique(pieces(runs))], return_counts=True)
    is_scattered = (counts > 1) & (np.array(list(areas.values())) < _SPECK * counts)
    shades = len(areas.keys() - {0})
    if shades >= _FEWEST_SHADES and 2 * int(is_scattered.sum()) > len(areas):
        message = f"its {shades:,} values lie in scattered specks, like a picture's shades."
        remedy = "Export the labels themselves, without smoothing or lossy compression."
        raise log.refusal(rules.WRONG_PIXELS, message, remedy=remedy)


def _with_class_maps(dataset: Dataset, reading: Reading, report: Reporter) -> Dataset:
    folder = reading.class_dir
    files = mask_folders.label_files(folder, report, ending=reading.suffix, lenient=True)
    stems = list(files)
    class_maps = [os.path.abspath(folder / name) for name in files.values()]
    instance_maps = [os.path.abspath(path) for path in dataset.masks.paths()]
    index = ImageIndex([[f"{stem}.png"] for stem in stems])
    found = [index.named(f"{dataset.images.stem(at)}.png") for at in range(len(dataset))]
    alone = sorted(set(stems) - {stems[at] for at in found if at is not None})
    if alone:
        message = f"{counted(len(alone), 'class map')} without an instance map: {some(alone)}."
        report.about(folder)(rules.INPUT_UNUSED, message)
    classes, colours = dataset.classes, _label_map(folder, reading)
    if colours is not None:
        classes = replace(classes, categories=colours.categories)
        reading = reading.with_options(void=IGNORED_CLASS)
    partners = [None if at is None else class_maps[at] for at in found]
    contents = list(zip(instance_maps, partners, strict=True))
    masks = Masks(
        each_image(partial(_read_overlaid, reading, colours)), contents, file_of=itemgetter(0)
    )
    return replace(dataset, masks=masks, classes=classes, inputs=instance_maps + class_maps)


def _label_map(class_dir: Path, reading: Reading) -> NameList | None:
    """The export's labelmap.txt, or else one that was given as the categories."""
    for path in (Path(os.path.normpath(class_dir / "../labelmap.txt")), reading.categories):
        if is_name_list(path) and is_file(path):
            found = read_name_list(path)
            if found.by_colour:
                return found
    return None


def _read_divided(
    reading: Reading, file: str, image: Record, remap: Remap, log: ImageLog
) -> Segmentation:
    runs = label_images.read_labels(file, log)
    # A thing that a mapping dropped still has instances.
    things = [label for label, new in remap.targets.items() if new is None or remap.is_thing(label)]
    classes, instances = label_values.divide(
        runs.ids, reading.divisor, things, reading.bare_stuff, log.about(file)
    )
    return _numbered(*_segments(runs._replace(ids=classes), instances, remap, reading, log))


def _read_overlaid(
    reading: Reading,
    colours: NameList | None,
    files: tuple[str, str | None],
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    file, class_file = files
    if class_file is None:
        raise log.refusal(rules.MASK_ABSENT, f"has no class map in {reading.class_dir}.", file)
    if colours is None:
        objects = label_images.read_labels(file, log)
        classes = label_images.read_labels(class_file, log)
    else:
        objects, _ = label_images.read_colours(file, log)
        classes = classes_by_colour(class_file, colours, log)
    size = {"height": objects.shape[0], "width": objects.shape[1]}
    log.check_size(size, classes.shape, class_file)
    both = overlay(classes, objects)
    labels, instances = both.ids >> 32, both.ids & 0xFFFFFFFF
    runs, segments = _segments(both._replace(ids=labels), instances, remap, reading, log)
    # Each class may number its own instances, or one object may have got two classes.
    counts = Counter(segment.instance for segment in segments if segment.instance)
    shared = [instance for instance, count in counts.items() if count > 1]
    if shared:
        message = f"instance {some(shared)} lies on several classes, and is a segment in each."
        log.note(rules.LABELS_INTERPRETED, message)
    return _numbered(runs, segments)


def classes_by_colour(file: str, colours: NameList, log: ImageLog) -> Runs:
    runs, is_coloured = label_images.read_colours(file, log)
    if is_coloured:
        table = {_VOC_OUTLINE: IGNORED_CLASS} | colours.by_colour
    else:
        table = _grey_table(runs, file, colours, log)
    unknown = [value for value in label_values.values_in(runs) if value not in table]
    if unknown:
        shown = [tuple(v.to_bytes(3, "little")) for v in unknown] if is_coloured else unknown
        remedy = "Use the labelmap.txt of this export, and masks that were not smoothed or resized."
        message = f"holds {some(shown)}, which the label map lacks."
        raise log.refusal(rules.UNKNOWN_LABEL, message, file, remedy)
    return runs.remap(table)


def _grey_table(runs: Runs, file: str, colours: NameList, log: ImageLog) -> dict[int, int]:
    """A grey map holds line numbers, or colours that an optimiser stored as grey levels."""
    values = label_values.values_in(runs)
    by_number = {255: IGNORED_CLASS} | colours.by_line
    white = label_images.white_of(file)
    levels = {value: value * 255 // white * 0x010101 for value in values}
    by_colour = {v: colours.by_colour[c] for v, c in levels.items() if c in colours.by_colour}
    if len(by_colour) < len(values):
        return by_number
    differing = [value for value in values if by_number.get(value) != by_colour[value]]
    if differing and by_number.keys() >= set(values):
        name = colours.categories.name_by_id.get(by_colour[differing[0]], "background")
        shade = "white" if differing[0] == white else "grey"
        message = f"holds {differing[0]}: a number, or the labelmap's {shade} for {name!r}."
        remedy = "Save the class maps in RGB colours."
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, file, remedy)
    return by_colour


def _segments(
    classes: Runs, instances: Array, remap: Remap, reading: Reading, log: ImageLog
) -> tuple[Runs, list[label_values.ClassSegment]]:
    void = label_images.void_value(remap.targets, reading.void)
    unclassed = {void, 0} - remap.targets.keys()
    has_background = BACKGROUND in remap.targets and 0 in unclassed
    given = label_values.ClassRules(
        remap.isthing,
        partial(remap.check_known, log=log),
        unclassed,
        BACKGROUND if has_background else None,
        reading.instance_zero or "crowd",
        keeps_stuff_apart=True,  # the remap joins it, unless it is asked not to
    )
    runs, segments = label_values.read_classes(classes, instances, given, log)
    _report_unclassed(classes, instances, unclassed, log)
    is_assumed = reading.instance_zero is None and not reading.bare_stuff
    for segment in segments:
        if segment.is_crowd and is_assumed:
            message = f"class {segment.label} is a thing with instance 0, read as a crowd."
            log.note(rules.LABELS_INTERPRETED, message, remedy=_IF_NO_CROWD)
    return runs, sorted(segments, key=lambda segment: (segment.label, segment.instance))


def _report_unclassed(classes: Runs, instances: Array, void: set[int], log: ImageLog) -> None:
    is_outline = (classes.ids != 0) & ((instances == 255) | (instances == _VOC_OUTLINE))
    is_lost = np.isin(classes.ids, list(void)) & (instances != 0) & ~is_outline
    if not is_lost.any():
        return
    numbers, inverse = np.unique(instances[is_lost], return_inverse=True)
    areas = np.bincount(inverse, classes.lengths[is_lost]).astype(np.int64)
    for instance, area in zip(numbers.tolist(), areas.tolist(), strict=True):
        message = f"instance {instance} has {counted(area, 'pixel')} without a class."
        log.note(rules.LABELS_INTERPRETED, message)
        log.lose("void_class", 1, area)


def _numbered(runs: Runs, segments: list[label_values.ClassSegment]) -> Segmentation:
    """With ids from 1, which any format can store."""
    entries = {
        segment.id: {"id": at, "category_id": segment.label, "iscrowd": int(segment.is_crowd)}
        for at, segment in enumerate(segments, 1)
    }
    return label_images.segments_of(runs, entries)
