"""Which dataset a folder holds, and where in it that lies."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, Option, OtherPath, Phrase
from panopticeval.formats import FORMATS, NATIVE, Format
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.mask_folders import LABEL_SUFFIXES
from panopticeval.formats.reading import Found, Reading
from panopticeval.formats.recognition import documents, unread
from panopticeval.formats.recognition.survey import is_split_folder, split_in, spread, survey
from panopticeval.io.files import first_folder, is_folder, is_yaml
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import some

_DOCUMENTS = (".json", ".xml", ".yaml", ".yml")
_TEXTS = (".json", ".geojson", ".ndjson", ".xml", ".txt", ".csv", ".roi")
_PARTS_OF_A_DATASET = ("annotations", "ann", "labels", "SegmentationObject")
_LOSSY_MASK = re.compile(r"(?i)(mask|label).*\.jpe?g$")
_TRIED = 12  # files of one folder or dataset, before it is taken not to be of a format
_OFFERED = 8
_BY_SIGN = {
    name: kind for name, kind in FORMATS.items() if kind.sign and not (kind.by_pixels or kind.marks)
}

Places = dict[str, list[Path]]  # by format: each file or folder that is a dataset, or a split


def recognise_folder(
    folder: Path, reading: Reading, report: Reporter, truth: Dataset | None
) -> Found | None:
    """None if it holds nothing that is known. `reading.from_format` is preferred, if it fits."""
    try:
        return _search(folder, reading, report, truth)
    except _SeveralError as several:
        raise _ask_which(folder, several.places, several.together, report, truth) from None


@dataclass
class _SeveralError(Exception):
    places: list[Path]
    together: str | None = None  # the format that could read them all as one dataset


def _search(
    folder: Path, reading: Reading, report: Reporter, truth: Dataset | None
) -> Found | None:
    files, preferred = survey(folder), reading.from_format
    places = _documents(files, report)
    files = _without_panoptic_masks(files, places.get(NATIVE, []))
    if preferred and _fits_named(folder, files, reading, truth):
        return Found(folder, preferred, folder)
    if preferred in places:
        return _placed(folder, preferred, places[preferred])
    homes = {name: list(map(_home, own)) for name, own in places.items()}
    for name, kind in _BY_SIGN.items():
        signed = _signed(folder, files, kind)
        # A data.yaml without labels only names the classes of something else.
        places[name] = _described(list(signed), places.get(name, []), signed)
        homes[name] = [
            _home(place) if is_yaml(place) else _home_of(signed[place]) for place in places[name]
        ]
    places = {name: own for name, own in places.items() if own}
    if report.side == "gt":
        places = _without_models_output(places)
    may_be_maps = bool(reading.divisor) and places.keys() == {"cityscapes"}
    if may_be_maps and report.side == "gt" and not (reading.categories or reading.images):
        raise _ask_whose_classes(folder)
    if places and not may_be_maps:
        name = _first_format(folder, places, homes)
        placed = _placed(folder, name, places[name])
        is_unnamed = name == "yolo" and not is_yaml(placed.path) and reading.categories is None
        return _with_names_above(placed) if is_unnamed and report.side == "gt" else placed
    if preferred in BENCHMARKS:  # predictions need not be named as its truth is
        return Found(folder, preferred, folder)
    found = _loose_images(folder, files, reading, report, truth)
    if found is None and not preferred:  # one document may lie among a million photographs
        places = _documents(survey(folder, only=(".json", ".xml")), report)
        for name, own in places.items():
            return _placed(folder, name, own)
    return found


def _ask_whose_classes(folder: Path) -> PanopticEvalError:
    as_cityscapes = Option("from_format", "cityscapes")
    return PanopticEvalError(
        Phrase(f"{folder} is named as Cityscapes is, which takes no ", Option("divisor"), "."),
        Phrase("If it is Cityscapes, pass ", as_cityscapes, "."),
        Phrase("If it has classes of its own, list them with ", Option("categories", FILE), "."),
    )


def format_by_sign(file: Path) -> str | None:
    """Of one file out of a format that is a folder."""
    fitting = (name for name, kind in _BY_SIGN.items() if _signed(file.parent, [file], kind))
    return next(fitting, None)


def _fits_named(folder: Path, files: list[Path], reading: Reading, truth: Dataset | None) -> bool:
    """Any PNG fits label maps, so another format's sign wins, unless the truth has it too."""
    kind = FORMATS[reading.from_format]
    if not _signed(folder, files, kind):
        return False
    if not kind.by_pixels or truth is None or not is_folder(truth.path):
        return True
    others = [other for other in _BY_SIGN.values() if _signed(folder, files, other)]
    if reading.suffix and any(file.stem.endswith(reading.suffix) for file in files):
        others = [other for other in others if "suffix" in other.options]
    return all(_signed(truth.path, survey(truth.path), other) for other in others)


