"""Large masks, and the bound on the memory that reading one takes."""

import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.core.runs import runs_from_array
from panopticeval.io.png import decoding, encoding, inflating
from panopticeval.io.png.container import PngError, parse
from tests.png_builder import png
from tests.support import CAT, seg, write_pair

SIDE = 1024


def stripes(depth, colour, pair, side=SIDE):
    """`pair` holds the bytes of two pixels, or of eight with one bit each."""
    row = b"\0" + pair * (side // (8 if depth == 1 else 2))
    return png(side, side, row * side, depth, colour, palette=bytes(range(12)) * (colour == 3))


KINDS = [
    (8, 2, b"\1\0\0\2\0\0"),
    (8, 6, b"\1\0\0\0\2\0\0\0"),
    (16, 0, b"\0\1\0\2"),
    (8, 3, b"\1\2"),
    (1, 3, b"\x55"),
]


def test_a_small_file_of_stripes_is_refused(tmp_path):
    mask = (np.ones((1, 1), int), [seg(1, CAT)])
    gt, pred = write_pair(tmp_path, [mask], [mask])
    next(pred.with_suffix("").iterdir()).write_bytes(stripes(1, 0, b"\x55", 8192))
    with pytest.raises(pe.Refused, match=r"mask-too-large[^$]*16,777,216 times"):
        pe.score(gt, pred)


@pytest.mark.parametrize("kind", KINDS)
def test_the_documented_bound_holds_up_to_the_limit_and_past_it(monkeypatch, kind):
    file, listed = parse(stripes(*kind)), np.array([(0x050403,)], [("id", int)])
    decoding.decode(parse(stripes(*kind, side=8)), listed)  # compiles
    for most in (SIDE**2, SIDE**2 - 1, SIDE**2 // 8):
        monkeypatch.setattr(decoding, "most_runs", lambda _, most=most: most)
        tracemalloc.start()
        try:
            count = len(decoding.decode(file, listed, f"fresh {kind} {most}").ids)
        except PngError:
            count = None
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == (most if most == SIDE**2 else None)
        assert peak < 4 * SIDE**2 + 48 * most


def test_interlaced_files_are_read_in_bands_and_have_the_same_limit(shared, monkeypatch):
    plain, interlaced = (parse((shared / f"pngsuite/bas{k}2c08.png").read_bytes()) for k in "ni")
    monkeypatch.setattr(decoding, "BAND_PIXELS", 100)
    wanted, runs = decoding.decode(plain, None), decoding.decode(interlaced, None)
    assert np.array_equal(runs.ends, wanted.ends) and np.array_equal(runs.ids, wanted.ids)
    monkeypatch.setattr(decoding, "most_runs", lambda _: len(runs.ids) - 1)
    with pytest.raises(PngError, match="the limit"):
        decoding.decode(interlaced, None)


def test_millions_of_colours_are_refused():
    colours = pe.ids_to_rgb(np.arange(1025 * 1024).reshape(1025, 1024))
    Image.fromarray(colours).save(file := io.BytesIO(), "PNG", compress_level=1)
    with pytest.raises(PngError, match="1,049,600 colours"):
        decoding.decode(parse(file.getvalue()), None)


def test_no_mask_is_written_that_would_be_refused(monkeypatch):
    monkeypatch.setattr(encoding, "most_runs", lambda _: 3)
    with pytest.raises(pe.PanopticEvalError, match="could not be read again"):
        encoding.encode(runs_from_array(np.eye(2, dtype=int)))


def test_large_streams_inflate_as_small_ones_do(monkeypatch):
    def outcome(file):
        try:
            return inflating.inflate(file)[: file.size].tobytes()
        except PngError as error:
            return str(error)

    files = [parse(png(2, 2, b"\1" * size)) for size in (14, 13, 15, 9999)]
    files.append(files[0]._replace(stream=files[0].stream[:-1] + b"!"))
    small = list(map(outcome, files))
    monkeypatch.setattr(inflating, "_LARGEST_REUSED", 0)
    assert list(map(outcome, files)) == small and len(set(small)) == 4
