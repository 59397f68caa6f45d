"""Which images of a dataset take part: the options `images` and `keep_images`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.data.pairing import aligned, pair, unpaired
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.images import Images
from panopticeval.io.files import read_lines
from panopticeval.text import counted, some
from panopticeval.typedefs import Record


def select_images(
    dataset: Dataset,
    listed: Mapping[str, Record] | None,
    wanted: Path | Sequence[int | str] | None,
    report: Reporter,
) -> Dataset:
    """`listed` holds the `images` of another file, by str(image id)."""
    if listed is not None and dataset.file is not None:
        dataset = _with_records(dataset, listed, report)
    elif listed is not None:
        dataset = _with_listed_images(dataset, listed, report)
    elif dataset.masks.empty is not None and not dataset.images.has_records:
        report(rules.IMAGES_UNKNOWN, "only images that have a result are read.")
    if wanted is not None:
        dataset = dataset.take(find_images(dataset, wanted))
    if listed is not None and dataset.file is None:
        images = dataset.images
        for at, content in enumerate(dataset.masks.contents):
            if content is None:
                report(rules.MASK_ABSENT, f"has no file {images.stem(at)}.png.", images.ids[at])
    return dataset


def find_images(dataset: Dataset, given: Path | Sequence[int | str]) -> list[int]:
    """The images that a list names by id, file name or video, in the dataset's order."""
    words = read_lines(given) if isinstance(given, Path) else list(map(str, given))
    where = given if isinstance(given, Path) else dataset.path
    images = dataset.images
    frames: dict[str, list[int]] = {}
    for at, video in enumerate(images.videos or ()):
        frames.setdefault(str(video), []).append(at)
    kept: set[int] = set()
    unknown = []
    for word in words:
        if word in frames and images.index.with_id(word) is None:
            kept.update(frames[word])
            continue
        found = images.index.find(word)
        if len(found) > 1:
            ids = some([images.ids[at] for at in found])
            raise PanopticEvalError(f"{where}: {word!r} fits the images {ids}. Give its id.")
        if not found:
            unknown.append(word)
        kept.update(found)
    if unknown or not kept:
        problem = f"no image has the id or file name {some(unknown)}"
        remedies = ["List one id or file name on each line."] if isinstance(given, Path) else []
        raise PanopticEvalError(
            f"{where}: {problem if unknown else 'the list is empty'}.", *remedies
        )
    return sorted(kept)


def _with_records(dataset: Dataset, listed: Mapping[str, Record], report: Reporter) -> Dataset:
    """A panoptic JSON keeps its own images, and learns what the list says of them."""
    images = dataset.images
    keys = list(map(str, images.ids))
    differences = {
        "listed but not annotated": listed.keys() - set(keys),
        "annotated but not listed": set(keys) - listed.keys(),
    }
    for state, ids in differences.items():
        if ids:
            message = f"{counted(len(ids), 'image')} {state}: {some(sorted(ids))}."
            report(rules.INPUT_UNUSED, message)
    records = [listed.get(key, own) for key, own in zip(keys, images.records, strict=True)]
    # To a server, 139 and "139" are different images.
    new_ids = [listed[k]["id"] if k in listed else i for k, i in zip(keys, images.ids, strict=True)]
    return replace(dataset, images=replace(images, ids=new_ids, records=records))


def _with_listed_images(
    dataset: Dataset, listed: Mapping[str, Record], report: Reporter
) -> Dataset:
    records = list(listed.values())
    images = Images([record["id"] for record in records], [None] * len(records), records)
    lead = Dataset(dataset.path, images, dataset.masks, Classes())
    positions = pair(lead, dataset)
    unused = unpaired(dataset, positions)
    if unused:
        report(rules.INPUT_UNUSED, f"not in the list of images, and left out: {some(unused)}.")
    return aligned(dataset, images, positions)
