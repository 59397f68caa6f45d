from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks import twins
from panopticeval.tools import twins as by_look
from panopticeval.tools.twins import original_names

HASH = "0123456789abcdef" * 2


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """Those that scikit-image ships, at a size that is quick to change."""
    shipped = Path(pytest.importorskip("skimage").__file__).parent / "data"
    folder = tmp_path_factory.mktemp("photographs")
    names = "astronaut brick camera cell chelsea coffee coins grass gravel ihc moon page"
    for name in names.split():
        Image.open(shipped / f"{name}.png").convert("RGB").resize((300, 240)).save(
            folder / f"{name}.jpg"
        )
    return sorted(folder.iterdir())


@pytest.mark.parametrize("change", list(twins.CHANGES)[:-2])  # crops and slants are not promised
def test_planted_copies_are_found(photographs, change, tmp_path):
    assert twins.found(photographs, change, tmp_path) >= len(photographs) - 1


def test_the_hash_is_imagehashs(photographs):
    imagehash = pytest.importorskip("imagehash")
    for path in photographs:
        grey = Image.open(path).convert("L").resize((64, 64))
        assert np.array_equal(by_look._hash(np.asarray(grey)), imagehash.phash(grey, 16).hash)


def test_other_photographs_and_shots_from_a_fixed_camera_are_no_twins(photographs, tmp_path):
    for at in range(6):
        shot = Image.open(photographs[0])
        ImageDraw.Draw(shot).ellipse((20 + 45 * at, 110, 45 + 45 * at, 135), "white", "black", 5)
        shot.save(tmp_path / f"{at}.jpg")
    assert twins.alarms([*photographs, *tmp_path.iterdir()]) == 0


def test_deep_blank_and_damaged_files(photographs, tmp_path):
    grey = np.asarray(Image.open(photographs[2]).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 16 + 900).save(tmp_path / "deep.png")
    Image.new("L", (9, 9), 0).save(tmp_path / "black.png")
    Image.new("L", (9, 9), 255).save(tmp_path / "white.png")
    (tmp_path / "cut.jpg").write_bytes(photographs[2].read_bytes()[:3000])
    names = ("deep.png", "black.png", "white.png", "cut.jpg", "absent.jpg")
    keys = by_look.picture_keys([photographs[2], *(tmp_path / name for name in names), None])
    assert (keys[0], keys[-2:], len(set(keys))) == (keys[1], [None, None], 5)


def test_the_search_finds_near_hashes_with_a_small_part_of_the_comparisons(monkeypatch):
    rng, count, compared = np.random.default_rng(0), 4000, []
    hashes = rng.integers(0, 256, (count, 8, 32), np.uint8)
    changed = np.packbits(rng.random((500, 256)).argsort(axis=1) < 24, axis=1)
    hashes[:500, 5] = hashes[-500:, 0] ^ changed
    distance = by_look._distance
    monkeypatch.setattr(
        by_look, "_distance", lambda a, b: (compared.append(len(a)), distance(a, b))[1]
    )
    pairs = set(map(tuple, by_look.near_pairs(hashes).tolist()))
    assert pairs <= {(at, count - 500 + at, 5) for at in range(500)}
    assert len(pairs) >= 495
    assert sum(compared) < 8 * count**2 / 40


@pytest.mark.parametrize(
    ("names", "are_twins"),
    [
        ([f"cat_jpg.rf.{HASH}.jpg", f"cat_jpg.rf.{HASH[::-1]}.jpg"], True),
        ([f"cat_jpg.rf.{HASH}.jpg", f"cat_jpg.rf.{HASH}_jpg.rf.{HASH[::-1]}.jpg"], True),
        ([f"IMG_1_scaled_0_png_jpg.rf.{HASH}.jpg", f"IMG_1_scaled_1_png_jpg.rf.{HASH}.jpg"], True),
        (["cat.jpg", "Cat - Copy.JPG"], True),
        (["7_aug1.png", "7_aug2_flipped.png"], True),
        ([f"cat1_jpg.rf.{HASH}.jpg", f"cat2_jpg.rf.{HASH}.jpg"], False),
        (["leaf_crop_1.jpg", "leaf_crop_2.jpg"], False),
        ([f"field7_crop_{at}.jpg" for at in range(30)], False),
        (["a/1.jpg", "b/1_flip.jpg"], False),
        (["1.jpg", "1.jpg"], False),  # each split may count from 1
        (["trip (1).jpg", "trip (2).jpg"], False),
    ],
)
def test_twins_by_name(names, are_twins):
    first, second, *_ = original_names(names)
    assert (first is not None and first == second) == are_twins
