"""The kernel that reads many PNGs at once gives what the explaining reader gives, or stops."""

import io
import random

import numpy as np
import pytest
from PIL import Image

from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import count_all_pairs, count_pairs, measure, measure_all
from panopticeval.core.png_batches import read_plain_pngs
from panopticeval.core.runs import RunTable, runs_from_array
from panopticeval.core.tables import SEGMENT, Ragged
from panopticeval.io.png import decoding
from panopticeval.io.png.inflating import c_library
from tests.fuzz.damage import damaged_bytes

pytestmark = pytest.mark.skipif(c_library() is None, reason="libdeflate's functions are hidden")
RNG = np.random.default_rng(0)
IDS = RNG.integers(0, 4, (3, 5)).repeat(3, 0).repeat(4, 1)
NO_ENTRIES = np.empty(0, SEGMENT)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def channels(*factors):
    return np.stack([IDS * factor if factor else IDS * 0 + 255 for factor in factors], -1).astype(
        "u1"
    )


PLAIN = [
    png(IDS.astype("u1")),
    png((IDS * 300).astype("u2")),
    png(channels(1, 7, 60)),
    png(channels(1, 7, 60, 0)),
]


def plainly(runs):
    return runs and (runs.shape, runs.ends.tolist(), runs.ids.tolist())


def assert_both_readers_agree(folder, names):
    alone, together = Reporter([]), Reporter([])
    expected = [
        name and decoding.read_mask(folder / name, NO_ENTRIES, alone, name) for name in names
    ]
    listed = Ragged.of([NO_ENTRIES] * len(names))
    tables = decoding.read_masks(folder, names, listed, together, names)
    found = [runs for table in tables for runs in table.masks()]
    assert list(map(plainly, found)) == list(map(plainly, expected))
    assert together.findings == alone.findings


def by_the_kernel(path, room=1 << 16):
    return read_plain_pngs(bytes(path) + b"\0", 1, c_library(), room).masks()


@pytest.mark.kernels
def test_plain_files_are_read_and_others_are_left(tmp_path):
    others = [png(channels(1, 7, 60, 9)), png(IDS > 1), PLAIN[2][:-1], b""]
    for at, data in enumerate(PLAIN + others):
        (path := tmp_path / f"{at}.png").write_bytes(data)
        assert len(by_the_kernel(path)) == (at < len(PLAIN))
    assert by_the_kernel(tmp_path / "0.png", room=30) == by_the_kernel(tmp_path) == []
    names = [f"{at}.png" for at in range(9)]
    assert_both_readers_agree(tmp_path, [*names[:2], None, *names, "a\0b", *names[:3]])


def test_the_suite_of_sound_files(shared):
    paths = sorted((shared / "pngsuite").rglob("*.png"))
    read = {path: masks[0] for path in paths if (masks := by_the_kernel(path))}
    assert len(read) > 20
    for path, runs in read.items():
        assert plainly(runs) == plainly(decoding.read_mask(path, NO_ENTRIES, Reporter([]))), path


@pytest.mark.kernels
def test_damaged_files(tmp_path):
    for seed in range(200):
        rng = random.Random(seed)
        (tmp_path / "a.png").write_bytes(damaged_bytes(rng.choice(PLAIN), rng))
        assert_both_readers_agree(tmp_path, ["a.png"])


def test_files_that_outgrow_their_room_are_read_in_several_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_RUNS", 100)
    (tmp_path / "a.png").write_bytes(PLAIN[2])
    (tmp_path / "noise.png").write_bytes(png(RNG.integers(0, 9, (20, 20), "u1")))
    assert_both_readers_agree(tmp_path, ["a.png"] * 5 + ["noise.png"] + ["a.png"] * 20)


@pytest.mark.kernels
def test_counts_of_a_table_are_those_of_each_mask():
    sides = [
        [runs_from_array(RNG.integers(0, most, (30, 40))) for most in (3, 900, 2, 40, 900)]
        for _ in range(2)
    ]
    gt, pred = (RunTable.of([*side[:2], None, *side[2:]]) for side in sides)
    pairs, (measures, offsets) = count_all_pairs(gt, pred), measure_all(gt)
    assert np.array_equal(pairs.rows, np.concatenate(list(map(count_pairs, *sides))))
    assert np.array_equal(
        measures.boxes, np.concatenate([measure(runs).boxes for runs in sides[0]])
    )
    assert offsets[2] == offsets[3] and pairs.offsets[2] == pairs.offsets[3]
