"""Short cuts past Pydantic, which must read and refuse as it does."""

import decimal
import types

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.schema.categories import Categories
from panopticeval.schema.coco import Segment

VALUES = [
    *(None, True, False, 0, 1, 2, -1, 1.0, 0.5, float("nan"), "1", "0", "no", b"1", [1], {}),
    *(2**63 - 2, 2**63 - 1, 2**63, -(2**63), -(2**63) + 1, 10**400, decimal.Decimal(1)),
    *(np.int8(1), np.uint64(1), np.float32(1), np.float32(0.1), np.True_, np.array(1), np.ones(2)),
]


def outcome(ids, entry):
    try:
        panoptic = pe.Panoptic(ids, [entry])
    except pe.PanopticEvalError as error:
        return str(error)
    return panoptic.given_segments, repr(panoptic.full_records())


@pytest.mark.parametrize("key", Segment.__annotations__)
def test_a_dict_is_read_as_any_other_mapping(key):
    for value in VALUES:
        entry = {"id": 1, "category_id": 1, key: value}
        fits = key == "id" and type(value) is int and abs(value) < 2**63
        ids = np.array([[value if fits else 1]])
        assert outcome(ids, entry) == outcome(ids, types.MappingProxyType(entry)), value


def test_a_list_of_categories_is_read_again_only_once_it_changes():
    listed = [{"id": 1, "name": "cat", "isthing": 1, "color": np.zeros(3)}]
    first = Categories.of(listed)
    assert Categories.of(listed) is first
    listed[0]["color"] = np.ones(3)
    assert Categories.of(listed).records[0]["color"].all()
    listed[0]["isthing"] = 0
    assert Categories.of(listed).thing_flags() == {1: False}
    listed.append({"id": 2, "isthing": 1})
    assert Categories.of(listed).ids == (1, 2)
