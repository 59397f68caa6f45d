"""Plain entries skip Pydantic, and must be read and refused as if they had not."""

import decimal
import types

import numpy as np
import pytest

import panopticeval as pe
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
