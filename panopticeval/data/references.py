"""Categories and images that one file supplies for another."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, fatal, refuse
from panopticeval.formats.dataset import top_level_extras
from panopticeval.formats.instance_files import read_images
from panopticeval.formats.name_lists import is_name_list, read_name_list
from panopticeval.formats.reading import Reading
from panopticeval.io.files import is_yaml, read_json
from panopticeval.schema.categories import Categories, read_categories
from panopticeval.typedefs import Record, StrPath


class References(NamedTuple):
    """What the options `categories` and `images` supplied."""

    categories: Categories | None
    images: dict[str, Record] | None  # by str(image id)
    extra: Record
    inputs: list[StrPath]
    unevaluated: dict[int, str]  # classes that are void


def read_references(reading: Reading) -> References:
    categories, images, extra = None, None, {}
    inputs: list[StrPath] = []
    document: Record = {}
    if reading.images is not None:
        document, categories = _open(reading.images, reading.split, inputs)
        report = Reporter([], "gt", reading.images)
        if not document.get("images"):
            raise fatal(report, rules.WRONG_STRUCTURE, "has no list of images.")
        images, extra = read_images(document["images"], report), top_level_extras(document)
    given = reading.categories
    if given is not None and given != reading.images:
        if is_name_list(given):
            categories = read_name_list(given).categories
        elif isinstance(given, Path):
            document, categories = _open(given, reading.split, inputs)
        else:
            categories = Categories.of(given)
        if not categories:
            raise PanopticEvalError(f"{given} has no categories.")
    return References(categories, images, extra, inputs, _mapillary(document)[1])


def _open(path: Path, split: str | None, inputs: list[StrPath]) -> tuple[Record, Categories | None]:
    report, names, json_path = Reporter([], "gt", path), None, path
    if is_yaml(path):
        from panopticeval.formats.yaml_config import locate, named_paths, read_data_yaml
        from panopticeval.io.yaml_files import load_yaml

        document = load_yaml(path, report)
        if isinstance(document, dict) and "annotations" not in document:
            # As detection datasets have: the indices are the ids.
            if not isinstance(document.get("names"), (dict, list)):
                raise fatal(report, rules.WRONG_STRUCTURE, "has no names.")
            return {}, Categories.of(document["names"])
        config = read_data_yaml(path, report)
        names, json_path = config.names, locate(config, path, split, report).annotations
        inputs += named_paths(config, path)
    inputs.append(json_path.with_suffix(""))
    document = read_json(json_path, report.about(json_path), _without_masks)
    if not isinstance(document, dict):
        document = {"categories": document}
    categories = None
    records, _ = _mapillary(document)
    if records:
        document["categories"] = records
    if document.get("categories") is not None:
        categories = Categories.from_records(read_categories(document["categories"], report))
        categories = categories.with_names(names, report) if names else categories
    refuse(report.findings)
    return document, categories


def _mapillary(document: Record) -> tuple[list[Record], dict[int, str]]:
    """Of Mapillary's config.json: the labels that are evaluated, and the names of the others."""
    labels = document.get("labels")
    if not isinstance(labels, list) or not all(
        isinstance(label, dict) and {"readable", "instances"} <= label.keys() for label in labels
    ):
        return [], {}
    records, others = [], {}
    for index, label in enumerate(labels):
        if label.get("evaluate", True):
            more = {"supercategory": label.get("name"), "color": label.get("color")}
            record = {"id": index, "name": label["readable"], "isthing": label["instances"]}
            records.append(record | {key: value for key, value in more.items() if value})
        else:
            others[index] = str(label["readable"])
    return records, others


def _without_masks(record: Record) -> Any:
    return None if "segments_info" in record or "segmentation" in record else record
