"""What every result type shares: one JSON form, and one way to save it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from panopticeval.calls import noted_documents
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.read_input import ReadInput
from panopticeval.typedefs import StrPath


class Savable:
    """Gives `to_json` and `save` to a result. By default its JSON holds its dataclass fields."""

    # The method that gives the text of each kind of file.
    forms: ClassVar[dict[str, str]] = {".json": "to_json"}
    documents_read: ClassVar[Sequence[str]] = ()  # each result has its own; never saved over
    read: ClassVar[Sequence[ReadInput]] = ()  # what each input was recognised as

    def __post_init__(self) -> None:
        """A result within a result, which `public` does not see, was made from the same files."""
        vars(self)["documents_read"] = noted_documents()

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, in which undefined values are None."""
        return {"format_version": 1, **_fields(self)}

    def to_json(self) -> str:
        read = {"read": [one._asdict() for one in self.read]} if self.read else {}
        return json.dumps(self.to_dict() | read, allow_nan=False)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the form that the file's suffix names."""
        from panopticeval.io.outputs import write_text  # most results are never saved

        text = getattr(self, self.forms[output_suffix(path, list(self.forms))])()
        write_text(
            path, text.removesuffix("\n") + "\n", overwrite=overwrite, inputs=self.documents_read
        )


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(record, field.name)) for field in dataclasses.fields(record)}


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value


def output_suffix(path: StrPath, allowed: Sequence[str] = (".json", ".csv")) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise PanopticEvalError(f"The output {path} must end in {' or '.join(allowed)}.")
    return suffix
