"""Write a dataset as a trainer's loader needs it. `validate.trainers` says what each one needs."""

from __future__ import annotations

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.data import panoptic_sink
from panopticeval.data.panoptic import Panoptic, with_only
from panopticeval.formats import instances
from panopticeval.formats.journal import Journal
from panopticeval.formats.png_folders import png_folder
from panopticeval.formats.source import Sink, Source
from panopticeval.io.archives import in_archive
from panopticeval.io.files import inside_folder
from panopticeval.io.png.encoding import encode
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Writing
from panopticeval.tools.convert.naming import name_masks_apart
from panopticeval.tools.convert.writing import Written, write_images
from panopticeval.tools.merge.filling import copy_photographs
from panopticeval.tools.merge.uniting import unite
from panopticeval.tools.validate.trainers import MOST_CLASSES, photograph_name
from panopticeval.typedefs import Progress, Trainer

VOID = 255


def write_splits(
    trainer: Trainer,
    sources: Sequence[Source],
    outputs: Mapping[str, Path],
    writing: Writing,
    workers: int | None,
    steps: Iterable[Progress | None],
) -> tuple[Categories, dict[str, Source], list[Written]]:
    """Each source to its JSON. Gives the categories, each split as written, and its counts."""
    categories, ids = _ordered_categories(trainer, sources)
    parts, splits = [], {}
    for (name, path), source, own, advance in zip(
        outputs.items(), sources, ids, steps, strict=True
    ):
        parts.append(written := Written(Journal(report := source.reporter([]))))
        copies = path.with_name(f"{name}_images")
        splits[name] = needed = _as_needed(trainer, source, categories, copies, report)
        with contextlib.ExitStack() as stack:
            sink = _open_sink(trainer, stack, path, needed, writing)
            write_images(source, sink, own, writing, written, workers, advance)
            written.settle(path)
    return categories, splits, parts


def _ordered_categories(
    trainer: Trainer, sources: Sequence[Source]
) -> tuple[Categories, list[list[int]]]:
    """One list for all splits, and for each source the new id of the category at each position."""
    known, ids = unite(sources)
    by_id = {record["id"]: record for record in known.coco_records()}
    if trainer == "libreyolo":  # a checkpoint goes by `names`, so their order stays
        names = known.name_by_index
        rank = {index: at for at, index in enumerate(sorted(names))}
        indices = {raw: rank[index] for raw, index in known.index_by_id.items()}
        names = {rank[index]: name for index, name in names.items()}
        return Categories.from_records(list(by_id.values()), indices, names), ids
    if len(known) > MOST_CLASSES:
        raise PanopticEvalError(
            f"{trainer} takes class {VOID} for void, but there are {len(known):,} categories. "
            "Merge or drop some with --mapping FILE."
        )
    order = sorted(known.ids, key=lambda raw: not by_id[raw]["isthing"])
    new = dict(zip(order, order if order == sorted(order) else range(1, VOID + 1), strict=False))
    records = [by_id[raw] | {"id": new[raw]} for raw in order]
    return Categories.from_records(records), [[new[raw] for raw in own] for own in ids]


def _as_needed(
    trainer: Trainer, source: Source, categories: Categories, copies: Path, report: Reporter
) -> Source:
    """The source with the names, ids and photographs to be written. Any copies go to `copies`."""
    if source.videos:
        raise PanopticEvalError(f"{trainer} trains on single images, but {source.path} has videos.")
    span, ids = range(len(source)), source.image_ids
    old = [photograph_name(source, at) or f"{source.stem(at)}.jpg" for at in span]
    names = _photograph_names(trainer, old)
    images = [source.image(at) | {"file_name": names[at]} for at in span]
    if trainer == "detectron2" and any(type(i) is not int for i in ids):
        images = [image | {"original_id": i} for image, i in zip(images, ids, strict=True)]
        numbers = [int(i) for i in map(str, ids) if i.isdecimal() and len(i) < 16]
        ids = [*numbers] if len(set(numbers)) == len(ids) else [at + 1 for at in span]
    needed = replace(
        source,
        categories=categories,
        image_ids=ids,
        images=dict(zip(map(str, ids), images, strict=True)),
        mask_names=[f"{posixpath.splitext(name)[0]}.png" for name in names],
        image_folders=[_photographs(source, old, names, copies, report)],
    )
    return name_masks_apart(needed)


