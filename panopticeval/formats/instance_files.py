"""Read a COCO detection JSON or results list, and group its annotations by image."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, refuse
from panopticeval.data.references import Catalogue, read_images
from panopticeval.formats.source import Picture, top_level_extras
from panopticeval.io.files import collector_paused, fatal, read_json
from panopticeval.schema.coco import CategoryId, problems
from panopticeval.text import counted, place, some
from panopticeval.typedefs import Record


class Instance(TypedDict):
    category_id: CategoryId
    iscrowd: NotRequired[bool | None]
    score: NotRequired[Annotated[float, Field(allow_inf_nan=False)] | None]


class _Annotation(Instance):
    image_id: int | str


INSTANCE, _ANNOTATION = TypeAdapter(Instance), TypeAdapter(_Annotation)
Placed = tuple[str, Record]  # an annotation, after its place in the file


class InstanceFile(NamedTuple):
    annotations: dict[str, list[Placed]]  # by str(image id)
    images: dict[str, Record] | None
    catalogue: Catalogue | None
    extra: Record

    @property
    def used_categories(self) -> set[int]:
        return {record["category_id"] for group in self.annotations.values() for _, record in group}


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
            for path, problem in problems(error):
                report(rules.WRONG_STRUCTURE, f"{place(name, at, *path)} {problem}")
    refuse(report.findings)
    return placed


def read_instance_file(path: Path) -> InstanceFile:
    report = Reporter([], "gt", path)
    document = read_json(path, report)
    document = {"annotations": document} if isinstance(document, list) else document
    records = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(records, list):
        raise fatal(report, rules.WRONG_STRUCTURE, "has no list of annotations.")
    if records and isinstance(records[0], dict) and "segments_info" in records[0]:
        raise fatal(report, rules.WRONG_STRUCTURE, "is panoptic JSON, not a list of instances.")
    catalogue = Catalogue.of(document["categories"], report) if document.get("categories") else None
    images = read_images(document["images"], report) if document.get("images") else None
    annotations: dict[str, list[Placed]] = {}
    with collector_paused():
        for placed in validated(records, _ANNOTATION, "annotations", report):
            annotations.setdefault(str(placed[1]["image_id"]), []).append(placed)
    return InstanceFile(annotations, images, catalogue, top_level_extras(document))


def pictures_of(
    annotations: Mapping[str, list[Placed]], images: Mapping[str, Record] | None, report: Reporter
) -> list[Picture]:
    """A picture for each of `images`, or else for each annotated image. Its content is its
    annotations."""
    if images is None:
        report(rules.IMAGES_UNKNOWN, "only images that have a result are written.")
        return [Picture(group[0][1]["image_id"], {}, group) for group in annotations.values()]
    report_unlisted_images(annotations, images, report)
    return [Picture(image["id"], image, annotations.get(key, [])) for key, image in images.items()]


def report_unlisted_images(
    annotations: Mapping[str, list[Placed]], listed: Iterable[str], report: Reporter
) -> None:
    if unlisted := sorted(annotations.keys() - set(listed)):
        count = counted(sum(len(annotations[key]) for key in unlisted), "annotation")
        message = f"{count} left out, since the list of images lacks {some(unlisted)}."
        report(rules.INPUT_UNUSED, message)
