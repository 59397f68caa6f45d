"""Which images must stay in one split."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.linking import components
from panopticeval.text import natural_order, some
from panopticeval.typedefs import ImageId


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
        links += (pairs := [(first, at) for first, at in pairs if first != at])
        tied[kind] = len({at for pair in pairs for at in pair})
    roots = components(len(image_ids), np.array(links, np.int64).reshape(-1, 2)).tolist()
    groups: dict[int, list[int]] = {}
    for at in sorted(range(len(image_ids)), key=lambda at: natural_order(image_ids[at])):
        groups.setdefault(roots[at], []).append(at)
    return list(groups.values()), tied
