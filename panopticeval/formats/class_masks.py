"""Class masks: an image of class numbers or colours for each photograph, perhaps with a list of
the classes beside them. `semantic_maps` writes them."""

from __future__ import annotations

import contextlib
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import class_mask_files, export_folders, label_images
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images, picked
from panopticeval.formats.label_maps import classes_by_colour
from panopticeval.formats.label_values import WHITE, values_in
from panopticeval.formats.name_lists import (
    IGNORED_CLASS,
    LIST_NAMES,
    NameList,
    is_name_list,
    numbered_list,
    read_name_list,
)
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.io.files import files_in, first_folder, is_file
from panopticeval.schema.categories import NO_CATEGORIES, Categories
from panopticeval.typedefs import Record

_SAMPLED = 16  # files that show whether a folder is in colours
_MOST_COLOURS = 256
_FEWEST_SHADES = 16  # of a smoothed edge


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    root, names = _files(path)
    every_mask = class_mask_files.masks_among(root, names, reading.suffix, report)
    splits = list(map(export_folders.split_of, every_mask))
    split, positions = export_folders.choose_split(path, splits, reading.split)
    chosen = picked(list(every_mask), positions)
    class_mask_files.check_one_for_each(root, {name: every_mask[name] for name in chosen}, report)
    shared = posixpath.commonpath([posixpath.dirname(name) for name in chosen])
    folder, start = root / shared, len(shared) + 1 if shared else 0
    stems = [every_mask[name][start:] for name in chosen]

    list_file = _list_file(root, folder, reading)
    void = reading.void
    if list_file is None:
        listed, void = _unlisted([str(root / name) for name in every_mask], reading, report)
    else:
        listed = read_name_list(list_file)
    # Nothing says how a model would number colours, unless the list's lines are the ids.
    are_lines = all(label in (at, IGNORED_CLASS) for at, label in listed.by_line.items())
    has_ids = not listed.by_colour or (bool(listed.by_line) and are_lines)
    classes = Classes(
        _as_stuff(listed.categories),
        "ids" if has_ids else "names",
        has_background=reading.zero != "void",
        is_semantic=True,
    )
    read = each_image(partial(_read, listed if listed.by_colour else None, void))
    masks = Masks(read, [name[start:] for name in chosen], folder)
    inputs = [] if list_file is None else [list_file]
    dataset = Dataset(path, Images.of_stems(stems), masks, classes, split=split, inputs=inputs)
    if report.side == "pred":
        return dataset
    others = [name for name in names if name not in every_mask]
    if export_folders.splits_among(splits):
        others = [name for name in others if export_folders.split_of(name) in (split, None)]
    folders, photographs = class_mask_files.find_photographs(root, others, folder, stems)
    records = [{"file_name": name} if name else {} for name in photographs]
    return replace(dataset, images=replace(dataset.images, records=records), image_folders=folders)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    masks = class_mask_files.masks_among(*_files(path), None, Reporter([]))
    return export_folders.found_splits(map(export_folders.split_of, masks))


def _files(path: Path) -> tuple[Path, list[str]]:
    """A list of classes stands for its folder."""
    if is_file(path) and path.name not in LIST_NAMES:
        return path.parent, [path.name]
    root = path.parent if is_file(path) else path
    return root, files_in(root)


def _list_file(root: Path, folder: Path, reading: Reading) -> Path | None:
    """The nearest list of classes, from the masks' folder up to just above the export's."""
    for steps in range(len(folder.relative_to(root).parts) + 2):
        for place in first_folder(folder, "../" * steps or "."):
            for name in LIST_NAMES:
                # Roboflow's list belongs to the masks of its own folder.
                if is_file(place / name) and not (steps and name == "_classes.csv"):
                    return place / name
    given = reading.categories
    return given if is_name_list(given) and read_name_list(given).by_colour else None


def _as_stuff(categories: Categories) -> Categories:
    records = [{**record, "isthing": 0} for record in categories.records]
    return Categories.from_records(records, categories.index_by_id)


