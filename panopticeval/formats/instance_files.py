"""Read a COCO detection JSON or results list, and group its annotations by image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal, refuse
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.dataset import (
    Classes,
    Dataset,
    ImageReader,
    Masks,
    Numbering,
    each_image,
    top_level_extras,
)
from panopticeval.formats.images import Images
from panopticeval.io.files import collector_paused, read_json
from panopticeval.schema.categories import Categories, read_categories
from panopticeval.schema.coco import CategoryId, ImageEntry
from panopticeval.schema.problems import report_problems
from panopticeval.text import counted, some
from panopticeval.typedefs import Record


class Instance(TypedDict):
    category_id: CategoryId
    iscrowd: NotRequired[bool | None]
    score: NotRequired[Annotated[float, Field(allow_inf_nan=False)] | None]


class _Annotation(Instance):
    image_id: int | str


INSTANCE, _ANNOTATION = TypeAdapter(Instance), TypeAdapter(_Annotation)
Placed = tuple[str, Record]  # an annotation, after its place in the file


def validated(
    records: Iterable[Any], adapter: TypeAdapter[Any], name: str, report: Reporter
) -> list[Placed]:
    """Copies of the records with their values as validated; or raise Refused."""
    placed = []
    for at, record in enumerate(records):
        try:
            valid = adapter.validate_python(record)
            placed.append((f"{name}[{at}]", {**record, **valid}))
        except ValidationError as error:
            report_problems(error, report, name, at)
    refuse(report.findings)
    return placed


def read_instance_file(path: Path, read: ImageReader, about_dataset: Reporter) -> Dataset:
    """An image for each of `images`, or else for each annotated one. Its content, which `read`
    is given, is its annotations."""
    report = Reporter([], about_dataset.side, path)
    document = read_json(path, report)
    if isinstance(document, list):
        document = {"annotations": document}
    records = _annotation_list(document, report)
    categories = Categories.from_records(read_categories(document.get("categories") or [], report))
    listed = read_images(document["images"], report) if document.get("images") else {}
    # detectron2's semantic results name the photograph, and give no image id.
    are_named = not listed and all(map(_has_only_name, records))
    if are_named:
        records = [{"image_id": record.pop("file_name"), **record} for record in records]
    groups = _by_image(records, listed, report, about_dataset)
    if listed:
        ids = [image["id"] for image in listed.values()]
        images = Images(ids, [None] * len(ids), list(listed.values()))
    else:
        ids = [group[0][1]["image_id"] for group in groups.values()]
        names = [*groups] if are_named else list(map(_photograph_of, groups.values()))
        images = Images(ids, [*names], [{}] * len(ids))
    used = {record["category_id"] for group in groups.values() for _, record in group}
    if 0 not in used and _has_project_category(categories.records):
        categories = Categories.from_records(categories.records[1:])
    classes = Classes(categories, "results", used)
    masks = Masks(each_image(read), list(groups.values()), empty=[])
    dataset = Dataset(path, images, masks, classes, extra=top_level_extras(document))
    by_ultralytics = bool(groups) and all(map(_is_stem, groups, images.mask_names))
    return as_validation_run(dataset) if by_ultralytics else dataset


def as_validation_run(results: Dataset) -> Dataset:
    """Results as Ultralytics means them. Every release that names the photographs counts classes
    from 1; of the others, those up to 8.3.47 count from 0."""
    images = results.images
    numbering: Numbering = "from-one" if any(images.mask_names) else "from-zero-or-one"
    names = [name or f"{i}.png" for i, name in zip(images.ids, images.mask_names, strict=True)]
    return replace(
        results,
        images=replace(images, mask_names=[*names]),
        masks=replace(results.masks, keeps_weak=True),
        classes=replace(results.classes, numbering=numbering),
        ids_are_stems=True,
    )


def _annotation_list(document: Any, report: Reporter) -> list[Any]:
    records = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(records, list):
        raise fatal(report, rules.WRONG_STRUCTURE, "has no list of annotations.")
    if records and isinstance(records[0], dict) and "segments_info" in records[0]:
        option = report.own(Option("from_format", "panoptic"))
        remedy = Phrase("Read it with ", option, ".")
        raise fatal(report, rules.WRONG_STRUCTURE, "is panoptic JSON.", remedy)
    if records and all(map(_is_only_a_box, records)):
        export = "Export masks or polygons. A box alone is not a mask."
        raise fatal(report, rules.WRONG_STRUCTURE, "holds only boxes, for detection.", export)
    return records


def _is_only_a_box(record: Any) -> bool:
    return isinstance(record, dict) and "bbox" in record and not record.get("segmentation")


def _by_image(
    records: list[Any], listed: dict[str, Record], report: Reporter, about_dataset: Reporter
) -> dict[str, list[Placed]]:
    groups: dict[str, list[Placed]] = {key: [] for key in listed}
    with collector_paused():
        for placed in validated(records, _ANNOTATION, "annotations", report):
            groups.setdefault(str(placed[1]["image_id"]), []).append(placed)
    unlisted = sorted(groups.keys() - listed.keys()) if listed else []
    if unlisted:
        count = counted(sum(len(groups.pop(key)) for key in unlisted), "annotation")
        message = f"{count} left out, since the list of images lacks {some(unlisted)}."
        about_dataset(rules.INPUT_UNUSED, message)
    return groups


def _photograph_of(group: list[Placed]) -> str | None:
    """Ultralytics names the photograph in each result."""
    names = {str(record.get("file_name")) for _, record in group}
    name = group[0][1].get("file_name")
    return name if isinstance(name, str) and len(names) == 1 else None


def _is_stem(image_id: str, photograph: str | None) -> bool:
    return photograph is not None and Path(photograph).stem.lstrip("0") == image_id.lstrip("0")


def _has_only_name(record: Any) -> bool:
    return (
        type(record) is dict and "image_id" not in record and type(record.get("file_name")) is str
    )


def _has_project_category(records: Sequence[Record]) -> bool:
    """Roboflow lists the project as category 0, often under the name of a real one."""
    if len(records) < 2 or (records[0]["id"], records[0].get("supercategory")) != (0, "none"):
        return False
    return all(record.get("supercategory") == records[0].get("name") for record in records[1:])


def read_images(values: Any, report: Reporter) -> dict[str, Record]:
    """An `images` list by str(image id), with all its keys; or raise Refused."""
    try:
        valid = TypeAdapter(list[ImageEntry]).validate_python(values)
    except ValidationError as error:
        report_problems(error, report, "images")
        refuse(report.findings)
    images = {str(v["id"]): {**given, **v} for given, v in zip(values, valid, strict=True)}
    if len(images) < len(valid):
        repeated = [key for key, n in Counter(str(v["id"]) for v in valid).items() if n > 1]
        raise fatal(report, rules.WRONG_STRUCTURE, f"images repeats the id {some(repeated)}.")
    return images
