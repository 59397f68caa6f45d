"""One list of categories for several datasets, joined by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.checks.remedies import FILE, LIST, Option, Phrase
from panopticeval.formats.dataset import Dataset
from panopticeval.schema.categories import Categories, match_names
from panopticeval.text import some
from panopticeval.typedefs import Record


class United(NamedTuple):
    categories: Categories
    ids: list[list[int]]  # for each dataset, the new id of the category at each position


def unite(datasets: Sequence[Dataset]) -> United:
    """The first to list a category gives its id, index and keys; later ones add keys that it lacks.
    A new category keeps its id where that is free."""
    records: dict[int, Record] = {}
    owners: dict[int, Dataset] = {}
    indices: dict[int, int] = {}
    names = dict(datasets[0].categories.yaml_names)
    highest = max(i for dataset in datasets for i in (0, *dataset.categories.ids))
    new_ids, listed = [], dict[int, Record]()
    for dataset in datasets:
        own, report = _without_namesakes(dataset), dataset.reporter([])
        known = match_names(own, {i: record["name"] for i, record in records.items()}, report)
        places = match_names(own, names, Reporter([]))
        refuse(report.findings)
        clashes = [n for n in known if own[n].get("isthing") != records[known[n]].get("isthing")]
        if clashes:
            first = owners[known[clashes[0]]].path
            thing, stuff = (dataset.path, first)[:: 1 if own[clashes[0]].get("isthing") else -1]
            more = f" So it is with {some(clashes[1:], 20)}." if clashes[1:] else ""
            raise PanopticEvalError(
                f"{clashes[0]!r} is a thing in {thing}, but stuff in {stuff}.{more}",
                "Correct isthing in one of them.",
                Phrase("Or settle it for all with ", Option("stuff", LIST), "."),
            )
        for name, record in own.items():
            if name not in known:
                highest += record["id"] in records
                new = known[name] = highest if record["id"] in records else record["id"]
                records[new], owners[new] = record | {"id": new}, dataset
                indices[new] = places.get(name, max(names, default=-1) + 1)
                names.setdefault(indices[new], name)
            kept = records[known[name]]
            kept |= {key: value for key, value in record.items() if key not in kept}
        new_ids.append([known[name] for name in dataset.categories.names])
        for record in dataset.categories.coco_records():  # some trainers go by this order
            listed[known[record["name"]]] = records[known[record["name"]]]
    if not any(dataset.categories.yaml_names for dataset in datasets):
        return United(Categories.from_records(list(listed.values())), new_ids)
    return United(Categories.from_records(list(listed.values()), indices, names), new_ids)


def _without_namesakes(dataset: Dataset) -> dict[str, Record]:
    """Its categories by name, in their order. Roboflow lists an unused one under a used name."""
    categories = dataset.categories
    by_id = {record["id"]: record for record in categories.coco_records()}
    records = {name: by_id[i] for i, name in categories.name_by_id.items()}
    if len(records) == len(categories):
        return records
    if dataset.masks.segments is not None:
        used = {
            categories.ids[at] for at in dataset.masks.segments.rows["category"].tolist() if at >= 0
        }
    else:
        used = {dataset.remap.targets.get(i) for i in dataset.classes.used or ()} & by_id.keys()
        used = used or set(by_id)  # only the pixels would tell
    counts = Counter(categories.name_by_id[i] for i in used)
    repeated = [name for name, count in counts.items() if count > 1]
    if repeated:
        raise PanopticEvalError(
            f"Categories are joined by name, but {dataset.path} has several named "
            f"{some(repeated)}.",
            Phrase("Rename or merge them with ", Option("mapping", FILE), "."),
        )
    return records | {categories.name_by_id[i]: by_id[i] for i in used}
