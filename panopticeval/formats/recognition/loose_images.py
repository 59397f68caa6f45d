"""Label images that no document describes: which files they are, and how to read them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import DIR, NAME, N, Option, OtherPath, Phrase, Text
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.mask_folders import CELLPOSE_OUTPUT, MASK_ENDING
from panopticeval.formats.reading import Reading
from panopticeval.formats.recognition import pixels
from panopticeval.formats.recognition.survey import is_split_folder, spread, without_split
from panopticeval.io.files import is_file

OBJECT_MAPS, CLASS_MAPS = "label-maps", "semantic"
SAYS_WHERE_CLASSES_ARE = frozenset(("category", "class_dir", "divisor"))
PLAIN_NAME = "object"
_SAMPLED = 8
_OF_MASKS = re.compile(
    r"(?i)mask|label|annot|segm|truth|instance|semantic|class|pred"
    r"|(?<![a-z])(gt|ann|anno|anns|seg|lbl)(?![a-z])"
)
_OF_PHOTOGRAPHS = re.compile(r"(?i)image|img|photo|still|frame|raw|visuali[sz]|viz|overlay")
_OF_OBJECTS, _OF_CLASSES = re.compile("(?i)object|instance"), re.compile("(?i)class|semantic")
_CLASS_LISTS = ("_classes.csv", "label_colors.txt", "obj_class_to_machine_color.json")
_NAME_LISTS = ("labelmap.txt", "class_names.txt", "class_dict.csv")


class MaskFiles(NamedTuple):
    """The images of one kind in a folder."""

    files: list[Path]
    ending: str  # of their names, such as _mask
    is_named_so: bool  # a folder or the ending says that they are masks
    are_cellposes: bool = False

    @property
    def folder(self) -> Path:
        return Path(os.path.commonpath([file.parent for file in self.files]))

    @property
    def place(self) -> Path:
        """For messages."""
        return self.folder if self.files[1:] else self.files[0]


def kinds_of_masks(folder: Path, images: Sequence[Path], suffix: str | None) -> list[MaskFiles]:
    """Those that are named as masks; or else those that are no photographs."""
    kinds: dict[tuple[tuple[str, ...], str], list[Path]] = {}
    for file in images:
        parts = map(without_split, file.parent.relative_to(folder).parts)
        telling = tuple(p for p in parts if _OF_MASKS.search(p) or _OF_PHOTOGRAPHS.search(p))
        found = MASK_ENDING.search(file.stem)
        ending = suffix if suffix and file.stem.endswith(suffix) else found[0] if found else ""
        kinds.setdefault((telling, ending), []).append(file)
    named, others = [], []
    for (telling, ending), files in kinds.items():
        if ending or (telling and _OF_MASKS.search(telling[-1])):
            named.append(MaskFiles(files, ending, True))
        elif not telling:
            others.append(MaskFiles(files, ending, False))
    if suffix is None and len(named) == len(others) == 1 and _is_stray(named[0], others[0]):
        return [MaskFiles(sorted(others[0].files + named[0].files), "", False)]
    chosen = [kind for kind in named if kind.ending == suffix] or named or others
    return [kind for kind in chosen if not _are_pictures(kind)]


def _is_stray(marked: MaskFiles, others: MaskFiles) -> bool:
    """A mask's name may end in _label by chance. The others are then not their photographs."""
    if not marked.ending or marked.folder != others.folder or _are_pictures(others):
        return False
    twins = (file.with_stem(file.stem.removesuffix(marked.ending)) for file in marked.files)
    has_twins = any(is_file(twin.with_suffix(others.files[0].suffix)) for twin in twins)
    return not has_twins and len(others.files) > len(marked.files)


def _are_pictures(kind: MaskFiles) -> bool:
    sample = pixels.sample_of(kind.files[0])
    if sample is None:
        return False
    return sample.is_picture and (sample.is_coloured or not kind.is_named_so)


def one_kind(given: Path, kinds: list[MaskFiles], report: Reporter) -> MaskFiles:
    endings = {kind.ending for kind in kinds}
    if CELLPOSE_OUTPUT in endings and endings <= {"_masks", CELLPOSE_OUTPUT}:
        own = CELLPOSE_OUTPUT if report.side == "pred" or len(endings) == 1 else "_masks"
        kinds = [kind._replace(are_cellposes=True) for kind in kinds if kind.ending == own]
    # Supervisely draws the same masks in three ways.
    kinds = [kind for kind in kinds if kind.folder.name == "masks_machine"] or kinds
    if len(kinds) == 1:
        return kinds[0]
    remedies: list[Text] = []
    for kind in kinds:
        example = kind.files[0].relative_to(given)
        if [other.ending for other in kinds].count(kind.ending) == 1 and kind.ending:
            option = report.own(Option("suffix", kind.ending))
            remedies.append(Phrase(f"For those such as {example}, pass ", option, "."))
        elif kind.folder != given:
            path = OtherPath(report.side, given, kind.folder)
            remedies.append(Phrase(f"For those such as {example}, name ", path, "."))
    objects = [kind.folder for kind in kinds if _OF_OBJECTS.search(kind.folder.name)]
    classes = [kind.folder for kind in kinds if _OF_CLASSES.search(kind.folder.name)]
    if len(objects) == len(classes) == 1 and objects != classes:
        path = OtherPath(report.side, given, objects[0])
        option = report.own(Option("class_dir", str(classes[0])))
        remedies.insert(0, Phrase("For objects with classes, name ", path, " with ", option, "."))
    raise PanopticEvalError(f"{given} holds {len(kinds)} kinds of masks.", *remedies)


