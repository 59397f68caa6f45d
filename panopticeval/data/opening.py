"""The one way in: a truth in any format, and predictions that follow it image for image."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from panopticeval.calls import note_inputs
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Protocol,
    Refused,
    Reporter,
    refuse,
)
from panopticeval.data import pairing, planning
from panopticeval.data.photographs import Photographs, usual_folders
from panopticeval.formats import FOLDERS, FORMATS, READABLE, Format
from panopticeval.formats.folders import LABEL_SUFFIXES
from panopticeval.formats.source import Source
from panopticeval.io.archives import in_archive
from panopticeval.io.files import (
    files_in,
    is_file,
    is_folder,
    is_yaml,
    naming_if_out_of_memory,
    read_start,
)
from panopticeval.schema.options import Missing
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.schema.reading import Reading, flag
from panopticeval.text import some
from panopticeval.typedefs import StrPath

_PARTICULAR = {option for kind in FORMATS.values() for option in kind.options} - {"split"}


def open_truth(
    path: StrPath, reading: Reading, findings: list[Finding], *, with_predictions: bool = False
) -> Source:
    """Open a dataset, or one split of a data.yaml, adding its defects to `findings`.

    Raises Refused only where nothing can be read; that finding is added too.
    """
    path, report = _as_path(path), Reporter(findings, "gt", path)
    reading = reading.at(path)
    _check_options(path, reading, with_predictions)
    if is_yaml(path) and reading.from_format not in FOLDERS:
        from panopticeval.data.yaml_splits import open_split

        source = open_split(path, reading, report, open_files)
    else:
        source = open_files(path, reading, report)
        if reading.from_format not in FOLDERS and reading.image_dir is None:
            source.image_folders = usual_folders(source)
    return prepare(source, reading, findings)


def prepare(source: Source, reading: Reading, findings: list[Finding]) -> Source:
    """Apply to what a format opened the options that all formats share."""
    report, given = source.reporter(findings), None
    if reading.categories is not None or reading.images is not None:
        from panopticeval.data.references import read_references

        given = read_references(reading)
        source.extra, source.inputs = given.extra | source.extra, source.inputs + given.inputs
    if reading.is_prediction:
        source.side = "pred"
    if reading.image_dir is not None:
        if not is_folder(reading.image_dir):  # a typo must not pass for absent photographs
            raise PanopticEvalError(f"There is no folder {reading.image_dir} of photographs.")
        source.image_folders = [reading.image_dir]
    source.split = reading.split or source.split
    source = pairing.choose_images(source, given and given.images, reading.keep_images, report)
    if source.image_folders:
        source.photographs = Photographs(source)
    planning.plan_truth(source, given, reading, report)
    note_inputs(source.files)
    return source


def open_predictions(
    path: StrPath,
    truth: Source,
    reading: Reading,
    findings: list[Finding],
    missing: Missing = "error",
) -> Source:
    """As `open_truth`. `reading` is the truth's; a `places` of -1 marks an absent prediction."""
    own, report = reading.of_predictions().at(_as_path(path)), Reporter(findings, "pred", path)
    if reading.class_dir and not own.class_dir and "class_dir" in FORMATS[own.from_format].options:
        raise PanopticEvalError(
            "--class-dir holds the truth's classes. Name the predicted ones with --pred-class-dir."
        )
    source = open_files(Path(path), own, report)
    source.side, report = "pred", report.about(source.path)
    note_inputs(replace(source).files)
    source.image_folders = []  # the photographs are the truth's
    _check_own_masks(source, truth, own, report)
    source = pairing.follow_truth(source, truth, missing, report)
    _check_own_files(source, truth, own)
    if source.needs_sizes:
        _take_sizes(source, truth)
    planning.plan_predictions(source, truth, own, report)
    return source


def _as_path(given: object) -> Path:
    if not isinstance(given, (str, os.PathLike)):
        raise PanopticEvalError(
            f"Give the path of a file or folder, not a {type(given).__name__}. "
            "PanopticQuality scores masks in memory."
        )
    return Path(given)


def _take_sizes(pred: Source, truth: Source) -> None:
    """From the truth's masks, where it does not list them."""
    from panopticeval.data.batches import read_image

    pred.images = dict(pred.images)
    for at, image_id in enumerate(pred.image_ids):
        if pred.contents[at] is not None and not {"height", "width"} <= pred.image(at).keys():
            shape = listing.runs.shape if (listing := read_image(truth, at)) else (None, None)
            pred.images[str(image_id)] = pred.image(at) | {"height": shape[0], "width": shape[1]}


@contextlib.contextmanager
def all_refusals(findings: list[Finding], protocol: Protocol = "default") -> Iterator[None]:
    """Where opening fails, refuse with every defect found so far, and not only the last."""
    try:
        yield
    except Refused:
        refuse(findings, protocol)
        raise


def open_files(path: Path, reading: Reading, report: Reporter) -> Source:
    """What a format makes of a file, a folder or a ZIP, before any plan."""
    kind, place = FORMATS[reading.from_format], in_archive(path)
    if place is not None and not place.name:
        path = _within_archive(path, is_json=not kind.sign)
    if not kind.sign and is_folder(path):
        what = "is a folder" if place is None else "is not one JSON with its masks"
        raise PanopticEvalError(f"{path} {what}. {_looks_like(path, report)}")
    reader = importlib.import_module(f"panopticeval.formats.{kind.reader}")
    with naming_if_out_of_memory(path):
        return reader.open_source(path, reading, report.about(path))