def _photograph_names(trainer: Trainer, old: list[str]) -> list[str]:
    names = [inside_folder(name) or name.replace("\\", "/").rpartition("/")[2] for name in old]
    if trainer == "libreyolo":
        return names
    # Without folders, and with one ".jpg": mmdet replaces each to get the mask's name.
    stems = [posixpath.splitext(n)[0].replace("/", "_").replace(".jpg", "_jpg") for n in names]
    counts, taken = Counter[str](), {stem.casefold() for stem in stems}
    for at, stem in enumerate(stems):
        counts[key := stem.casefold()] += 1
        while counts[key] > 1 and stems[at].casefold() in taken:
            stems[at], counts[key] = f"{stem}-{counts[key]}", counts[key] + 1
        taken.add(stems[at].casefold())
    return [f"{stem}.jpg" for stem in stems]


def _photographs(
    source: Source, old: list[str], names: list[str], copies: Path, report: Reporter
) -> Path:
    paths, folders = map(source.photograph, range(len(source))), source.image_folders
    found = {name: p for name, p in zip(names, paths, strict=True) if p}
    if not found and names != old:
        raise PanopticEvalError(
            "The photographs must be copied under other names, but none was found. "
            "Name their folder with --image-dir DIR."
        )
    if not found:
        folder = folders[0] if folders else copies
        message = f"has no photographs. The trainer will seek them in {folder}."
        remedy = "Put them there. Or convert again with --image-dir DIR."
        report(rules.INPUT_UNUSED, message, remedy=remedy)
        return folder
    if absent := [(i, n) for i, n in zip(source.image_ids, names, strict=True) if n not in found]:
        raise PanopticEvalError(
            f"{source.path}: {len(absent):,} of the photographs cannot be found, such as that of "
            f"image {absent[0][0]}. Add them. Or leave them out with --keep-images FILE."
        )
    if names == old and len(folders) == 1 and in_archive(folders[0]) is None:
        return folders[0]
    # Under the name .jpg a PNG loses nothing, and Pillow and OpenCV go by a file's content.
    copy_photographs(found, copies)
    return copies


def _open_sink(
    trainer: Trainer, stack: contextlib.ExitStack, path: Path, needed: Source, writing: Writing
) -> Sink:
    """The panoptic JSON; for detectron2 also the things as instances, and two sets of class maps:
    of all classes, and of the stuff from 1 with 0 for any thing, as Panoptic FPN has them."""
    report = needed.reporter([])
    panoptic = stack.enter_context(panoptic_sink.open_sink(path, needed, writing, report))
    if trainer != "detectron2":
        return Sink(
            lambda b, at, mask, journal: panoptic.write(needed, b.start + at, mask, journal)
        )
    records, stem = needed.categories.coco_records(), path.with_suffix("")
    things = Categories.from_records([record for record in records if record["isthing"]])
    objects = stack.enter_context(
        instances.open_sink(
            Path(f"{stem}_instances.json"), replace(needed, categories=things), writing, report
        )
    )
    classes = {record["id"]: at for at, record in enumerate(records)}
    stuff = {raw: max(0, at - len(things) + 1) for raw, at in classes.items()}
    maps = [
        (stack.enter_context(png_folder(Path(f"{stem}_{name}"), overwrite=writing.overwrite)), own)
        for name, own in (("semantic", classes), ("stuff", stuff))
    ]

    def write(batch: Source, at: int, mask: Panoptic, journal: Journal) -> Any:
        place, entries = batch.start + at, mask.segments_info
        panoptic.write(needed, place, mask, journal)
        for save, own in maps:
            runs = mask.runs.remap({e["id"]: own[e["category_id"]] for e in entries}, VOID)
            save(needed.stem(place), encode(runs, "grey8"))
        kept = [entry for entry in entries if not stuff[entry["category_id"]]]
        # What the instances leave out is in the panoptic JSON, so it is no loss.
        return objects.write(needed, place, with_only(mask, kept), Journal(Reporter([])))

    return Sink(write, objects.collect)
