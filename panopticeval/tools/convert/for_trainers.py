"""Write a dataset as a trainer's loader needs it. `validate.trainers` says what each one needs."""

from __future__ import annotations

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import DIR, FILE, Option, Phrase
from panopticeval.data.run import Run
from panopticeval.formats import instances
from panopticeval.formats.coco_panoptic import output
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage
from panopticeval.formats.panoptic import Panoptic, with_only
from panopticeval.formats.remap import Remap
from panopticeval.formats.writing import SaveMap, WriteImage, Writer, Writing, png_folder
from panopticeval.io.archives import in_archive
from panopticeval.io.files import inside_folder
from panopticeval.io.png.encoding import encode
from panopticeval.schema.categories import Categories
from panopticeval.tools.convert.naming import with_masks_apart
from panopticeval.tools.convert.transfer import Destination, Written, write_images
from panopticeval.tools.merge.filling import copy_photographs
from panopticeval.tools.merge.uniting import unite
from panopticeval.tools.validate.trainers import MOST_CLASSES, photograph_name
from panopticeval.typedefs import Trainer

VOID = 255


def write_splits(
    trainer: Trainer,
    datasets: Sequence[Dataset],
    outputs: Mapping[str, Path],
    writing: Writing,
    run: Run,
) -> tuple[dict[str, Dataset], list[Written]]:
    """Each dataset to its JSON. Gives each split as it was written, and its counts."""
    categories, new_ids = _ordered_categories(trainer, datasets)
    as_written, counts = {}, []
    passes = run.passes(list(map(len, datasets)))
    for name, dataset, ids, own in zip(outputs, datasets, new_ids, passes, strict=True):
        path, written = outputs[name], Written(ImageLog(dataset.reporter([])))
        copies = path.with_name(f"{name}_images")
        needed = _as_needed(trainer, dataset, categories, copies, written.log.report)
        with contextlib.ExitStack() as stack:
            writer = _open_writer(trainer, stack, path, needed, writing)
            write_images(dataset, Destination(writer, ids, needed.images), writing, written, own)
            written.settle(path)
        as_written[name] = needed
        counts.append(written)
    return as_written, counts


def _ordered_categories(
    trainer: Trainer, datasets: Sequence[Dataset]
) -> tuple[Categories, list[list[int]]]:
    """One list for all splits, and for each dataset the new id of the category at each position."""
    known, ids = unite(datasets)
    by_id = {record["id"]: record for record in known.coco_records()}
    if trainer == "libreyolo":  # a checkpoint goes by `names`, so their order stays
        names = known.name_by_index
        rank = {index: at for at, index in enumerate(sorted(names))}
        indices = {raw: rank[index] for raw, index in known.index_by_id.items()}
        names = {rank[index]: name for index, name in names.items()}
        return Categories.from_records(list(by_id.values()), indices, names), ids
    if len(known) > MOST_CLASSES:
        raise PanopticEvalError(
            f"{trainer} takes class {VOID} for void, but there are {len(known):,} categories.",
            Phrase("Merge or drop some with ", Option("mapping", FILE), "."),
        )
    order = sorted(known.ids, key=lambda raw: not by_id[raw]["isthing"])
    new = dict(zip(order, order if order == sorted(order) else range(1, VOID + 1), strict=False))
    records = [by_id[raw] | {"id": new[raw]} for raw in order]
    return Categories.from_records(records), [[new[raw] for raw in own] for own in ids]


def _as_needed(
    trainer: Trainer, dataset: Dataset, categories: Categories, copies: Path, report: Reporter
) -> Dataset:
    """The dataset with the names, ids and photographs to be written. Any copies go to `copies`."""
    if dataset.images.videos:
        raise PanopticEvalError(
            f"{trainer} trains on single images, but {dataset.path} has videos."
        )
    span, ids = range(len(dataset)), dataset.images.ids
    old = [photograph_name(dataset, at) or f"{dataset.images.stem(at)}.jpg" for at in span]
    names = _photograph_names(trainer, old)
    images = [dataset.images.records[at] | {"file_name": names[at]} for at in span]
    if trainer == "detectron2" and any(type(i) is not int for i in ids):
        images = [image | {"original_id": i} for image, i in zip(images, ids, strict=True)]
        numbers = [int(i) for i in map(str, ids) if i.isdecimal() and len(i) < 16]
        ids = [*numbers] if len(set(numbers)) == len(ids) else [at + 1 for at in span]
    mask_names: list[str | None] = [f"{posixpath.splitext(name)[0]}.png" for name in names]
    renamed = replace(dataset.images, ids=ids, records=images, mask_names=mask_names)
    return replace(
        dataset,
        images=with_masks_apart(renamed),
        remap=Remap.keeping(categories),
        image_folders=[_photographs(dataset, old, names, copies, report)],
    )


