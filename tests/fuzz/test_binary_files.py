"""Damaged masks and archives are refused by name, or read as their own libraries read them."""

import io
import itertools
import os
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import panopticeval as pe
from panopticeval.checks.findings import Reporter, refuse
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import files_in, read_limited
from panopticeval.io.mat_files import read_mat
from panopticeval.io.numpy_files import read_array
from panopticeval.io.png.decoding import read_mask
from panopticeval.io.tiff import TiffError, read_tiff
from tests.fuzz.damage import damaged_bytes, damaged_text, fuzz
from tests.png_builder import chunk, filtered, png
from tests.protocols.support import sample, saved

LABELS = np.random.default_rng(0).integers(0, 9, (6, 4)).repeat(3, axis=1).astype("u1")


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def by_pillow(pixels, kind, **options):
    return written(lambda file: Image.fromarray(pixels).save(file, kind, **options))


def damaged_png(data, rng):
    """Mostly with its checksums mended, or nothing would get past them."""
    if rng.random() < 0.2:
        return damaged_bytes(data, rng)
    chunks, at = [], 8
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        chunks.append([kind, data[at + 8 : at + 8 + size]])
        at += size + 12
    chosen = rng.choice(chunks[:-1])
    if chosen[0] == b"IDAT" and rng.random() < 0.8:
        chosen[1] = zlib.compress(damaged_bytes(zlib.decompress(chosen[1]), rng))
    else:
        chosen[1] = damaged_bytes(chosen[1], rng)
    return data[:8] + b"".join(chunk(*parts) for parts in chunks)


def png_ids(data):
    image = Image.open(io.BytesIO(data))
    pixels, depth = np.asarray(image).astype(np.int64), data[24]
    if image.mode in ("RGB", "RGBA"):
        return pixels[..., :3] @ [1, 256, 65536]
    if image.mode == "L":
        return pixels // (255 // (2**depth - 1))
    return pixels[..., 0] if image.mode == "LA" else pixels


@pytest.mark.kernels
def test_png(tmp_path):
    path, (height, width) = tmp_path / "a.png", LABELS.shape
    colours = np.stack([LABELS, LABELS * 9, LABELS * 20, LABELS], axis=-1)
    sound = [
        png(width, height, filtered(colours[..., :3], [0, 1, 2, 3, 4, 4])),
        png(width, height, filtered(colours, [4, 3, 2, 1, 0, 4]), colour=6),
        png(width, height, filtered(colours[..., :2], [1] * 6), 16, 0),
        png(2 * width, height, filtered(colours[..., :1], [4] * 6), 4, 3, palette=bytes(48)),
        png(2, 2, b"\0\1\0\2\0\3\4", colour=0, interlaced=1),
        by_pillow(LABELS > 4, "PNG"),
    ]

    def read():
        report = Reporter([])
        runs = read_mask(path, None, report)
        refuse(report.findings)
        return runs.ids.repeat(runs.lengths).reshape(runs.shape)

    for _, data, ids in fuzz(path, sound, damaged_png, read, 600):
        assert np.array_equal(ids, png_ids(data))


