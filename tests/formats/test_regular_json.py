"""The quick decoder gives what Pydantic's route gives, or gives up."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panopticeval.checks.findings import Refused, Reporter
from panopticeval.formats.coco_panoptic import json_file, regular
from panopticeval.formats.coco_panoptic.pieces import whole_record
from panopticeval.formats.reading import Reading
from tests.support import CATEGORIES, seg

VALUES = [
    *(
        0,
        1,
        2,
        -1,
        1.0,
        0.1,
        -0.0,
        1e300,
        2**53 + 1,
        2**63 - 2,
        2**63 - 1,
        -(2**63),
        2**70,
        10**400,
    ),
    *(True, False, None, float("nan"), float("inf"), "", "1", "null", "é", "\ud800", [], {}),
    *("../a.png", "a\\b.png", '}, {"image_id', [{"image_id": 1}, {"image_id": 2}]),
]


def annotation(at):
    entries = [seg(1, 17, iscrowd=at % 2, area=5, bbox=[0, 1, 2, 3]), seg(9, 18, score=0.1 * at)]
    return {"image_id": at, "file_name": f"{at}.png", "segments_info": entries[: at % 3]}


def document():
    return {
        "info": {"year": 2017, "note": "naïve"},
        "images": [{"id": at, "file_name": f"{at}.jpg", "height": 4} for at in range(5)],
        "annotations": [annotation(at) for at in range(5)],
        "categories": [{"colour": [1, 2, 3], **category} for category in CATEGORIES],
    }


def outcome(data, reading):
    report = Reporter([])
    try:
        with mock.patch.object(json_file, "read_limited", return_value=data):
            file = json_file.read_panoptic_json("a.json", reading, report)
    except Refused:
        return report.findings
    for record in file.records:  # which are the document's own
        record.update(whole_record(record))
    found = dict(vars(file))
    for table in found.keys() & {"segments", "details"}:
        rows, offsets = found[table]
        found[table] = [rows[column].tolist() for column in rows.dtype.names], offsets.tolist()
    if not reading.keep_document:
        del found["document"]  # the routes keep different parts of it
    return repr(sorted(found.items())), report


def is_quick_and_agrees(data):
    for reading in (Reading(), Reading(detailed=True), Reading(keep_document=True)):
        with mock.patch.multiple(
            json_file, read_regular=lambda *_: None, regular_categories=lambda _: None
        ):
            explained = outcome(data, reading)
        with mock.patch.object(regular, "PIECE_BYTES", 1):
            assert outcome(data, reading) == explained
    with mock.patch.object(regular, "PIECE_BYTES", 1):
        return regular.read_regular(data) is not None


@pytest.mark.parametrize(
    "style", [{}, {"indent": 2}, {"separators": (",", ":")}, {"sort_keys": True}]
)
@pytest.mark.parametrize("content", [document(), document()["annotations"]], ids=["dict", "list"])
def test_files_as_tools_write_them_are_cut_and_decoded_quickly(content, style):
    data = json.dumps(content, ensure_ascii=False, **style).encode()
    assert is_quick_and_agrees(data)
    with mock.patch.object(regular, "PIECE_BYTES", 1):
        assert len(regular._pieces(data)) == 4


def test_any_value_in_any_place():
    places = [
        *(("annotations", 2, key) for key in ("image_id", "file_name", "segments_info", "more")),
        *(
            ("annotations", 2, "segments_info", 0, key)
            for key in ("id", "category_id", "iscrowd", "area", "score", "was_fused")
        ),
        *(("annotations", 2, "segments_info", 0, key) for key in ("bbox", "isthing")),
        ("annotations", 2, "segments_info", 0, "bbox", 1),
        *(("categories", 0, key) for key in ("id", "name", "isthing")),
        *(("images", 0, "id"), ("images",), ("categories",), ("videos",), ("annotations",)),
    ]
    quick = 0
    for *parents, key in places:
        for value in VALUES:
            if (key, value) == ("name", "\ud800"):  # Pydantic's own releases differ on this
                continue
            holder = changed = document()
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
            quick += is_quick_and_agrees(json.dumps(changed).encode())
    assert 200 < quick < len(places) * len(VALUES) - 200


@pytest.mark.parametrize(
    "text",
    [
        '{"info": {"annotations": OTHERS}, "annotations": OWN}',
        '{"annotations": OTHERS, "annotations": OWN}',
        '{"annotations": OWN, "earlier": OTHERS}',
    ],
)
def test_another_list_of_annotations_is_never_taken_for_the_files_own(text):
    own, others = (json.dumps([annotation(at) for at in ids]) for ids in ((1, 2, 3), (7, 8, 9)))
    assert not is_quick_and_agrees(text.replace("OWN", own).replace("OTHERS", others).encode())


@settings(max_examples=500)
@given(st.data())
def test_damaged_bytes(data):
    text = json.dumps(document()).encode()
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.lists(st.sampled_from(b'{}[],:"\\0-.eu \n\0\xff'), max_size=2))
    is_quick_and_agrees(text[:start] + bytes(patch) + text[start + data.draw(st.integers(0, 2)) :])
