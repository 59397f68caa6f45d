"""What the masks and photographs of a converted dataset are called."""

from __future__ import annotations

from dataclasses import replace

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import Images, normal_name
from panopticeval.io.files import is_folder
from panopticeval.text import counted, some


def with_masks_apart(images: Images) -> Images:
    """Masks are named after their photographs, or after the image ids where two would clash."""
    if _clash(images) is None:
        return images
    images = replace(images, mask_names=[f"{image_id}.png" for image_id in images.ids])
    clash = _clash(images)
    if clash is not None:
        both = " and ".join(str(images.ids[at]) for at in clash)
        name = f"{images.stem(clash[0])}.png"
        raise PanopticEvalError(f"Images {both} would both be written to {name}.")
    return images


def _clash(images: Images) -> tuple[int, int] | None:
    owners: dict[str, int] = {}
    for at in range(len(images)):
        # Names that differ only in case are one file on macOS and Windows.
        owner = owners.setdefault(normal_name(images.stem(at)).casefold(), at)
        if owner != at:
            return owner, at
    return None


def with_found_names(dataset: Dataset, report: Reporter) -> Images:
    """Its images, each with the `file_name` under which its photograph was found."""
    images = dataset.images
    if images.videos or not any(map(is_folder, dataset.image_folders)):
        return images
    records, absent = list(images.records), []
    for at, record in enumerate(images.records):
        name = dataset.photograph_name(at)
        if name is not None:
            records[at] = record | {"file_name": name}
        elif "file_name" not in record:
            absent.append(images.stem(at))
    if absent:
        message = f"has no photograph for {counted(len(absent), 'mask')}: {some(absent)}."
        report.about(dataset.image_folders[0])(rules.INPUT_UNUSED, message)
    return replace(images, records=records)