def _photograph_names(trainer: Trainer, old: list[str]) -> list[str]:
    names = [inside_folder(name) or name.replace("\\", "/").rpartition("/")[2] for name in old]
    if trainer == "libreyolo":
        return names
    # Without folders, and with one ".jpg": mmdet replaces each to get the mask's name.
    stems = [posixpath.splitext(n)[0].replace("/", "_").replace(".jpg", "_jpg") for n in names]
    counts, taken = Counter[str](), {stem.casefold() for stem in stems}
    for at, stem in enumerate(stems):
        key = stem.casefold()
        counts[key] += 1
        while counts[key] > 1 and stems[at].casefold() in taken:
            stems[at], counts[key] = f"{stem}-{counts[key]}", counts[key] + 1
        taken.add(stems[at].casefold())
    return [f"{stem}.jpg" for stem in stems]


def _photographs(
    dataset: Dataset, old: list[str], names: list[str], copies: Path, report: Reporter
) -> Path:
    paths, folders = map(dataset.photograph, range(len(dataset))), dataset.image_folders
    found = {name: p for name, p in zip(names, paths, strict=True) if p}
    if not found and names != old:
        raise PanopticEvalError(
            "The photographs must be copied under other names, but none was found.",
            Phrase("Name their folder with ", Option("image_dir", DIR), "."),
        )
    if not found:
        folder = folders[0] if folders else copies
        message = f"has no photographs. The trainer will seek them in {folder}."
        or_again = Phrase("Or convert again with ", Option("image_dir", DIR), ".")
        report(rules.INPUT_UNUSED, message, remedy=("Put them there.", or_again))
        return folder
    absent = [i for i, name in zip(dataset.images.ids, names, strict=True) if name not in found]
    if absent:
        raise PanopticEvalError(
            f"{dataset.path}: {len(absent):,} of the photographs cannot be found, such as that of "
            f"image {absent[0]}.",
            "Add them.",
            Phrase("Or leave them out with ", Option("keep_images", FILE), "."),
        )
    if names == old and len(folders) == 1 and in_archive(folders[0]) is None:
        return folders[0]
    # Under the name .jpg a PNG loses nothing, and Pillow and OpenCV go by a file's content.
    copy_photographs(found, copies)
    return copies


def _open_writer(
    trainer: Trainer, stack: contextlib.ExitStack, path: Path, needed: Dataset, writing: Writing
) -> Writer:
    """The panoptic JSON; for mmdet and detectron2 also the things as instances. For detectron2, two
    sets of class maps: of all classes, and of the stuff from 1 with 0 for any thing, as Panoptic
    FPN has them."""
    panoptic = stack.enter_context(output.open_writer(path, needed, writing))
    if trainer == "libreyolo":
        return panoptic
    records, stem = needed.categories.coco_records(), path.with_suffix("")
    things = Categories.from_records([record for record in records if record["isthing"]])
    of_things = replace(needed, remap=Remap.keeping(things))
    objects_path = Path(f"{stem}_instances.json")
    objects = stack.enter_context(instances.open_writer(objects_path, of_things, writing))
    classes = {record["id"]: at for at, record in enumerate(records)}
    stuff = {raw: max(0, at - len(things) + 1) for raw, at in classes.items()}
    numberings = {"semantic": classes, "stuff": stuff} if trainer == "detectron2" else {}
    maps = [
        (stack.enter_context(png_folder(Path(f"{stem}_{name}"), overwrite=writing.overwrite)), own)
        for name, own in numberings.items()
    ]

    def collect(outcomes: Iterable[tuple[Any, Any]]) -> None:
        assert panoptic.collect is not None and objects.collect is not None
        for of_panoptic, of_objects in outcomes:
            panoptic.collect([of_panoptic])
            objects.collect([of_objects])

    write = partial(_write_all, panoptic.write, objects.write, maps, set(things.ids))
    return Writer(write, collect)


def _write_all(
    write_panoptic: WriteImage,
    write_objects: WriteImage,
    maps: list[tuple[SaveMap, dict[int, int]]],
    thing_ids: set[int],
    image: OutputImage,
    mask: Panoptic,
    log: ImageLog,
) -> tuple[Any, Any]:
    entries = mask.segments_info
    of_panoptic = write_panoptic(image, mask, log)
    for save, own in maps:
        runs = mask.runs.remap({e["id"]: own[e["category_id"]] for e in entries}, VOID)
        save(image.stem, encode(runs, "grey8"))
    kept = [entry for entry in entries if entry["category_id"] in thing_ids]
    # What the instances leave out is in the panoptic JSON, so it is no loss.
    return of_panoptic, write_objects(image, with_only(mask, kept), ImageLog(Reporter([])))
