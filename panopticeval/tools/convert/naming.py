"""What the masks and photographs of a converted dataset are called."""

from __future__ import annotations

from dataclasses import replace

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.source import Source
from panopticeval.io.files import is_folder
from panopticeval.text import counted, some


def name_masks_apart(source: Source) -> Source:
    """Masks are named after their photographs, or after the image ids where two would clash."""
    if _clash(source) is None:
        return source
    source = replace(source, mask_names=[f"{image_id}.png" for image_id in source.image_ids])
    if clash := _clash(source):
        both = " and ".join(str(source.image_ids[at]) for at in clash)
        raise PanopticEvalError(
            f"Images {both} would both be written to {source.stem(clash[0])}.png."
        )
    return source


def _clash(source: Source) -> tuple[int, int] | None:
    owners: dict[str, int] = {}
    for at in range(len(source)):
        # Names that differ only in case are one file on macOS and Windows.
        if (owner := owners.setdefault(source.stem(at).casefold(), at)) != at:
            return owner, at
    return None


def name_photographs(source: Source, report: Reporter) -> Source:
    """Give each image the `file_name` under which its photograph was found."""
    if source.videos or not any(map(is_folder, source.image_folders)):
        return source
    images, absent = dict(source.images), []
    for at, image_id in enumerate(source.image_ids):
        if (name := source.photograph_name(at)) is not None:
            images[str(image_id)] = source.image(at) | {"file_name": name}
        elif "file_name" not in source.image(at):
            absent.append(source.stem(at))
    if absent:
        message = f"has no photograph for {counted(len(absent), 'mask')}: {some(absent)}."
        report.about(source.image_folders[0])(rules.INPUT_UNUSED, message)
    return replace(source, images=images)
