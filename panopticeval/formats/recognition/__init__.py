"""What a path holds: its format, where in it the annotations are, and its splits.

The table of formats gives each one's marks. Nothing here reads more than a sample of the files.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, OtherPath, Phrase
from panopticeval.formats import FORMATS, NATIVE
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Found, Reading
from panopticeval.formats.recognition import documents
from panopticeval.io.files import is_file, is_folder, is_yaml
from panopticeval.schema.protocol_table import BENCHMARKS

_LABEL_IMAGES = (".png", ".tif", ".tiff", ".npy", ".npz")
_SIDE_FILES = ("meta.json", "_classes.csv", "label_colors.txt", "labelmap.txt", "classes.txt")
_ONLY_FOLDERS = ("yolo", "step", "bdd100k", "semantickitti", "nuscenes", "object-masks")
_FAR = 8 << 20
_PICTURES = (".jpg", ".jpeg", ".bmp", ".gif", ".webp")


def recognise(
    path: Path,
    reading: Reading,
    report: Reporter,
    truth: Dataset | None = None,
    *,
    is_second: bool = False,
) -> Found:
    """For predictions, give their `truth`. They, and any other second input, are in the format
    that was named for the first only where they fit it."""
    if reading.found is not None and path in (reading.found.given, reading.found.path):
        return reading.found
    asked = reading.from_format or reading.benchmark
    is_listing = path.suffix.lower() in (".json", ".yaml", ".yml")
    if reading.for_benchmark and is_listing and not BENCHMARKS[reading.format_name].is_layered:
        asked, reading = None, reading.with_options(from_format=None)  # its own files are neither
    is_inherited = is_second or (report.side == "pred" and not reading.pred_from)
    if asked is not None and (asked == reading.benchmark or not is_inherited):
        found = _as_asked(path, asked, reading, report)
    elif is_folder(path):
        found = _of_folder(path, reading, report, truth)
    else:
        found = _of_file(path, reading, report, truth)
    return _with_plain_name(found, reading, report, truth)


def _as_asked(path: Path, name: str, reading: Reading, report: Reporter) -> Found:
    if FORMATS[name].is_folder or not is_folder(path):
        return Found(path, name, path)
    found = _of_folder(path, reading.with_options(from_format=name), report, None)
    if FORMATS[found.format_name].is_folder:
        option = report.own(Option("from_format", found.format_name))
        cause = f"{path} is a folder without {name} annotations."
        raise PanopticEvalError(cause, Phrase("To read what it holds, pass ", option, "."))
    return found._replace(format_name=name)


def _of_folder(path: Path, reading: Reading, report: Reporter, truth: Dataset | None) -> Found:
    from panopticeval.formats.recognition.folders import recognise_folder

    beside = Path(f"{path}.json")
    is_open = reading.from_format in (None, NATIVE) and path.suffix.lower() != ".zip"
    if is_open and is_file(beside) and b'"segments_info"' in documents.text_of(beside):
        return Found(path, NATIVE, beside)
    found = recognise_folder(path, reading, report, truth)
    if found is not None:
        return found
    alike = _format_of_truth(reading, truth)
    if alike is not None and FORMATS[alike].is_folder:
        return Found(path, alike, path)  # a model that found nothing may have written nothing
    raise _unknown(f"{path} holds no annotations in a format that is recognised.", report)


def _of_file(path: Path, reading: Reading, report: Reporter, truth: Dataset | None) -> Found:
    suffix, alike = path.suffix.lower(), _format_of_truth(reading, truth)
    if not (suffix or os.path.lexists(path)):
        raise PanopticEvalError(f"There is no file or folder {path}.")
    if not is_file(path):
        return Found(path, reading.from_format or NATIVE, path)  # its reader says so
    text = documents.text_of(path)
    name = documents.format_of(path, text)
    count = documents.HEAD
    while name is None and suffix in (".json", ".xml") and count <= len(text) < _FAR:
        count *= 8  # something long may stand before its marks
        text = documents.text_of(path, count)
        name = documents.format_of(path, text)
    if name is not None:
        if alike and not is_yaml(path) and name != NATIVE and _fits(text, alike):
            name = reading.from_format or name
        return Found(path, name, path)
    from panopticeval.formats.recognition import folders, unread

    if suffix in _LABEL_IMAGES and reading.from_format and reading.format.is_folder:
        # The truth's format is only inherited, so a file whose content shows another is not in it.
        own = folders.format_by_sign(path) if truth and is_folder(truth.path) else None
        if own is not None and FORMATS[own].opening and own not in _ONLY_FOLDERS:
            return Found(path, own, path)
        return Found(path, reading.from_format, path)
    if path.name in _SIDE_FILES:
        found = folders.recognise_folder(path.parent, reading, report, truth)
        if found is not None:
            return found._replace(given=path)
    name = folders.format_by_sign(path)
    if name in _ONLY_FOLDERS:
        remedy = Phrase("Name its folder: ", OtherPath(report.side, path, path.parent), ".")
        raise PanopticEvalError(f"{path} is one file of a dataset in the format {name}.", remedy)
    if name is not None:
        return Found(path, name, path)
    refusal = unread.refusal_of(path, text)
    if refusal is not None:
        raise refusal
    if suffix in _LABEL_IMAGES:
        from panopticeval.formats.recognition.loose_images import MaskFiles, how_to_read

        name, options = how_to_read(MaskFiles([path], "", False), reading, report, truth)
        return Found(path, name, path, options=options)
    if suffix in _PICTURES:
        raise PanopticEvalError(
            f"{path} is a picture. Masks are read from PNG, TIFF and NumPy files."
        )
    if _is_foreign(path, text):
        raise _unknown(f"{path} is not in a format that is recognised.", report)
    # It is empty or damaged, so a reader has more to say.
    return Found(path, alike if alike and not FORMATS[alike].is_folder else NATIVE, path)


def _fits(text: bytes, name: str) -> bool:
    marks = FORMATS[name].marks
    return bool(marks) and documents.has_marks(text, marks)


def _format_of_truth(reading: Reading, truth: Dataset | None) -> str | None:
    return truth.found.format_name if truth and truth.found else reading.from_format


def _is_foreign(path: Path, text: bytes) -> bool:
    """Whether it is something other than a COCO file or data.yaml with a defect."""
    if is_yaml(path):
        return False
    if not re.match(rb"\s*[\[{]", text):
        return path.suffix.lower() in (".xml", ".csv", ".tsv", ".txt")
    has_keys = re.search(rb'"\s*:', text) is not None
    return has_keys and not re.search(rb'"(annotations|images|categor\w+|image_id)"\s*:', text)


def _unknown(cause: str, report: Reporter) -> PanopticEvalError:
    option = report.own(Option("from_format"))
    formats = f"The formats that are read: {', '.join(sorted(FORMATS))}."
    return PanopticEvalError(cause, formats, Phrase("If it is one, name it with ", option, "."))


def _with_plain_name(
    found: Found, reading: Reading, report: Reporter, truth: Dataset | None
) -> Found:
    """Label maps that were asked for by name, with no word on their classes."""
    if "divisor" not in FORMATS[found.format_name].options or found.options:
        return found
    from panopticeval.formats.recognition import loose_images
    from panopticeval.formats.recognition.survey import survey

    if not loose_images.SAYS_WHERE_CLASSES_ARE.isdisjoint(reading.options):
        return found
    files = survey(found.path) if is_folder(found.path) else [found.path]
    images = [file for file in files if file.suffix.lower() in _LABEL_IMAGES]
    folder = found.path if is_folder(found.path) else found.path.parent
    kinds = loose_images.kinds_of_masks(folder, images, reading.suffix)
    masks = loose_images.MaskFiles(images, "", False)
    if not images:
        return found._replace(options={"category": loose_images.PLAIN_NAME})  # its reader says so
    if kinds and is_folder(found.path):
        masks = loose_images.one_kind(found.given, kinds, report)
    reading = reading.with_options(from_format=found.format_name)
    _, options = loose_images.how_to_read(masks, reading, report, truth)
    if masks.ending and not reading.suffix:
        options["suffix"] = masks.ending
    if masks.is_named_so and not found.splits:
        return found._replace(path=masks.folder, options=options)
    return found._replace(options=options)