def how_to_read(
    masks: MaskFiles, reading: Reading, report: Reporter, truth: Dataset | None
) -> tuple[str, dict[str, Any]]:
    """Their format, and the options that it needs."""
    if not SAYS_WHERE_CLASSES_ARE.isdisjoint(reading.options):
        return OBJECT_MAPS, {}
    truths = truth and truth.found and truth.found.format_name
    is_asked = reading.from_format == OBJECT_MAPS or reading.binary is not None
    is_asked = is_asked or masks.are_cellposes or masks.ending == CELLPOSE_OUTPUT
    if not is_asked and (truths == CLASS_MAPS or _lists_classes(masks)):
        return CLASS_MAPS, {}
    category = _only_category(truth)
    if category is not None and truths == OBJECT_MAPS:
        return OBJECT_MAPS, {"category": category}
    samples = [pixels.sample_of(file) for file in spread(masks.files, _SAMPLED)]
    readable = [sample for sample in samples if sample is not None]
    meaning = pixels.meaning_of(readable)
    if meaning == "divided":
        raise _ask_for_classes(masks, report, pixels.divisor_of(readable))
    if meaning == "bitmasks" and not is_asked:
        option = report.own(Option("from_format", "bdd100k"))
        remedy = Phrase("If they are BDD100K's bitmasks, pass ", option, ".")
        raise PanopticEvalError(f"{masks.place} holds numbers in four channels.", remedy)
    if meaning == "colours" and not is_asked:
        raise _ask_about_colours(masks, report)
    if meaning == "classes" and not is_asked:
        return CLASS_MAPS, {}
    if readable and not is_asked and meaning != "objects":
        raise _ask_about_values(masks, report, meaning)
    if category is None or (reading.categories is not None and truth is None):
        raise _ask_for_classes(masks, report, None)
    return OBJECT_MAPS, {"category": category}


def _lists_classes(masks: MaskFiles) -> bool:
    folder = Path(os.path.abspath(masks.files[0])).parent
    if folder.name == "SegmentationClass":
        return True
    near = [folder, *folder.parents[:2]]
    if any(is_file(place / name) for place in near[:2] for name in _CLASS_LISTS):
        return True
    are_instances = _OF_OBJECTS.search(folder.name + masks.ending)
    lists = (*_CLASS_LISTS, *_NAME_LISTS)
    places = near if is_split_folder(folder.name) else near[:2]
    return not are_instances and any(is_file(place / name) for place in places for name in lists)


def _only_category(truth: Dataset | None) -> str | None:
    """Of objects that have no class: a plain name, or the one class of their truth."""
    if truth is None:
        return PLAIN_NAME
    known = truth.categories
    names = [known.name_by_id[i] for i in known.ids if i not in known.backgrounds]
    return names[0] if len(names) == 1 else None


def _ask_about_values(masks: MaskFiles, report: Reporter, meaning: str) -> PanopticEvalError:
    as_classes = report.own(Option("from_format", CLASS_MAPS))
    as_objects = report.own(Option("from_format", OBJECT_MAPS))
    if meaning == "foreground":
        as_blobs = as_objects, " ", Option("binary", "connected")
        each = report.own(Option("from_format", "object-masks"))
        of_objects = [Phrase("If each file is one object, pass ", each, ".")]
        return PanopticEvalError(
            f"{masks.place} holds only a foreground and its background.",
            Phrase("If each blob is an object, pass ", *as_blobs, "."),
            Phrase("If the foreground is one region, pass ", as_classes, "."),
            *(of_objects if len({file.parent for file in masks.files}) > 1 else []),
        )
    return PanopticEvalError(
        f"The values in {masks.place} may number objects or classes.",
        Phrase("If each value is an object, pass ", as_objects, "."),
        Phrase("If each value is a class, pass ", as_classes, "."),
    )


def _ask_about_colours(masks: MaskFiles, report: Reporter) -> PanopticEvalError:
    as_classes = report.own(Option("from_format", CLASS_MAPS))
    as_channels = report.own(Option("from_format", "two-channel"))
    return PanopticEvalError(
        f"{masks.place} holds colours, and no file says what they mean.",
        "If they are COCO-panoptic masks, name their JSON.",
        Phrase("If each colour is a class, pass ", as_classes, "."),
        Phrase("If red is the class and green the instance, pass ", as_channels, "."),
    )


def _ask_for_classes(masks: MaskFiles, report: Reporter, divisor: int | None) -> PanopticEvalError:
    class_maps = report.own(Option("class_dir", DIR))
    remedies = [
        Phrase("If a value is class × N + instance, pass ", Option("divisor", divisor or N), "."),
        Phrase("If all objects are of one category, pass ", Option("category", NAME), "."),
        Phrase("If there are class maps, pass ", class_maps, "."),
    ]
    if divisor is not None:
        as_classes = report.own(Option("from_format", CLASS_MAPS))
        remedies.append(Phrase("If each value is a class, pass ", as_classes, "."))
    return PanopticEvalError(f"Nothing in {masks.place} says where the classes are.", *remedies)
