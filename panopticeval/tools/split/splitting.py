"""Divide a dataset into splits, and write them with their data.yaml."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.run import Run
from panopticeval.data.splits import Splits, distinct
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.reading import DatasetKeywords, Reading
from panopticeval.io.saving import Savable
from panopticeval.text import counted
from panopticeval.tools.merge.filling import fill, staged_splits
from panopticeval.tools.merge.pooling import Pool, Renamed
from panopticeval.tools.split.balancing import ImageGroup, deal
from panopticeval.tools.split.grouping import grouped, matches, read_ratios
from panopticeval.tools.split_folders import yaml_of_output
from panopticeval.tools.twins import original_names, picture_keys
from panopticeval.tools.validate.masks import fingerprint
from panopticeval.typedefs import ImageId, Progress, StrPath


@dataclass(frozen=True)
class Split(Savable):
    """What `split` wrote. `path` is the data.yaml."""

    path: Path
    seed: int
    image_ids: dict[str, list[ImageId]]  # by split
    per_class: dict[str, dict[str, int]]  # by category and split: the images that show it
    groups: int  # of images that stayed together; a lone image is one
    tied: dict[str, int]  # images tied to another by group, video, name, mask or photograph
    photographs: int  # that were found and compared
    renamed: list[Renamed]
    notices: list[Finding]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(ids)}" for name, ids in self.image_ids.items())
        return f"Split({str(self.path)!r}, {sizes})"


@public
def split(
    dataset: StrPath,
    output: StrPath,
    *,
    ratios: str | Mapping[str, float] = "train=0.8,val=0.2",
    seed: int = 0,
    group: str | None = None,
    twins: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DatasetKeywords],
) -> Split:
    """Write `output/data.yaml`, and beside it a JSON and masks for each split.

    A data.yaml is divided afresh from all its splits, unless `split` names one. Images stay
    together where they share a video or what the pattern `group` finds in their file names, and,
    with `twins`, where they are copies of one photograph.
    """
    shares, path, run = read_ratios(ratios), yaml_of_output(output), Run(workers, progress)
    splits = Splits.of(dataset, Reading.parse(options, keep_document=True))
    pool = Pool(distinct(splits.open(run)), run.findings)
    whole, keys = pool.whole, dict[str, Any]()
    if group is not None:
        keys["group"] = matches(group, pool.old_names)
    if whole.images.videos:
        keys["video"] = [(video,) for video in whole.images.videos]
    found = sum(photograph is not None for photograph in pool.photographs) * twins
    for_masks, for_photographs = run.passes([len(whole), len(whole) * bool(found)])
    members = {name: list[int]() for name in shares}
    unlabelled = splits.unlabelled()
    staged = staged_splits(pool, output, members, unlabelled, run.findings, overwrite=overwrite)
    with staged as (writer, _):
        written, seen = fill(writer, pool, for_masks, _Seen.of)
        notices = written.settle(path)
        if twins:
            keys |= {
                "name": original_names(pool.new_names),
                "mask": [own.fingerprint for own in seen],
            }
            keys["photograph"] = _photograph_keys(pool, seen, for_photographs)
        groups, tied = grouped(whole.images.ids, keys)
        if len(groups) < len(shares):
            raise _too_few(len(whole), len(groups), len(shares), tied)
        members |= _members(groups, seen, shares, seed)
    counts = {name: _count(seen, places) for name, places in members.items()}
    per_class = {
        category: {name: counts[name][category_id] for name in shares}
        for category_id, category in whole.categories.name_by_id.items()
    }
    image_ids = {name: [whole.images.ids[at] for at in own] for name, own in members.items()}
    return Split(path, seed, image_ids, per_class, len(groups), tied, found, pool.renamed, notices)


class _Seen(NamedTuple):
    """What a mask showed while it was written."""

    fingerprint: bytes | None
    shape: tuple[int, ...]
    categories: list[int]

    @classmethod
    def of(cls, mask: Panoptic) -> _Seen:
        categories = sorted(set(mask.segments["category"].tolist()))
        return cls(fingerprint(mask.runs, mask.measures), mask.shape, categories)


def _count(seen: list[_Seen], positions: list[int]) -> Counter[int]:
    return Counter([category for at in positions for category in seen[at].categories])


def _photograph_keys(pool: Pool, seen: list[_Seen], run: Run) -> list[Hashable]:
    """As for `validate`, a photograph that cannot be looked at is known by its name and size."""
    named = zip(pool.old_names, (own.shape for own in seen), strict=True)
    if not any(pool.photographs):
        return list(named)
    pictures = picture_keys(pool.photographs, run)
    return [picture or name for picture, name in zip(pictures, named, strict=True)]


def _members(
    groups: list[list[int]], seen: list[_Seen], shares: dict[str, float], seed: int
) -> dict[str, list[int]]:
    """Each split's images, in the pool's order."""
    # The first is dealt every category, which the model must have seen.
    names = sorted(shares, key=lambda name: (name != "train", -shares[name], name))
    described = [ImageGroup(len(own), _count(seen, own)) for own in groups]
    members: dict[str, list[int]] = {name: [] for name in names}
    for own, place in zip(groups, deal(described, [shares[n] for n in names], seed), strict=True):
        members[names[place]] += own
    return {name: sorted(own) for name, own in members.items()}


def _too_few(images: int, groups: int, splits: int, tied: dict[str, int]) -> PanopticEvalError:
    if images < splits:
        return PanopticEvalError(f"{counted(images, 'image')} cannot fill {splits} splits.")
    ties = ", ".join(f"{count:,} by {kind}" for kind, count in tied.items() if count)
    message = (
        f"The {images:,} images form {counted(groups, 'group')}, too few for {splits} splits. "
        f"Images that must stay with another: {ties}."
    )
    if any(tied.get(kind) for kind in ("name", "mask", "photograph")):
        remedy = Phrase("If they are no copies of each other, pass ", Option("twins", False), ".")
        return PanopticEvalError(message, remedy)
    return PanopticEvalError(message)
