"""What we read, but panopticapi, and so an official server, fails on or misreads."""

from __future__ import annotations

import json

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.data.pairing import Pairing
from panopticeval.formats.coco_panoptic.json_file import PanopticFile
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import open_binary
from panopticeval.io.png.container import GREY, GREY_ALPHA, PALETTE
from panopticeval.text import some
from panopticeval.tools.validate.records import ids_by_image, listed
from panopticeval.typedefs import ImageId

_COLOUR_TYPE_AT = 25
_NOT_RGB = {GREY: "grey", GREY_ALPHA: "grey and alpha", PALETTE: "palette"}
_MOST_FOR_PILLOW = 178_956_970  # twice its default MAX_IMAGE_PIXELS


def unless_plain_utf8(file: PanopticFile) -> str | None:
    """The JSON's encoding, if it is not UTF-8 without a byte-order mark."""
    with open_binary(file.path) as stream:
        encoding = json.detect_encoding(stream.read(4))
    named = {"utf-8": None, "utf-8-sig": "UTF-8 with a byte-order mark (BOM)"}
    return named.get(encoding, encoding.upper())


def check_json(file: PanopticFile, report: Reporter) -> None:
    if encoding := unless_plain_utf8(file):
        report(rules.UNPORTABLE_JSON, f"is in {encoding}.")
    if isinstance(file.document, list):
        report(rules.UNPORTABLE_JSON, 'is a bare list, not {"annotations": [...]}.')
    for image_id, name in zip(file.image_ids, file.written_names, strict=True):
        if name and "\\" in name:
            report(rules.UNPORTABLE_JSON, f"file_name {name!r} has a backslash.", image_id)
    for image_id, ids in ids_by_image(file.segments, file.details.rows["quoted"], file.image_ids):
        message = f"a number is quoted for id {some(ids)}."
        report(rules.UNPORTABLE_JSON, message, image_id, case="quoted")


def check_truth_types(file: PanopticFile, report: Reporter) -> None:
    written = file.document.get("categories") if isinstance(file.document, dict) else None
    quoted = [
        record.get("id")
        for record in (written if isinstance(written, list) else ())
        if isinstance(record, dict) and str in (type(record.get("id")), type(record.get("isthing")))
    ]
    if quoted:
        message = f"id or isthing is quoted in the categories {some(quoted)}."
        report(rules.UNPORTABLE_JSON, message, case="quoted")
    for image_id in file.image_ids if file.videos is None else ():
        own = file.images.get(str(image_id), {}).get("id", image_id)
        if own != image_id:
            message = f"is {own!r} in images but {image_id!r} in annotations."
            report(rules.UNPORTABLE_JSON, message, image_id)


def unless_rgb(path: str) -> str | None:
    """What a mask is, if not RGB or RGBA. It has been read, so its header is sound."""
    with open_binary(path) as file:
        return _NOT_RGB.get(file.read(_COLOUR_TYPE_AT + 1)[-1])


def check_png(path: str, shape: tuple[int, ...], image_id: ImageId, report: Reporter) -> None:
    if kind := unless_rgb(path):
        report(rules.UNPORTABLE_PNG, f"is a {kind} PNG, not an RGB one.", image_id, case=kind)
    if (pixels := shape[0] * shape[1]) > _MOST_FOR_PILLOW:
        message = f"has {pixels:,} pixels; Pillow opens {_MOST_FOR_PILLOW:,} at most."
        report(rules.UNPORTABLE_PNG, message, image_id)


def check_spellings(dataset: Dataset, report: Reporter) -> None:
    images = dataset.images
    for image_id, given, real in zip(
        images.ids, images.mask_names, dataset.masks.contents, strict=True
    ):
        if given != real:
            message = f"file_name {given!a} is spelled {real!a} in its folder."
            report(rules.UNPORTABLE_JSON, message, image_id)


def check_submission(pairing: Pairing, report: Reporter, *, folder_given: bool) -> None:
    truth, predictions = pairing.truth, pairing.pred
    file, videos, previous = predictions.file, truth.images.videos, dict[ImageId, int]()
    if file is None:
        return
    for at, annotation in enumerate(pairing.positions.tolist()):
        if annotation < 0:
            continue
        image_id, own = truth.images.ids[at], file.image_ids[annotation]
        if own != image_id:
            message = f"image_id is {own!r} here but {image_id!r} in the truth."
            report(rules.UNPORTABLE_SUBMISSION, message, image_id)
        if videos is not None:  # VIPSeg's script pairs frames by position
            if annotation < previous.get(videos[at], -1):
                report(rules.UNPORTABLE_SUBMISSION, "comes before an earlier frame.", image_id)
            previous[videos[at]] = annotation
    if predictions.masks.folder == file.path.parent and not folder_given:
        message = f"its masks lie beside it, not in {file.path.stem}/."
        report(rules.UNPORTABLE_SUBMISSION, message)
    _check_raw_ids(file, pairing, report)


def _check_raw_ids(file: PanopticFile, pairing: Pairing, report: Reporter) -> None:
    predictions = pairing.pred
    written = file.segments.take(pairing.positions).rows["category"]
    written, first = np.unique(written, return_index=True)
    categories = predictions.categories
    for own, position in zip(written, listed(predictions).rows["category"][first], strict=True):
        if position >= 0 and own != categories.ids[position]:
            name, raw = categories.names[position], categories.ids[position]
            message = f"its category ids are not the truth's: {name!r} is {own} here, not {raw}."
            report(rules.UNPORTABLE_SUBMISSION, message)
            return
