"""Each image's value of the fields that `--by` names: from its record, or from a spreadsheet."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase, Placeholder
from panopticeval.formats.images import ImageIndex, split_extension
from panopticeval.io.spreadsheet import read_rows, spelled_alike
from panopticeval.metrics.evaluation import UNNAMED
from panopticeval.schema.options import Options
from panopticeval.text import counted, fold, some
from panopticeval.typedefs import ImageId, Record

NO_VALUE = "(none)"
_FILE_COLUMNS = ("file_name", "filename", "file", "path")
_KEY_COLUMNS = ("image_id", *_FILE_COLUMNS, "image", "image_name", "name", "id")
_ROW_NUMBERS = ("", "#", "index", "unnamed:_0")  # as pandas and others head them
_AS_FILE = "./"  # starts a key that is a file's name, whatever it looks like
_ABSENT = object()

Rows = dict[str, dict[str, str]]  # by image id or file name, then by field

_CSV_FILE = Placeholder("FILE.csv")


def read_attributes(options: Options) -> Rows:
    """The rows of `options.attributes`, with only the fields that `options.by` names."""
    source, given = "The attributes", options.attributes
    if isinstance(given, str):
        source, listed = given, _from_file(given, options.by)
    else:
        listed = [(str(key), row) for key, row in (given or {}).items()]
    columns = list(dict.fromkeys(name for _, row in listed for name in row))
    spelled = {fold(name): name for name in columns}
    fields = {f: f if f in columns else spelled[fold(f)] for f in options.by if fold(f) in spelled}
    if not fields:
        if options.by:
            cause = Phrase(f"{source}: no column {some(options.by)}.")
        else:
            cause = Phrase(f"{source}: no use without ", Option("by", Placeholder("FIELD")), ".")
        raise PanopticEvalError(cause, f"Its columns are {some(columns, 20)}.")
    rows: Rows = {}
    for key, row in listed:
        values = {field: _text(row.get(column)) for field, column in fields.items()}
        if rows.setdefault(key, values) != values:
            raise PanopticEvalError(f"{source} has two rows for {key!r}, with different values.")
    return rows


def attributes_of(
    options: Options, image_ids: Sequence[ImageId], records: Sequence[Record] | None
) -> dict[str, list[str]]:
    """For prepared options. `records` holds their entries in `images`, if there is a dataset."""
    if any(str(image_id).startswith(UNNAMED) for image_id in image_ids):
        raise PanopticEvalError("Slices find each image by its id: pass image_id to each update.")
    rows: Any = options.attributes or {}
    listed: dict[str, str] = next(iter(rows.values()), {})
    unknown = [field for field in options.by if field not in listed]
    if records is None and unknown:
        raise PanopticEvalError(
            f"Nothing gives {some(unknown)} for each image.",
            Phrase("Pass ", Option("attributes", _CSV_FILE), " with such a column."),
            "Or build the metric from a dataset whose images have that key.",
        )
    known = records or [{}] * len(image_ids)
    matched = _matched_rows(rows, image_ids, known) if rows else []
    return {
        field: [row[field] for row in matched]
        if field in listed
        else _from_records(field, image_ids, known)
        for field in options.by
    }


def _from_file(path: str, fields: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    header, rows = read_rows(path, expected=[*fields, *_KEY_COLUMNS])
    columns = [fold(name).replace(" ", "_") for name in header]
    if repeated := [field for field in fields if list(map(fold, header)).count(fold(field)) > 1]:
        raise PanopticEvalError(f"{path} has several columns named {repeated[0]!r}.")
    no_keys = {*_ROW_NUMBERS, *(fold(field).replace(" ", "_") for field in fields)}
    keys = [n for n in _KEY_COLUMNS if n in columns] or [n for n in columns if n not in no_keys]
    if not keys:
        raise PanopticEvalError(f"{path} needs a column image_id or file_name.")
    start, cells = _AS_FILE * (keys[0] in _FILE_COLUMNS), list(zip(*rows, strict=True))
    labels = zip(*map(spelled_alike, cells), strict=True)
    return [
        (start + key, dict(zip(header, row, strict=True)))
        for key, row in zip(cells[columns.index(keys[0])], labels, strict=True)
    ]


def _matched_rows(
    rows: Rows, image_ids: Sequence[ImageId], records: Sequence[Record]
) -> list[dict[str, str]]:
    """Rows name all images in one way: the first under which each has its row."""
    ids = list(map(str, image_ids))
    files = [str(record.get("file_name", i)) for i, record in zip(ids, records, strict=True)]
    keys = list(rows)
    index = ImageIndex([[key] for key in keys], keys)

    def by_name(names: list[str], *, loose: bool) -> list[int | None]:
        return [index.only([name], loose=loose) for name in names]

    ways = [by_name(files, loose=False), by_name(files, loose=True), by_name(ids, loose=False)]
    # A number in a file's name need not be its image's id.
    if not all(key.startswith(_AS_FILE) or split_extension(key)[1] for key in keys):
        ways = [list(map(index.with_id, ids)), by_name(ids, loose=True), *ways]
    fewest = ids
    for found in ways:
        matched = [at for at in found if at is not None]
        if len(set(matched)) < len(matched):
            continue  # this way does not tell the images apart
        if len(matched) == len(ids):
            return [rows[keys[at]] for at in matched]
        absent = [i for i, at in zip(ids, found, strict=True) if at is None]
        fewest = min(fewest, absent, key=len)
    raise PanopticEvalError(
        f"The attributes have no row for {counted(len(fewest), 'image')}: {some(fewest)}. Name "
        f"each image by its id or file name; the rows name {some(list(rows), 3)}."
    )


def _from_records(field: str, image_ids: Sequence[ImageId], records: Sequence[Record]) -> list[str]:
    values = [_value(record, field) for record in records]
    absent = [i for i, value in zip(image_ids, values, strict=True) if value is _ABSENT]
    if absent and len(absent) == len(values):
        keys = list(dict.fromkeys(key for record in records for key in record))
        having = f" Its images have {some(keys, 20)}." if keys else ""
        raise PanopticEvalError(
            f"No image of the truth has the key {field!r}.{having}",
            Phrase("To take it from a spreadsheet, pass ", Option("attributes", _CSV_FILE), "."),
        )
    if absent:
        raise PanopticEvalError(
            f"The key {field!r} is absent from {counted(len(absent), 'image')}: {some(absent)}. "
            "Give each a value, or null."
        )
    return list(map(_text, values))


def _value(record: Any, field: str) -> Any:
    """A key, or a path such as attributes.weather."""
    if not isinstance(record, Mapping):
        return _ABSENT
    outer, dot, inner = field.partition(".")
    return (
        _value(record.get(outer), inner)
        if dot and field not in record
        else record.get(field, _ABSENT)
    )


def _text(value: Any) -> str:
    if value is None or value != value:
        return NO_VALUE
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = json.dumps(value, default=str) if isinstance(value, (bool, list, dict)) else str(value)
    return text.strip() or NO_VALUE
