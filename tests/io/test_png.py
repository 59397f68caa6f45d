"""The PNG reader against Pillow, PngSuite and damage."""

import io
import os
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import count_pairs, measure
from panopticeval.core.packing import pack_segments
from panopticeval.core.runs import runs_from_array
from panopticeval.core.tables import SEGMENT
from panopticeval.io.png.container import PngError, parse
from panopticeval.io.png.decoding import decode, read_mask
from tests.png_builder import chunk, filtered, png
from tests.support import seg

KINDS = [(8, 2, 3), (8, 6, 4), (8, 0, 1), (8, 4, 2), (16, 0, 2), (16, 4, 4)]  # depth, colour, bytes
SMALL = png(2, 2, bytes(14))


def listing(ids):
    return np.frombuffer(pack_segments(seg(int(i), 1) for i in ids), SEGMENT)


def read(data, listed):
    return decode(parse(data), listed)


def ids_of(data, listed=()):
    runs = read(data, listing(listed))
    return runs.paint(runs.ids)


def by_pillow(data):
    image = Image.open(io.BytesIO(data))
    depth, colour = data[24:26]
    if colour in (2, 3, 6):
        return np.asarray(image.convert("RGBA"))[..., :3] @ [1, 256, 65536]
    grey = np.asarray(image).astype(int).reshape(image.height, image.width, -1)[..., 0]
    return grey // {2: 85, 4: 17}.get(depth, 1)


@st.composite
def pixels_and_filters(draw, size):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height, width = draw(st.integers(1, 12)), draw(st.sampled_from([1, 2, 3, 7, 21, 65, 171, 400]))
    colours = rng.choice([0, 0, 1, 127, 128, 255, rng.integers(256)], (5, size))
    labels = np.zeros((height, width), int)
    for y, x, label in rng.integers(0, (height, width, 5), (draw(st.integers(0, 9)), 3)):
        labels[y : y + rng.integers(1, 9), x : x + rng.integers(1, width + 1)] = label
    pixels = colours[labels]
    speckles = rng.random((height, width)) < draw(st.sampled_from([0, 0, 0.02, 1]))
    pixels[speckles] = rng.integers(0, 256, (speckles.sum(), size))
    return pixels, draw(st.lists(st.integers(0, 4), min_size=height, max_size=height))


@pytest.mark.kernels
@pytest.mark.parametrize(("depth", "colour", "size"), KINDS)
@given(data=st.data())
def test_every_filter_equals_pillow(data, depth, colour, size):
    pixels, filters = data.draw(pixels_and_filters(size))
    file = png(pixels.shape[1], len(pixels), filtered(pixels, filters), depth, colour, piece=40)
    # Pillow drops the low byte of 16-bit grey with alpha.
    expected = pixels[..., :2] @ [256, 1] if (depth, colour) == (16, 4) else by_pillow(file)
    runs = read(file, listing([])).copy()
    assert np.array_equal(runs.paint(runs.ids), expected)
    assert np.array_equal(runs.ends, runs_from_array(expected).ends)