def _documents(files: Sequence[Path], report: Reporter) -> Places:
    """The files that are a dataset each. A truth's data.yaml stands for the files below it."""
    places: Places = {}
    misses: dict[Path, int] = {}
    for file in files:
        if file.suffix.lower() not in _DOCUMENTS or misses.get(file.parent, 0) > _TRIED:
            continue
        text = documents.text_of(file)
        name = documents.format_of(file, text) or (NATIVE if _has_masks(file, text) else None)
        if name is None:
            misses[file.parent] = misses.get(file.parent, 0) + 1
        else:
            places.setdefault(name, []).append(file)
    if NATIVE in places:
        yamls = list(filter(is_yaml, places[NATIVE]))
        jsons = [file for file in places.pop(NATIVE) if file not in yamls]
        own = _described(yamls + jsons, yamls, {}) if report.side == "gt" else jsons
        places = ({NATIVE: own} if own else {}) | places
    return places


def _has_masks(file: Path, text: bytes) -> bool:
    """X.json beside X/ is panoptic, though it may be too empty or damaged to show that."""
    may_be_coco = file.suffix == ".json" and (b'"annotations"' in text or not text)
    return may_be_coco and is_folder(file.with_suffix("")) and not unread.refusal_of(file, text)


def _described(
    places: list[Path], yamls: list[Path], files: Mapping[Path, list[Path]]
) -> list[Path]:
    """With each place whose `files` lie beside or below a data.yaml replaced by that."""
    yamls = sorted(yamls, key=lambda file: -len(file.parts))
    described = []
    for place in places:
        inner = files.get(place, [place])[0]
        above = [file for file in yamls if inner.is_relative_to(file.parent)]
        nearest = [file for file in above if file.parent == above[0].parent]
        usual = [file for file in nearest if file.name == "data.yaml"]
        described += usual or nearest or [place]
    return list(dict.fromkeys(described))


def _without_panoptic_masks(files: list[Path], jsons: list[Path]) -> list[Path]:
    folders = {file.with_suffix("") for file in jsons}
    return [file for file in files if folders.isdisjoint(file.parents)] if folders else files


def _signed(folder: Path, files: Sequence[Path], kind: Format) -> dict[Path, list[Path]]:
    """The files that have the format's sign, by the folder of their dataset or split."""
    if kind.sign is None:
        return {}
    sign, start = re.compile(kind.sign, re.IGNORECASE), len(folder.as_posix())
    above = Path(os.path.abspath(folder)).as_posix()
    marked: dict[Path, list[Path]] = {}
    for file in files:
        within = file.as_posix()[start:] if folder.parts else f"/{file.as_posix()}"
        found = sign.search(above + within)
        if found is None:
            continue
        if "root" not in sign.groupindex or found.start("root") < 0:
            place = _split_folder(folder, file)
        elif found.start("root") >= len(above):
            place = folder / (above + within)[len(above) + 1 : found.start("root")]
        else:
            continue  # the folder is only a part of such a dataset
        marked.setdefault(place, []).append(file)
    signed = {place: own for place, own in marked.items() if _opens_so(spread(own, _TRIED), kind)}
    # Photographs may be laid out and named as their masks are.
    return {place: own for place, own in signed.items() if place.parent.name != "images"} or signed


def _opens_so(files: Iterable[Path], kind: Format) -> bool:
    for file in files:
        is_text = file.suffix.lower() in (".json", ".txt")
        start = documents.text_of(file) if is_text else documents.start_of(file, 4096)
        if re.search(kind.opening, start, re.DOTALL):
            return True
    return False


def _split_folder(folder: Path, file: Path) -> Path:
    parts = file.parent.relative_to(folder).parts
    depths = [depth for depth, part in enumerate(parts, 1) if is_split_folder(part)]
    return folder.joinpath(*parts[: depths[-1]]) if depths else folder


def _without_models_output(places: Places) -> Places:
    """Results lists are often kept beside the dataset that they are of."""
    datasets: Places = {}
    for name, own in places.items():
        for place in own:
            is_json = name != NATIVE and place.suffix.lower() == ".json"
            if not (is_json and documents.is_results_list(documents.text_of(place))):
                datasets.setdefault(name, []).append(place)
    return datasets or places


def _first_format(folder: Path, places: Places, homes: Places) -> str:
    """Of one dataset in several formats, the one that says most. Those apart may be unrelated."""
    names = [name for name in FORMATS if name in places]
    for name in names[1:]:
        pairs = itertools.product(homes[names[0]], homes[name])
        if not any(one.is_relative_to(two) or two.is_relative_to(one) for one, two in pairs):
            choices = []
            for each in names:
                choices += places[each] if folder not in places[each] else homes[each]
            raise _SeveralError(choices)
    return names[0]


def _home(file: Path) -> Path:
    """The folder of the dataset that a file of annotations belongs to."""
    parts = file.parent.parts
    usual = [at for at, part in enumerate(parts) if part in _PARTS_OF_A_DATASET]
    return Path(*parts[: usual[-1]]) if usual and usual[-1] >= len(parts) - 2 else file.parent


def _home_of(files: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(list(map(_home, files))))


