"""What a score depends on, in one line; and how two such lines differ."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from urllib.parse import quote

from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.truth_digest import truth_digest
from panopticeval.metrics.variants import size_edges
from panopticeval.text import fold
from panopticeval.version import __version__

# These say how the predictions were made ready, or by which release, and not how they were judged.
_INCIDENTAL = ("panopticeval", "missing", "min_score", "min_area")
# These bear only on the figures whose keys match.
_BEARING = {
    "sizes": "_small|_medium|_large",
    "dilation": "_boundary",
    "detections": "^AP",
    "windows": "^VPQ(?!.*@)",
    "groups": "^PQ_(?!(small|medium|large|dagger|boundary|agnostic)?_?(things|stuff)?(@|$))",
}
_LABELS = {"stuff": "merge_stuff", "categories": "categories (names or isthing)"}


def signature(evaluation: Evaluation) -> str:
    """Equal signatures mean that two scores are comparable."""
    options, categories = evaluation.options, evaluation.categories
    parts = {"panopticeval": __version__, "protocol": options.protocol}
    if options.merge_stuff:
        parts["stuff"] = "merged"
    for name, value in options.changed_rules.items():
        parts[name] = ("no", "yes")[value] if isinstance(value, bool) else quote(str(value))
    if options.missing != "error":
        parts["missing"] = options.missing
    if options.min_score is not None:
        parts["min_score"] = str(options.min_score)
    if options.min_area:
        parts["min_area"] = str(options.min_area)
    if "size" in options.metrics or ("errors" in options.metrics and options.size_edges):
        parts["sizes"] = ",".join(f"{edge:.12g}" for edge in size_edges(evaluation))
    if "boundary" in options.metrics:
        parts["dilation"] = str(options.dilation_ratio)
    if "ap" in options.metrics and options.max_detections:
        parts["detections"] = str(options.max_detections)
    if evaluation.videos is not None:
        parts["windows"] = ",".join(map(str, options.windows))
    if named := evaluation.named_groups:
        members = {
            group: sorted(fold(categories.names[at]) for at in within.nonzero()[0])
            for group, within in named.items()
        }
        digest = hashlib.sha256(json.dumps(members, sort_keys=True).encode()).hexdigest()
        parts["groups"] = f"{len(named)}-{digest[:8]}"
    parts["categories"] = f"{len(categories)}-{categories.digest}"
    parts["truth"] = f"{len(evaluation.overlaps.image_ids)}-{truth_digest(evaluation)}"
    return "|".join(f"{key}:{value}" for key, value in parts.items())


def conditions(line: str, keys: Collection[str] = ()) -> dict[str, str]:
    """The parts of a signature that two results must share for PQ, and the figures with these
    `keys`, to be comparable."""
    parts = {name: value for name, _, value in (part.partition(":") for part in line.split("|"))}
    return {
        name: value
        for name, value in parts.items()
        if name not in _INCIDENTAL
        and (name not in _BEARING or any(re.search(_BEARING[name], key) for key in keys))
    }


def differences(a: Mapping[str, str], b: Mapping[str, str]) -> str:
    """How two sets of conditions differ, in words; empty where they do not."""
    return "; ".join(
        f"{_LABELS.get(name, name)}: {a.get(name, 'not set')} and {b.get(name, 'not set')}"
        for name in {**a, **b}
        if a.get(name) != b.get(name)
    )
