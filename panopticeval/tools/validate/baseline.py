"""Tell new findings from those that an earlier run had."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.io.files import is_file, read_json
from panopticeval.typedefs import StrPath

_HOW = "Save the output of panopticeval validate --json there."
# Folders, and places in lists: these change where a dataset moves or grows.
_INCIDENTAL = re.compile(r"(?<!\S)\S*[/\\]|(?<=\w)\[\d+\]")


def read_baseline(path: StrPath) -> list[Mapping[str, Any]]:
    if not is_file(path):
        raise PanopticEvalError(f"There is no baseline {path}. {_HOW}")
    document = read_json(path, Reporter([], file=path))
    found = document.get("findings") if isinstance(document, dict) else None
    if not isinstance(found, list) or not all(isinstance(f, dict) and "code" in f for f in found):
        raise PanopticEvalError(f"The baseline {path} holds no list of findings. {_HOW}")
    return found


def new_findings(findings: Sequence[Finding], old: Sequence[Mapping[str, Any]]) -> list[Finding]:
    """Each old finding excuses one: its exact copy if there is one, or else one that is alike."""
    left = list(findings)
    unused = Counter(map(_key, old))
    for is_exact in (True, False):
        keys = [_key(finding.to_dict(), is_exact) for finding in left]
        candidates, left = left, []
        for finding, key in zip(candidates, keys, strict=True):
            if unused[key] > 0:
                unused[key] -= 1
            else:
                left.append(finding)
        unused = Counter(map(_loosened, unused.elements()))
    return left


def _key(finding: Mapping[str, Any], is_exact: bool = True) -> tuple[str, ...]:
    names = ("code", "side", "image_id", "segment_id", "file", "message")
    key = tuple(str(finding.get(name)) for name in names)
    return key if is_exact else _loosened(key)


def _loosened(key: tuple[str, ...]) -> tuple[str, ...]:
    *place, file, message = key
    return (*place, re.split(r"[/\\]", file)[-1], _INCIDENTAL.sub("", message))