def _placed(folder: Path, name: str, places: list[Path]) -> Found:
    """One dataset, or the splits of one."""
    if name in BENCHMARKS or folder in places:  # a benchmark's reader knows its own splits
        return Found(folder, name, folder)
    if len(places) == 1 and is_yaml(places[0]):
        return Found(folder, name, places[0])
    within = [place.relative_to(folder).as_posix() for place in places]
    splits = {split_in(text) or "": place for text, place in zip(within, places, strict=True)}
    if len(places) == 1:
        is_split = is_split_folder(places[0].name)
        return Found(folder, name, places[0], splits if is_split else {})
    if "" in splits or len(splits) < len(places) or any(map(is_yaml, places)):
        reads_several = FORMATS[name].marks and FORMATS[name].is_folder
        raise _SeveralError(places, name if reads_several else None)
    shared = Path(os.path.commonpath(places))
    if _reads_splits(name, [place.relative_to(shared) for place in places]):
        return Found(folder, name, shared)
    order = [split for split in ("train", "val", "test") if split in splits]
    return Found(folder, name, folder, {split: splits[split] for split in order})


def _with_names_above(found: Found) -> Found:
    """One split of a YOLO dataset has its names in the data.yaml of the whole."""
    for above in ("..", "../.."):
        for folder in first_folder(found.given, above):
            file = folder / "data.yaml"
            text = documents.text_of(file)
            if b"names" in text and documents.format_of(file, text) == found.format_name:
                return found._replace(options={"categories": file})
    return found


def _reads_splits(name: str, places: list[Path]) -> bool:
    """Whether its own reader finds these splits. It then gives a class one id in all of them."""
    if not FORMATS[name].is_folder or name == "yolo":  # YOLO's finds only those of a data.yaml
        return False
    from panopticeval.formats.export_folders import split_of

    are_named = all(split_of(f"{place.as_posix()}/") for place in places)
    return are_named and hasattr(FORMATS[name].module, "find_splits")


def _ask_which(
    folder: Path, places: list[Path], together: str | None, report: Reporter, truth: Dataset | None
) -> PanopticEvalError:
    places = [place for place in places if place != folder]
    names = [place.relative_to(folder).as_posix() for place in places]
    offered = [place for place in places if not (truth and place.resolve() == truth.path.resolve())]
    parts: list[str | OtherPath] = ["Name one: "]
    for place in offered[:_OFFERED]:
        parts += [OtherPath(report.side, folder, place), " or "]
    remedies = [Phrase(*parts[:-1], ".")]
    if together is not None and offered == places:
        option = report.own(Option("from_format", together))
        remedies.append(Phrase("If they are parts of one dataset, pass ", option, "."))
    cause = f"{folder} holds several sets of annotations: {some(names, _OFFERED)}."
    return PanopticEvalError(cause, *remedies)


def _loose_images(
    folder: Path, files: list[Path], reading: Reading, report: Reporter, truth: Dataset | None
) -> Found | None:
    from panopticeval.formats.recognition import loose_images

    images = [file for file in files if file.suffix.lower() in LABEL_SUFFIXES]
    unreadable = {file: _unread([file]) for file in images if unread.candidates_for(file)}
    images = [file for file in images if not unreadable.get(file)]
    kinds = loose_images.kinds_of_masks(folder, images, reading.suffix)
    # Beside annotations of another kind, images that are not named as masks are photographs.
    others = [file for file in files if not kinds or file.suffix.lower() in _TEXTS]
    refusal = _unread(others, beside_masks=any(kind.is_named_so for kind in kinds))
    if refusal is not None:
        raise refusal
    if not kinds:
        for file in files:
            if _LOSSY_MASK.search(file.relative_to(folder).as_posix()):
                raise PanopticEvalError(
                    f"{file} is not read: it is a JPEG, whose compression changes a mask's values.",
                    "Masks are read from PNG, TIFF and NumPy files.",
                )
        return None
    masks = loose_images.one_kind(folder, kinds, report)
    name, options = loose_images.how_to_read(masks, reading, report, truth)
    if masks.ending and not reading.suffix:
        options["suffix"] = masks.ending
    by_split: dict[Path, list[Path]] = {}
    for file in masks.files:
        by_split.setdefault(_split_folder(folder, file), []).append(file)
    places = [masks._replace(files=own).folder for own in by_split.values()]
    if folder in by_split or len(places) == 1:
        places = [masks.folder if masks.is_named_so else folder]
    found = _placed(folder, name, places)
    return found._replace(options=options, is_undivided=[*by_split] == [folder])


def _unread(files: Sequence[Path], *, beside_masks: bool = False) -> PanopticEvalError | None:
    suspects = [file for file in files if unread.candidates_for(file, beside_masks)]
    suspects.sort(key=lambda file: file.suffix.lower() not in _TEXTS)
    for file in suspects[: 4 * _TRIED]:
        refusal = unread.refusal_of(file, documents.text_of(file), beside_masks)
        if refusal is not None:
            return refusal
    return None
