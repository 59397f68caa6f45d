import contextlib
import io
import itertools

import numpy as np
import pytest
from PIL import Image

from panopticeval.io.tiff import TiffError, read_tiff

tifffile = pytest.importorskip("tifffile")
pytest.importorskip("imagecodecs")  # tifffile's encoders

LABELS = np.random.default_rng(0).integers(0, 120, (37, 10)).repeat(5, axis=1)


def written(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **{"photometric": "minisblack"} | options)
    return file.getvalue()


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_type_codec_and_layout(dtype, compression):
    pixels = (LABELS * (1 if dtype == "u1" else 259)).astype(dtype)
    layouts = [{}, {"rowsperstrip": 5}, {"tile": (16, 32)}, {"bigtiff": True}]
    predictors = {False, compression not in (None, "packbits")}
    for layout, order, predictor in itertools.product(layouts, "<>", predictors):
        if predictor and dtype in ("u8", "i8"):
            continue  # tifffile does not write these
        options = {"compression": compression, "byteorder": order, "predictor": predictor}
        assert np.array_equal(read_tiff(written(pixels, **options, **layout)), pixels)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tables_of_colours_change_no_value(compression):
    pixels, table = LABELS.astype("u1"), np.zeros((3, 256), "u2")
    for options in ({"photometric": "miniswhite"}, {"photometric": "palette", "colormap": table}):
        data = written(pixels, compression=compression, **options)
        assert np.array_equal(read_tiff(data), pixels)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits", "group4"])
def test_one_bit_masks_by_pillow(compression):
    Image.fromarray(LABELS > 60).save(file := io.BytesIO(), "TIFF", compression=compression)
    assert np.array_equal(read_tiff(file.getvalue()), LABELS > 60)


def test_four_bit_values():
    pixels = (LABELS[:, :49] % 16).astype("u1")
    assert np.array_equal(read_tiff(written(pixels, bitspersample=4)), pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_files_by_opencv(dtype):
    data = pytest.importorskip("cv2").imencode(".tif", LABELS.astype(dtype))[1].tobytes()
    assert np.array_equal(read_tiff(data), LABELS)


def test_pillows_limit_on_pixels_is_not_ours(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", LABELS.size // 2)
    assert np.array_equal(read_tiff(written(LABELS, compression="lzw", rowsperstrip=2)), LABELS)
    with pytest.raises(TiffError, match="strip too large"):
        read_tiff(written(LABELS, compression="lzw"))


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"compression": "lzw"}])
def test_a_stack_is_a_volume(options):
    volume = np.stack([LABELS + at for at in range(5)]).astype("u2")
    assert np.array_equal(read_tiff(written(volume, **options)), volume)


def test_a_thumbnail_is_no_plane():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(LABELS)
        writer.write(LABELS[::4, ::4], subfiletype=1)
    assert np.array_equal(read_tiff(file.getvalue()), LABELS)


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((8, 8, 3), {"photometric": "rgb"}, "colours"),
        ((8, 8), {"compression": "jpeg"}, "lossy"),
        ((5, 8, 8), {"imagej": True, "truncate": True}, "a page for each"),
        ((5, 8, 8), {"truncate": True}, "a page for each"),
        ((5, 16, 16), {"volumetric": True, "tile": (16, 16)}, "a page for each"),
    ],
)
def test_refusals(shape, options, words):
    with pytest.raises(TiffError, match=words):
        read_tiff(written(np.zeros(shape, "u1"), **options))


@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "tile": (16, 16)}])
def test_a_file_cut_short_is_whole_or_refused(options):
    volume = np.stack([LABELS, LABELS + 1]).astype("u1")
    data = written(volume, **options)
    for length in range(0, len(data), 13):
        with contextlib.suppress(TiffError):
            assert np.array_equal(read_tiff(data[:length]), volume)
