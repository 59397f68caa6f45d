"""What a split must respect: each one's share, and the images that must stay together."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.linking import components
from panopticeval.data.splits import ALL
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import natural_order, some
from panopticeval.typedefs import ImageId

_EXAMPLE = "such as train=0.8,val=0.2"
_TAKEN = (*DataYaml.model_fields, ALL, "images")


def read_ratios(ratios: str | Mapping[str, float]) -> dict[str, float]:
    """Shares that add up to 1, from ones that add up to 1 or 100."""
    if isinstance(ratios, str):
        pairs = [part.partition("=")[::2] for part in ratios.split(",") if part.strip()]
    else:
        pairs = [(str(name), str(share)) for name, share in ratios.items()]
    try:
        shares = {name.strip(): float(share.strip().removesuffix("%")) for name, share in pairs}
    except ValueError:
        raise PanopticEvalError(f"The ratios need a name and a number each, {_EXAMPLE}.") from None
    for name, share in shares.items():
        if not re.fullmatch(r"\w[\w-]{0,99}", name) or name.casefold() in _TAKEN:
            raise PanopticEvalError(
                f"A split cannot be named {name!r}. Use a plain word, as val is."
            )
        if not share > 0:
            raise PanopticEvalError(f"The ratio of {name} must be above 0, not {share:g}.")
    if len(set(map(str.casefold, shares))) < len(pairs):
        raise PanopticEvalError("The ratios name one split twice.")
    total = sum(shares.values())
    if not any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100)):
        raise PanopticEvalError(f"The ratios add up to {total:g}, not to 1 or 100, {_EXAMPLE}.")
    return {name: share / total for name, share in shares.items()}


def matches(pattern: str, names: Sequence[str]) -> list[Hashable]:
    """What the pattern finds in each name: its parenthesised parts, if it has any."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise PanopticEvalError(
            f"The group {pattern!r} is no regular expression: {error}."
        ) from None
    found = map(search, names)
    keys: list[Hashable] = [
        (match.groups() if any(match.groups()) else match[0]) if match else None for match in found
    ]
    if not any(keys):
        raise PanopticEvalError(
            f"The group {pattern!r} fits no file name, such as {some(names[:2])}."
        )
    return keys


def grouped(
    image_ids: Sequence[ImageId], keys: Mapping[str, Sequence[Hashable]]
) -> tuple[list[list[int]], dict[str, int]]:
    """Images that share a key of any kind, however indirectly, in an order that the file's does
    not change. Then, for each kind, how many images it ties to another. An empty key is no key."""
    links, tied = [], {}
    for kind, own in keys.items():
        firsts: dict[Hashable, int] = {}
        pairs = [(firsts.setdefault(key, at), at) for at, key in enumerate(own) if key]
        pairs = [(first, at) for first, at in pairs if first != at]
        links += pairs
        tied[kind] = len({at for pair in pairs for at in pair})
    roots = components(len(image_ids), np.array(links, np.int64).reshape(-1, 2)).tolist()
    groups: dict[int, list[int]] = {}
    for at in sorted(range(len(image_ids)), key=lambda at: natural_order(image_ids[at])):
        groups.setdefault(roots[at], []).append(at)
    return list(groups.values()), tied
