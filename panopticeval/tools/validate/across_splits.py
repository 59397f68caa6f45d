"""data.yaml, and its splits against each other."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, Rule
from panopticeval.formats.dataset import Dataset
from panopticeval.io.archives import in_archive
from panopticeval.io.files import read_bytes
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import counted, some
from panopticeval.tools.twins import original_names
from panopticeval.tools.validate.records import check_names, segment_counts

_Place = tuple[int, int]  # a split, and an annotation of it


def check_config(config: DataYaml, truths: Sequence[Dataset], report: Reporter) -> None:
    check_names(config.names.items(), "entries of names", report)
    used = {index for truth in truths for index in truth.categories.indices}
    unused = [name for index, name in config.names.items() if index not in used]
    if used and unused:
        report(rules.UNUSED_NAME, f"no category is named {some(unused, 20)}.")
    named = {*config.panoptic_dir, *filter(config.photographs, ("train", "val"))} - {""}
    for split in named - set(config.annotations) if "" not in config.annotations else ():
        report(rules.SPLIT_NOT_ANNOTATED, f"annotations has no entry for {split!r}.")


def compare_categories(truths: Sequence[Dataset], report: Reporter) -> None:
    truths = [truth for truth in truths if len(truth.categories)]
    train = next((truth for truth in truths if truth.split == "train"), None)
    for truth in truths:
        first = train or truths[0]
        if truth is not first:
            _compare_lists(first, truth, report.about(truth.path))
        if train is not None:
            trained = {_key(train, at) for at in segment_counts(train).nonzero()[0].tolist()}
            counts = segment_counts(truth)
            for at in (at for at in counts.nonzero()[0].tolist() if _key(truth, at) not in trained):
                name = truth.categories.names[at]
                segments = counted(int(counts[at]), "segment")
                message = f"{name!r} is in {truth.split} ({segments}), not in train."
                report.about(truth.path)(rules.CATEGORY_NOT_TRAINED, message)


def _key(truth: Dataset, position: int) -> int | str:
    """What makes a category the same in two splits: its place in `names`, or else its name."""
    index = truth.categories.indices[position]
    return index if index in truth.categories.yaml_names else truth.categories.names[position]


def _compare_lists(first: Dataset, second: Dataset, report: Reporter) -> None:
    places = [{_key(t, at): at for at in range(len(t.categories))} for t in (first, second)]
    sides = list(zip((first, second), places, strict=True))
    for (has, own), (lacks, others) in (sides, sides[::-1]):
        if only := [has.categories.names[at] for key, at in own.items() if key not in others]:
            message = f"{has.split} lists {some(only, 20)}, and {lacks.split} does not."
            report(rules.CATEGORIES_DIFFER, message)
    for key in places[0].keys() & places[1].keys():
        at, other_at = places[0][key], places[1][key]
        for what, one, other in (
            ("id", first.categories.ids[at], second.categories.ids[other_at]),
            ("isthing", first.categories.isthing[at], second.categories.isthing[other_at]),
        ):
            if one is not None and other is not None and one != other:
                values = f"{one:d} in {first.split} but {other:d} in {second.split}"
                message = f"{first.categories.names[at]!r} has {what} {values}."
                report(rules.CATEGORIES_DIFFER, message)


def compare_images(
    truths: Sequence[Dataset],
    fingerprints: Sequence[Sequence[bytes | None]],
    pictures: Callable[[list[Path | None]], list[Hashable]] | None,
    report: Reporter,
) -> None:
    """Report images of one split that an earlier one holds too. `fingerprints` are the masks', and
    `pictures` gives the keys that twins share."""
    photographs = [_photographs(truth) for truth in truths]
    # Only photographs with a twin of the same length need to be read.
    lengths = [[path and _length(path) for path in paths] for paths in photographs]
    contents: list[list[bytes | None]] = [[None] * len(paths) for paths in photographs]
    for split, at in itertools.chain.from_iterable(_shared(lengths)):
        contents[split][at] = _digest(photographs[split][at])
    same = {
        later: (rules.IMAGE_IN_TWO_SPLITS, "with the same photograph as", first)
        for first, later in _repeats(contents)
    }

    def add(keys: Sequence[Sequence[Hashable]], rule: Rule, what: str) -> None:
        for first, later in _repeats(keys):
            same.setdefault(later, (rule, what, first))

    def by_split(keys: Iterable[Hashable]) -> list[list[Hashable]]:
        rest = iter(keys)
        return [list(itertools.islice(rest, len(truth))) for truth in truths]

    for first, later in _repeats([_names_and_sizes(truth) for truth in truths]):
        if not all(photographs[split][at] for split, at in (first, later)):
            what = "with the same file_name and size as"
            same.setdefault(later, (rules.IMAGE_IN_TWO_SPLITS, what, first))
    add(fingerprints, rules.MASK_IN_TWO_SPLITS, "with the same mask as")
    paths = [path for own in photographs for path in own]
    if pictures is not None and any(paths):
        add(by_split(pictures(paths)), rules.TWIN_IN_TWO_SPLITS, "and looks like a copy of")
    names = [truth.images.file_name(at) for truth in truths for at in range(len(truth))]
    add(by_split(original_names(names)), rules.TWIN_BY_NAME, "and is named as a twin of")
    for (split, at), (rule, what, (other_split, other_at)) in same.items():
        truth, other = truths[split], truths[other_split]
        message = (
            f"is in {truth.split}, {what} image {other.images.ids[other_at]} in {other.split}."
        )
        if rule in (rules.TWIN_IN_TWO_SPLITS, rules.TWIN_BY_NAME):
            files = [t.images.file_name(i) for t, i in ((truth, at), (other, other_at))]
            message += " They are {!r} and {!r}.".format(*files)
        report.about(truth.path)(rule, message, truth.images.ids[at])


def _photographs(truth: Dataset) -> list[Path | None]:
    paths = map(truth.photograph, range(len(truth)))
    return [p if p and (in_archive(p) or os.access(p, os.R_OK)) else None for p in paths]


def _length(path: Path) -> int:
    place = in_archive(path)
    return path.stat().st_size if place is None else place.members[place.name].file_size


def _digest(path: Path | None) -> bytes | None:
    try:
        return None if path is None else hashlib.sha256(read_bytes(path)).digest()
    except OSError:  # it has its own finding
        return None


def _names_and_sizes(truth: Dataset) -> list[str | None]:
    images = truth.images.records
    videos = truth.images.videos or itertools.repeat(None)
    return [
        repr((video, image["file_name"], image.get("height"), image.get("width")))
        if isinstance(image.get("file_name"), str)
        else None
        for image, video in zip(images, videos, strict=False)
    ]


def _shared(keys: Sequence[Sequence[Hashable]]) -> Iterator[list[_Place]]:
    """The places of each key that occurs in more than one split. An empty key is no key."""
    places = defaultdict(list)
    for split, own in enumerate(keys):
        for at, key in enumerate(own):
            if key:
                places[key].append((split, at))
    return (group for group in places.values() if group[0][0] != group[-1][0])


def _repeats(keys: Sequence[Sequence[Hashable]]) -> Iterator[tuple[_Place, _Place]]:
    """A key's first place, with each of its places in a later split."""
    for first, *rest in _shared(keys):
        yield from ((first, later) for later in rest if later[0] != first[0])
