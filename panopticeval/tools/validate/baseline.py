"""Tell new findings from those that an earlier run had."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.io.files import is_file, read_json
from panopticeval.typedefs import StrPath

_HOW = "Save the output of panopticeval validate --json there."
# These rules' messages quote folders, or places in lists, which change as a dataset moves or grows.
_UNSTEADY_CODES = {
    rules.UNREADABLE_FILE.code,
    rules.WRONG_STRUCTURE.code,
    rules.UNUSABLE_VALUE.code,
    rules.KEY_ABSENT.code,
    rules.WRONG_IMAGE_ENTRY.code,
    rules.REPEATED_IMAGE_ID.code,
    rules.PNG_ABSENT.code,
    rules.IMAGE_IN_TWO_SPLITS.code,
    rules.MASK_IN_TWO_SPLITS.code,
    rules.TWIN_IN_TWO_SPLITS.code,
    rules.TWIN_BY_NAME.code,
    rules.MASK_ABSENT.code,
    rules.TRAINER_YAML.code,
}


class _Key(NamedTuple):
    """What tells one finding from another, as text."""

    code: str
    side: str
    image_id: str
    segment_id: str
    file: str
    message: str

    @classmethod
    def of(cls, finding: Mapping[str, Any]) -> _Key:
        return cls(*(str(finding.get(name)) for name in cls._fields))

    def loosened(self) -> _Key:
        """Without what changes where a dataset moves or grows."""
        file_name = PureWindowsPath(self.file).name  # a baseline may have either kind of slash
        message = "" if self.code in _UNSTEADY_CODES else self.message
        return self._replace(file=file_name, message=message)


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
    unused = Counter(map(_Key.of, old))
    without_copy = []
    for finding in findings:
        key = _Key.of(finding.to_dict())
        if not _use_up(key, unused):
            without_copy.append((finding, key))

    unused = Counter(key.loosened() for key in unused.elements())
    new = []
    for finding, key in without_copy:
        if not _use_up(key.loosened(), unused):
            new.append(finding)
    return new


def _use_up(key: _Key, unused: Counter[_Key]) -> bool:
    """Take one of this key, and say whether there was one."""
    if unused[key] == 0:
        return False
    unused[key] -= 1
    return True