def _unlisted(files: list[str], reading: Reading, report: Reporter) -> tuple[NameList, int | None]:
    """Classes named after the numbers or colours in the masks, and the number that is void."""
    if any(map(_is_in_colours, files[:: len(files) // _SAMPLED + 1])):
        return _named_by_colour(files, reading.workers), None
    if report.side == "pred" or reading.categories is not None or reading.images is not None:
        return NameList(NO_CATEGORIES, {}, {}), reading.void
    areas: Counter[int] = Counter()
    for own in map_in_workers(_areas_in, files, reading.workers):
        areas.update(own)
    numbers, void = sorted(areas.keys() - {0, reading.void, IGNORED_CLASS}), reading.void
    if _is_smoothed(numbers, areas):
        numbers = [255]
    elif void is None and len(numbers) > 1 and numbers[-1] == 255 and numbers[-2] < 255 // 2:
        void = numbers.pop()  # among small numbers, by custom
    return numbered_list(Path(files[0]), [(n, str(n)) for n in numbers or [1]]), void


def _areas_in(file: str) -> dict[int, int]:
    with contextlib.suppress(Refused):  # that file has its own turn
        return label_images.areas_of(_numbers(file, ImageLog(Reporter([]))))
    return {}


def _is_smoothed(numbers: Sequence[int], areas: Counter[int]) -> bool:
    """Black and white, with many greys on few pixels."""
    if len(numbers) < _FEWEST_SHADES or numbers[-1] != 255 or numbers[-2] < 128:
        return False
    return sum(areas[number] for number in numbers[:-1]) < min(areas[0], areas[255])


def _is_in_colours(file: str) -> bool:
    with contextlib.suppress(Refused):
        return label_images.holds_colours(file, ImageLog(Reporter([])))
    return False


def _colours_in(file: str) -> list[int]:
    with contextlib.suppress(Refused):
        runs, is_coloured = label_images.read_colours(file, ImageLog(Reporter([])))
        return values_in(runs) if is_coloured else []
    return []


def _named_by_colour(files: list[str], workers: int | None) -> NameList:
    colours: set[int] = set()
    for file, own in zip(files, map_in_workers(_colours_in, files, workers), strict=True):
        colours.update(own)
        if len(colours) > _MOST_COLOURS:
            raise PanopticEvalError(
                f"With {file}, the masks have over {_MOST_COLOURS} colours, as pictures do.",
                "Name the folder that holds the class masks, neither smoothed nor resized.",
            )
    by_colour, records = {0: 0}, []
    for number, colour in enumerate(sorted(colours - {0}), 1):
        rgb = colour.to_bytes(3, "little")
        by_colour[colour] = number
        records.append({"id": number, "name": f"#{rgb.hex()}", "color": list(rgb)})
    return NameList(Categories.from_records(records), by_colour, {})


def _numbers(file: str, log: ImageLog) -> Runs:
    return label_images.read_labels(file, log, minus_one=IGNORED_CLASS)


def _read(
    colours: NameList | None,
    void: int | None,
    file: str,
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    if colours is None:
        runs = _black_and_white(_numbers(file, log), void, remap, log.about(file))
        unlabelled = {0, *WHITE} - remap.targets.keys() if void is None else {void, IGNORED_CLASS}
    else:
        runs, unlabelled = classes_by_colour(file, colours, log), {IGNORED_CLASS}
    entries: dict[int, Record] = {}
    for value in values_in(runs):
        if value == 0 and value not in remap.targets:
            if BACKGROUND in remap.targets:
                entries[value] = {"id": len(entries) + 1, "category_id": BACKGROUND}
        elif value not in unlabelled:
            entries[value] = {"id": len(entries) + 1, "category_id": value}
    return label_images.segments_of(runs, entries)


def _black_and_white(runs: Runs, void: int | None, remap: Remap, log: ImageLog) -> Runs:
    """Where there is one class, white may be that class, and grey its smoothed edge."""
    numbers = remap.targets.keys() - {0, BACKGROUND}
    if len(numbers) != 1 or void is not None:
        return runs
    values = set(values_in(runs)) - {0}
    if numbers != {255} and values == {255}:
        message = f"holds 255 and not {min(numbers)}: white may be void, or the one class."
        remedies = (
            Phrase("If it is void, pass ", Option("void", 255), "."),
            f"If it is the class, save it as {min(numbers)}.",
        )
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, remedy=remedies)
    greys = values - {255}
    if numbers != {255} or not greys or (log.report.side == "pred" and max(values) < 128):
        return runs
    log.note(rules.LABELS_INTERPRETED, "has grey between black and white, which is cut at 128.")
    return runs.relabel(np.where(runs.ids >= 128, 255, 0))