def _within_archive(archive: Path, *, is_json: bool) -> Path:
    """Its one JSON; or, for a format that is a folder, the folder that was zipped."""
    names = files_in(archive)
    if not is_json:
        tops = {name.rpartition("/")[0].partition("/")[0] for name in names}
        return archive / tops.pop() if len(tops) == 1 else archive
    found = [name for name in names if name.lower().endswith(".json")]
    return archive / found[0] if len(found) == 1 else archive


def _looks_like(folder: Path, report: Reporter) -> str:
    names, option = files_in(folder), report.option("--from")
    if is_file(beside := folder.absolute().with_name(f"{folder.absolute().name}.json")):
        return f"If it holds the masks of {beside}, name that file."
    fitting = next((name for name in FOLDERS if _has_sign(folder, names, FORMATS[name])), None)
    files = [name for name in names if name.count("/") < 2 and re.search(r"\.(json|ya?ml)$", name)]
    if files and fitting in (None, "two-channel", "label-maps"):  # any masks or photographs fit
        return f"Name a file in it, such as {folder / files[0]}. It holds {some(files)}."
    if report.side == "gt" and any(Path(name).stem.endswith("_cp_masks") for name in names):
        return (
            "It looks like Cellpose's. For its truth, pass --from label-maps, --category NAME and "
            "--suffix _masks. For its predictions, add --pred-suffix _cp_masks."
        )
    advice = f"It looks like {fitting}, which {option} {fitting} reads. " if fitting else ""
    if fitting in BENCHMARKS and report.side == "gt":
        advice += f"For its official score, pass --protocol {fitting}. "
    return f"{advice}The formats that are folders: {', '.join(FOLDERS)}."


def _has_sign(folder: Path, names: list[str], kind: Format) -> bool:
    sign, root = re.compile(kind.sign or "", re.IGNORECASE), folder.absolute().as_posix()
    for name in itertools.islice((name for name in names if sign.search(f"{root}/{name}")), 20):
        with contextlib.suppress(OSError):
            if re.search(kind.opening, read_start(folder / name, 4096), re.DOTALL):
                return True
    return False


def _check_options(path: Path, reading: Reading, with_predictions: bool) -> None:
    """Refuse an option that would do nothing."""
    formats = {
        reading.from_format,
        reading.pred_from or reading.other_format or reading.from_format,
    }
    if unknown := formats - set(READABLE):
        raise PanopticEvalError(
            f"There is no format {unknown.pop()!r}. Read: {some(READABLE, 99)}."
        )
    offered = {option for name in formats for option in FORMATS[name].options}
    for name in sorted(reading.given):
        if name.startswith("pred_") and not with_predictions:
            raise PanopticEvalError(f"{flag(name)} describes predictions, but none were given.")
        option = {"pred_dir": "gt_dir"}.get(name, name.removeprefix("pred_"))
        if option in _PARTICULAR and option not in offered:
            fitting = (f"--from {n}" for n, kind in FORMATS.items() if option in kind.options)
            raise PanopticEvalError(f"{flag(name)} needs {' or '.join(fitting)}.")
    files = (path, reading.categories, reading.images)
    has_splits = any(isinstance(file, Path) and is_yaml(file) for file in files)
    if reading.split and not has_splits and "split" not in offered:
        raise PanopticEvalError(f"A split can be chosen only in a data.yaml, not in {path}.")


def _check_own_masks(pred: Source, truth: Source, reading: Reading, report: Reporter) -> None:
    """Loose PNGs beside a prediction may be the truth's own, which would score a perfect 100."""
    if pred.file is None or truth.folder is None or reading.gt_dir is not None:
        return
    path, truths, folder = map(os.path.realpath, (pred.path, truth.path, truth.folder))
    is_shared = pred.folder == pred.path.parent and os.path.realpath(pred.folder) == folder
    if is_shared and path != truths and not set(pred.contents).isdisjoint(truth.contents):
        pred.folder = None
        report(rules.PNG_ABSENT, f"there is no folder {pred.path.with_suffix('')} for its masks.")


def _check_own_files(pred: Source, truth: Source, reading: Reading) -> None:
    """As `_check_own_masks`, for a folder of maps: it may hold the truth's as well."""
    if pred.file is not None or pred.folder is None or truth.folder is None:
        return
    folder, truths = Path(os.path.realpath(pred.folder)), Path(os.path.realpath(truth.folder))
    if not truths.is_relative_to(folder):
        return
    if folder == truths:  # a truth may be scored against itself, where nothing else is meant
        maps = (n for n in files_in(pred.folder) if n.lower().endswith(LABEL_SUFFIXES))
        others = {os.path.splitext(name)[0] for name in set(maps) - set(pred.contents)}
        photographs = set(map(truth.stem, range(len(truth))))
        if reading.pred_suffix or not reading.suffix or others <= photographs:
            return
    for name, own in zip(pred.contents, truth.contents, strict=True):
        if name and own and folder / name == truths / own:
            raise PanopticEvalError(
                f"{pred.folder / name} is the truth's own mask. Name a folder that holds only "
                "predictions. Or choose them by how their names end: --pred-suffix TEXT."
            )
