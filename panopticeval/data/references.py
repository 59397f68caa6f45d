"""Categories and images that one file supplies for another."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.data.opening import input_files, is_yaml
from panopticeval.formats.source import top_level_extras
from panopticeval.io.files import fatal, read_json
from panopticeval.schema.categories import Categories, name_of, read_categories
from panopticeval.schema.coco import problems
from panopticeval.schema.reading import Request
from panopticeval.text import place, some
from panopticeval.typedefs import Record


@dataclass(frozen=True)
class Catalogue:
    """Category records in their file's order, and each id's contiguous index."""

    records: list[Record]
    indices: dict[int, int]
    yaml_names: dict[int, str] = field(default_factory=dict)  # unused ones included

    @classmethod
    def of(
        cls, values: Any, report: Reporter, yaml_names: dict[int, str] | None = None
    ) -> Catalogue:
        records = [{**r, "name": name_of(r)} for r in read_categories(values, report)]
        categories = Categories.from_records(records)
        if yaml_names:
            categories = categories.with_names(yaml_names, report)
        indices = dict(zip(categories.ids, categories.indices, strict=True))
        return cls(records, indices, yaml_names or {})

    @property
    def names(self) -> dict[int, str]:
        return {record["id"]: record["name"] for record in self.records}


@dataclass(frozen=True)
class References:
    """What `categories` and `images` supplied."""

    catalogue: Catalogue | None = None
    catalogue_is_fallback: bool = False  # it only came along with the images
    images: dict[str, Record] | None = None  # by str(image id)
    extra: Record = field(default_factory=dict)
    inputs: list[Path] = field(default_factory=list)


class _Image(TypedDict):
    id: int | str
    file_name: NotRequired[str | None]
    height: NotRequired[int | None]
    width: NotRequired[int | None]


def read_references(request: Request) -> References:
    catalogue, images, extra = None, None, {}
    inputs: list[Path] = []
    if request.images is not None:
        document, catalogue, inputs = _open(request.images, request.split)
        report = Reporter([], "gt", request.images)
        if not document.get("images"):
            raise fatal(report, rules.WRONG_STRUCTURE, "has no list of images.")
        images, extra = read_images(document["images"], report), top_level_extras(document)
    if request.categories is not None and request.categories != request.images:
        catalogue, more = _read_catalogue(request.categories, request.split)
        inputs += more
    return References(catalogue, request.categories is None, images, extra, inputs)


def _read_catalogue(given: Path | list[Any], split: str | None) -> tuple[Catalogue, list[Path]]:
    """From a file or category dicts; with the files that were read."""
    inputs: list[Path] = []
    if isinstance(given, Path):
        _, catalogue, inputs = _open(given, split)
    else:
        report = Reporter([])
        catalogue = Catalogue.of(given, report)
        refuse(report.findings)
    if catalogue is None or not catalogue.records:
        raise PanopticEvalError(f"{given} has no categories.")
    return catalogue, inputs


def read_images(values: Any, report: Reporter) -> dict[str, Record]:
    """An `images` list by str(image id), with all its keys; or raise Refused."""
    try:
        valid = TypeAdapter(list[_Image]).validate_python(values)
    except ValidationError as error:
        for path, problem in problems(error):
            report(rules.WRONG_STRUCTURE, f"{place('images', *path)} {problem}")
        refuse(report.findings)
    images = {str(v["id"]): {**given, **v} for given, v in zip(values, valid, strict=True)}
    if len(images) < len(valid):
        repeated = [key for key, n in Counter(str(v["id"]) for v in valid).items() if n > 1]
        raise fatal(report, rules.WRONG_STRUCTURE, f"images repeats the id {some(repeated)}.")
    return images


def _open(path: Path, split: str | None) -> tuple[Record, Catalogue | None, list[Path]]:
    report, names, inputs = Reporter([], "gt", path), None, [path]
    if is_yaml(path):
        from panopticeval.schema.data_yaml import load_yaml, read_data_yaml

        document = load_yaml(path, report)
        if isinstance(document, dict) and "annotations" not in document:
            return {}, _from_names(document.get("names"), report), inputs
        config = read_data_yaml(path, report)
        names, json_path = config.names, config.locate(path, split, report).annotations
    else:
        json_path = path
    document = read_json(json_path, report.about(json_path), _without_masks)
    if not isinstance(document, dict):
        document = {"categories": document}
    catalogue = None
    if document.get("categories") is not None:
        catalogue = Catalogue.of(document["categories"], report, names)
    refuse(report.findings)
    return document, catalogue, input_files(path)


def _from_names(names: Any, report: Reporter) -> Catalogue:
    """A YAML with `names` and no annotations, as detection datasets have: indices are the ids."""
    pairs = names.items() if isinstance(names, dict) else None
    if pairs is None and not isinstance(names, list):
        raise fatal(report, rules.WRONG_STRUCTURE, "has no names.")
    catalogue = Catalogue.of([{"id": i, "name": n} for i, n in pairs or enumerate(names)], report)
    refuse(report.findings)
    return catalogue


def _without_masks(record: Record) -> Record | None:
    return None if "segments_info" in record or "segmentation" in record else record
