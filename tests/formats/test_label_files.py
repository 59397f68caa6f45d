"""NumPy label maps, VOC's layout, and categories in text files."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.conversion_support import save
from tests.formats.exports import write
from tests.formats.test_faults import CELLS, found, refusal

LABELS = np.array([[0, 1, 1], [0, 0, 70000]])


@pytest.mark.parametrize(
    "array", [LABELS, LABELS.astype(">f4"), np.asfortranarray(LABELS), LABELS[None, ..., None]]
)
@pytest.mark.parametrize("store", [np.save, np.savez, np.savez_compressed])
def test_numpy_files_are_label_maps(tmp_path, array, store):
    store(tmp_path / "a", array)
    assert found(tmp_path, **CELLS) == [("background", 3), ("cell", 1), ("cell", 2)]


class _Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def huge_header(path):
    with open(f"{path}.npy", "wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": (1 << 20, 1 << 20)}
        np.lib.format.write_array_header_1_0(file, header)


def bzipped(path):
    np.save(data := io.BytesIO(), LABELS)
    with zipfile.ZipFile(f"{path}.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", data.getvalue())


@pytest.mark.parametrize(
    ("store", "words"),
    [
        (lambda path: np.save(path, np.array([_Trap()])), "pickled objects"),
        (lambda path: np.savez(path, np.array([_Trap()])), "pickled objects"),
        (lambda path: np.savez(path, a=LABELS, b=LABELS), "one array, not 'a', 'b'"),
        (lambda path: np.save(path, LABELS / 2), "whole numbers"),
        (lambda path: np.save(path, np.ones((2, 2, 2))), "one plane"),
        (lambda path: np.save(path, np.ones((0, 2))), "one plane"),
        (lambda path: path.with_suffix(".npz").write_bytes(b"PK\3\4"), "cannot be read"),
        (huge_header, "does not fit its shape"),
        (bzipped, "deflated"),
    ],
)
def test_other_numpy_files_are_refused(tmp_path, store, words):
    store(tmp_path / "a")
    assert words in refusal("stats", tmp_path, "--from", "label-maps", "--category", "cell")


def palette_png(path, indices):
    image = Image.fromarray(np.array(indices, np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[1] * 3 * 252, 224, 224, 192])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.mark.parametrize(
    ("listing", "text"),
    [
        ("", ""),
        ("class_names.txt", "_background_\naeroplane\nbicycle\n"),
        ("labelmap.txt", "background:::\naeroplane:::\nbicycle:::\n"),
        ("labelmap.txt", "bicycle:0,128,0::\r\nbackground:0,0,0::\r\nignored:224,224,192::\r\n"),
    ],
)
def test_pascal_voc_has_void_outlines_and_splits(tmp_path, listing, text):
    root = tmp_path / "VOC2012"
    for stem, objects in (("a", [0, 0, 0, 0]), ("b", [0, 1, 255, 2])):
        palette_png(root / f"SegmentationObject/{stem}.png", [objects])
        palette_png(root / f"SegmentationClass/{stem}.png", [[2 if v == 1 else v for v in objects]])
    write(root / "ImageSets/Segmentation/val.txt", "b\n")
    options = {"things": "all"} if listing else {}
    if listing:
        write(root / listing, text)
    wanted = [("background", 1), ("bicycle", 1), ("bicycle", 1)]
    assert found(tmp_path, "val", from_format="voc", **options) == wanted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cat:1,2,3::\ndog:1,2,3::", "the colour of another label"),
        ("cat:1,2,3::\ndog", "should be like"),
        ("cat:1,2,4::", "holds (1, 2, 3), which the label map lacks"),
    ],
)
def test_a_label_map_that_does_not_fit_is_refused(tmp_path, text, words):
    for folder in ("SegmentationObject", "SegmentationClass"):
        save(tmp_path / folder / "a.png", [[[1, 2, 3]]])
    write(tmp_path / "labelmap.txt", text)
    assert words in refusal("stats", tmp_path, "--from", "voc", "--things", "all")


@pytest.mark.parametrize(
    ("text", "first"),
    [("road\ncar", "road"), ("__ignore__\n_background_\ncar", "background")],
)
def test_a_text_list_numbers_its_names_from_zero(tmp_path, text, first):
    options = {"categories": write(tmp_path / "c.txt", text), "things": "car", "divisor": 100}
    folder = save(tmp_path / "maps/a.png", [[0, 101]])
    assert found(folder, from_format="label-maps", **options) == sorted([("car", 1), (first, 1)])


def test_mapillarys_config_gives_things_and_what_is_not_evaluated(tmp_path):
    kinds = [("Bird", True, True), ("Road", False, True), ("Unlabeled", False, False)]
    labels = [dict(zip(("readable", "instances", "evaluate"), k, strict=True)) for k in kinds]
    config = write(tmp_path / "config.json", {"labels": labels, "version": 1.1})
    folder = save(tmp_path / "instances/a.png", [[0, 1, 256, 512]], "u2")
    options = {"categories": config, "divisor": 256, "instance_zero": "object"}
    assert found(folder, from_format="label-maps", **options) == [("Bird", 1)] * 2 + [("Road", 1)]