@pytest.mark.kernels
@pytest.mark.parametrize(("colour", "size"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_rows_wider_than_one_search(colour, size):
    rng, width = np.random.default_rng(size), 2 * 63 * (63 // size) + 2
    labels = np.cumsum(rng.random((6, width)) < 0.02, axis=1) % 7
    pixels = rng.integers(0, 3, (7, size))[labels]
    file = png(width, 6, filtered(pixels, [4, 2, 1, 0, 4, 2]), 8, colour)
    runs = decode(parse(file), None, alpha=True)
    assert np.array_equal(runs.paint(runs.ids), pixels @ 256 ** np.arange(size))


@pytest.mark.kernels
def test_overlaps_with_a_speckled_prediction():
    gt = np.arange(3600).reshape(60, 60) // 25
    pred = np.random.default_rng(0).integers(0, 9, gt.shape)
    cells, pixels = np.unique(gt * 9 + pred, return_counts=True)
    expected = np.stack([*np.divmod(cells, 9), pixels], axis=1).tolist()
    assert len(expected) > 512  # the first table is outgrown
    assert sorted(count_pairs(runs_from_array(gt), runs_from_array(pred)).tolist()) == expected


@pytest.mark.kernels
def test_buffers_grow_for_noise():
    pixels = np.random.default_rng(0).integers(0, 256, (210, 201, 3))
    file = png(201, 210, filtered(pixels, [row % 5 for row in range(210)]))
    assert np.array_equal(ids_of(file), pixels @ [1, 256, 65536])


def test_pngsuite_is_read_right_or_refused_by_name(shared):
    files = sorted((shared / "pngsuite").glob("*.png"))
    assert len(files) == 161
    for path in files:
        data, report = path.read_bytes(), Reporter([])
        deep, colour = data[24] == 16, data[25]
        if deep and colour in (2, 6):
            assert read_mask(path, listing([]), report) is None
            assert path.name in str(report.findings[0]) and "16 bits" in str(report.findings[0])
        elif deep and colour == 4:
            assert np.array_equal(ids_of(data) >> 8, by_pillow(data)), path.name
            assert np.array_equal(ids_of(data), ids_of(path.with_stem("basn4a16").read_bytes()))
        else:
            expected = by_pillow(data)
            assert np.array_equal(ids_of(data, np.unique(expected)), expected), path.name


@pytest.mark.parametrize(
    ("palette", "listed", "expected"),
    [
        ([0, 0, 0, 7, 0, 0, 0, 1, 0], [7, 256], [0, 7, 256]),
        ([0, 0, 0, 7, 0, 0, 0, 1, 0], [1, 2], [0, 1, 2]),
        ([0, 0, 0, 2, 0, 0, 1, 0, 0], [1, 2], [0, 2, 1]),  # both agree, so colour wins
        ([0] * 9, [1, 2], [0, 1, 2]),  # by colour, all would be void
        ([0] * 3, [1, 2], [0, 1, 2]),
        ([3, 0, 0, 2, 0, 0, 1, 0, 0], [1, 2], [3, 2, 1]),  # 3 is unlisted, and stays so
    ],
)
def test_palette_by_colour_unless_only_the_index_agrees(palette, listed, expected):
    file = png(3, 1, bytes([0, 0, 1, 2]), colour=3, palette=bytes(palette))
    assert ids_of(file, listed).tolist() == [expected]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (SMALL[:-1], "cut short"),
        (png(2, 2, bytes(13)), "too little"),
        (png(2, 2, bytes(15)), "too long"),
        (png(2, 2, bytes(1 << 20)), "too long"),
        (png(2, 2, bytes(14), interlaced=1), "too little"),
        (png(2, 2, bytes(7) + b"\5" + bytes(6)), "filter type"),
        (png(1, 1, b"\5\0\0\0", interlaced=1), "filter type"),
        (png(0, 2, bytes(2)), "invalid header"),
        (png(1, 1, bytes(2), colour=3), "palette"),
        (SMALL[:33] + SMALL[8:], "critical chunk"),
        (SMALL[:33] + chunk(b"ABCD", b"") + SMALL[33:], "critical chunk"),
        (SMALL[:33] + chunk(b"IEND", b""), "too little"),
        (png(30_000, 30_000, bytes(100)), "too little"),
        (png(40_000, 40_000, bytes(100)), "limit"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_in_little_memory(data, words):
    tracemalloc.start()
    with pytest.raises(PngError, match=words):
        read(data, listing([]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_odd_files_are_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "folder.png").mkdir()
    with open(tmp_path / "padded.png", "wb") as file:
        file.write(SMALL)
        file.truncate(1 << 32)
    report = Reporter([])
    for name in ("pipe.png", "folder.png", "nul\0.png", "padded.png"):
        assert read_mask(tmp_path / name, listing([]), report) is None
    assert [finding.name for finding in report.findings] == ["png-absent"] * 3 + ["mask-too-large"]


def test_a_mask_of_16384_squared_is_read():
    runs = read(png(16384, 16384, bytes(16385 * 16384), colour=0), listing([]))
    assert measure(runs).areas.tolist() == [16384**2]


@pytest.mark.kernels
@given(data=st.data())
def test_fuzz_with_valid_checksums(data):
    """Any header over any scanlines is refused, or read as Pillow reads it."""
    depth, colour = data.draw(
        st.sampled_from([k[:2] for k in KINDS[:5]] + [(1, 0), (4, 0), (2, 3)])
    )
    width, height = data.draw(st.integers(1, 40)), data.draw(st.integers(1, 6))
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    stride = (width * depth * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour] + 7) // 8 + 1
    rows = rng.integers(0, 256, (height, stride)) * (rng.random((height, stride)) < rng.random())
    rows[:, 0] = rng.choice(6, height, p=[0.195] * 5 + [0.025])
    scanlines = rows.astype(np.uint8).tobytes()
    scanlines = data.draw(st.sampled_from([scanlines] * 6 + [scanlines[:-1], scanlines + b"\0"]))
    palette = rng.bytes(12) if colour == 3 else b""
    file = png(width, height, scanlines, depth, colour, palette=palette)
    if len(scanlines) != rows.size or rows[:, 0].max() > 4:
        with pytest.raises(PngError):
            read(file, listing([]))
        return
    expected = by_pillow(file)
    runs = read(file, listing(np.unique(expected)))
    assert np.array_equal(runs.paint(runs.ids), expected)
    assert count_pairs(runs, runs)[:, 2].sum() == measure(runs).areas.sum() == width * height


@pytest.mark.kernels
@given(data=st.data())
def test_fuzz_of_bytes(data):
    """A changed byte is always refused. With its chunk's checksum mended, it may also be read."""
    pixels, filters = data.draw(pixels_and_filters(3))
    file = bytearray(png(pixels.shape[1], len(pixels), filtered(pixels, filters)))
    file[data.draw(st.integers(0, len(file) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(PngError):
        read(bytes(file), listing([]))
    mended = (
        file[:8] + chunk(file[12:16], file[16:29]) + chunk(file[37:41], file[41:-16]) + file[-12:]
    )
    try:
        runs = read(bytes(mended), listing([]))
    except PngError:
        return
    assert runs.ends[-1] == np.prod(struct.unpack(">II", mended[16:24]))
