"""What a folder looks like, for one that was given where a JSON was expected."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path

from panopticeval.checks.findings import Reporter
from panopticeval.checks.remedies import NAME, Option, Phrase, Text
from panopticeval.formats import FOLDERS, FORMATS, Format
from panopticeval.io.files import files_in, is_file, read_start
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import some

_SAMPLED = 20
_FITTING_ANY_IMAGES = ("two-channel", "label-maps")
_CELLPOSE = (
    "It looks like Cellpose's.",
    Phrase(
        *("For its truth, pass ", Option("from_format", "label-maps"), ", "),
        *(Option("category", NAME), " and ", Option("suffix", "_masks"), "."),
    ),
    Phrase("For its predictions, add ", Option("pred_suffix", "_cp_masks"), "."),
)


def advice_for_folder(folder: Path, report: Reporter) -> tuple[Text, ...]:
    json_beside = folder.absolute().with_name(f"{folder.absolute().name}.json")
    if is_file(json_beside):
        return (f"If it holds the masks of {json_beside}, name that file.",)
    names = files_in(folder)
    fitting = next((name for name in FOLDERS if _has_sign(folder, names, FORMATS[name])), None)
    near = [name for name in names if name.count("/") < 2]
    listings = [name for name in near if name.lower().endswith((".json", ".yaml", ".yml"))]
    if listings and fitting in (None, *_FITTING_ANY_IMAGES):
        return (f"Name a file in it, such as {folder / listings[0]}. It holds {some(listings)}.",)
    if report.side == "gt" and any(Path(name).stem.endswith("_cp_masks") for name in names):
        return _CELLPOSE
    advice: list[Text] = []
    if fitting is not None:
        option = report.own(Option("from_format", fitting))
        advice.append(Phrase(f"It looks like {fitting}, which ", option, " reads."))
    if fitting in BENCHMARKS and report.side == "gt":
        advice.append(Phrase("For its official score, pass ", Option("protocol", fitting), "."))
    return (*advice, f"The formats that are folders: {', '.join(FOLDERS)}.")


def _has_sign(folder: Path, names: list[str], kind: Format) -> bool:
    sign = re.compile(kind.sign or "", re.IGNORECASE)
    root = folder.absolute().as_posix()
    marked = (name for name in names if sign.search(f"{root}/{name}"))
    for name in itertools.islice(marked, _SAMPLED):
        with contextlib.suppress(OSError):
            if re.search(kind.opening, read_start(folder / name, 4096), re.DOTALL):
                return True
    return False