def test_tiff(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    pytest.importorskip("imagecodecs")
    path = tmp_path / "a.tif"

    def tiff(pixels, **options):
        options |= {"photometric": "minisblack", "metadata": None, "software": False}
        return written(lambda file: tifffile.imwrite(file, pixels, **options))

    sound = [
        tiff(LABELS, rowsperstrip=4),
        tiff(LABELS.astype("i2"), compression="zlib", predictor=True, byteorder=">"),
        tiff(LABELS.astype("f4"), compression="lzw", predictor=True, tile=(16, 16)),
        tiff(LABELS, compression="packbits", bigtiff=True, rowsperstrip=2),
        tiff(LABELS, compression="lzma"),
        tiff(np.stack([LABELS, LABELS]), compression="zlib"),
        by_pillow(LABELS > 4, "TIFF", compression="group4"),
    ]

    def read():
        try:
            return read_tiff(path.read_bytes())
        except TiffError as error:
            raise pe.PanopticEvalError(f"{path} {error}") from None

    compared = 0
    for original, data, pixels in fuzz(path, sound, damaged_bytes, read, 1500):
        if original is sound[-1]:
            continue  # fax decoders each patch up damaged rows in their own way
        try:
            expected = tifffile.imread(io.BytesIO(data), key=0)
        except Exception:
            continue  # it also reads tags that say nothing of the pixels
        first_page = pixels.reshape(-1, *pixels.shape[-2:])[0]
        assert np.array_equal(first_page, expected, equal_nan=True), data
        compared += 1
    assert compared > 100


def damaged_npy(data, rng):
    if rng.random() < 0.4:
        return damaged_bytes(data, rng)
    header = damaged_text(data[10:127].rstrip(), rng, [b"O", b"U1", b"V0", b"f16", b"M8", b"(2,)"])
    return data[:10] + header[:117].ljust(117) + data[127:]


@pytest.mark.filterwarnings("ignore")  # NumPy's, about odd headers
def test_npy(tmp_path):
    path = tmp_path / "a.npy"
    arrays = [LABELS, LABELS.T.astype(">i4"), LABELS.astype("f4"), LABELS > 4]
    sound = [written(lambda file, own=own: np.save(file, own)) for own in arrays]
    report = Reporter([], file=path)
    for _, data, array in fuzz(path, sound, damaged_npy, lambda: read_array(path, report), 1000):
        assert np.array_equal(array, np.load(io.BytesIO(data)), equal_nan=True)


def test_npz(tmp_path):
    path = tmp_path / "a.npz"
    sound = [
        written(lambda f, save=save: save(f, LABELS)) for save in (np.savez, np.savez_compressed)
    ]
    report = Reporter([], file=path)
    for *_, array in fuzz(path, sound, damaged_bytes, lambda: read_array(path, report), 1000):
        assert np.array_equal(array, LABELS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("protocol", "name"),
    [("pannuke", "masks.npy"), ("pannuke", "types.npy"), ("conic", "labels.npy")],
)
def test_stacks(tmp_path, protocol, name):
    gt, pred = saved(protocol, tmp_path, *sample(protocol, 2))
    sound = [(gt / name).read_bytes()]

    def read():
        return pe.score(gt, pred, protocol=protocol, workers=1)

    fuzz(gt / name, sound, damaged_npy, read, 100, names_file=False)


def damaged_mat(data, rng):
    """Also within a compressed variable, if that is the only one."""
    if data[128:132] != b"\17\0\0\0" or rng.random() < 0.5:
        return damaged_bytes(data, rng)
    packed = zlib.compress(damaged_bytes(zlib.decompress(data[136:]), rng))
    return data[:132] + struct.pack("<I", len(packed)) + packed


def test_mat(tmp_path):
    path = tmp_path / "a.mat"

    def mat(variables, **options):
        data = written(lambda file: savemat(file, variables, **options))
        return data.replace(data[:116], b"MATLAB".ljust(116)) if data[0] == 77 else data  # a date

    others = {"id": [1, 2], "note": "text", "more": {"a": 1}}
    sound = [
        mat(others | {"inst_map": LABELS}),
        mat({"inst_map": LABELS.astype("f8")}, do_compression=True),
        mat({"id": [1], "inst_map": LABELS}, format="4"),
    ]

    def read():
        return read_mat(path, "inst_map", Reporter([], file=path))

    for *_, array in fuzz(path, sound, damaged_mat, read, 2000):
        assert array.size == LABELS.size
    for *_, array in fuzz(path, sound[1:2], damaged_bytes, read, 300):
        assert np.array_equal(array, LABELS)  # compressed values have a checksum


def test_zip(tmp_path):
    path, members = tmp_path / "a.zip", {"a.txt": b"0 1 " * 9, "b/ü.png": b"mask", "b/c/d": b"1"}

    def pack(file, method):
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data, method)

    def read():
        # Archives are told apart by their time, which moves too slowly for this loop.
        os.utime(path, ns=(0, next(clock)))
        return {
            name: read_limited(path / name, 999, Reporter([], file=path)) for name in files_in(path)
        }

    clock = itertools.count(step=10**9)
    sound = [written(lambda file, method=method: pack(file, method)) for method in (0, 8)]
    for *_, found in fuzz(path, sound, damaged_bytes, read, 1500):
        assert found.items() <= members.items()  # a damaged name may be a hidden file's


@pytest.mark.filterwarnings("ignore")  # Pillow's, about damaged EXIF
def test_headers_of_photographs(tmp_path):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[0x0112] = 6
    sound = [by_pillow(LABELS, kind, exif=exif) for kind in ("JPEG", "PNG", "TIFF", "WEBP", "BMP")]

    def read():
        try:
            return photograph_size(path)
        except (OSError, Image.DecompressionBombError) as error:
            raise pe.PanopticEvalError(f"{path} {error}") from None

    for *_, size in fuzz(path, sound, damaged_bytes, read, 500):
        assert sorted(size.shown) == sorted(size.stored)
