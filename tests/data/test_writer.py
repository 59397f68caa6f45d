import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

import panopticeval as pe
from panopticeval.formats.panoptic import runs_of
from panopticeval.io.png.encoding import encode
from tests.sample import FIRST, IMAGES, codes
from tests.support import (
    CAT,
    CATEGORIES,
    SKY,
    image_pairs,
    read_ids,
    read_images,
    seg,
    to_rgb,
    write_json,
)

ONE, TWO = (pe.Panoptic(*image) for image in IMAGES.values())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.json"


@pytest.mark.kernels
@given(pair=image_pairs())
def test_pillow_reads_back_every_kind_of_png(pair):
    ids = pair[0][0]
    assert (read_ids(io.BytesIO(encode(runs_of(ids)))) == ids).all()
    for kind, values in (("grey8", ids % 251), ("grey16", ids % 65521)):
        assert (np.asarray(Image.open(io.BytesIO(encode(runs_of(values), kind)))) == values).all()


@given(pair=image_pairs())
def test_an_output_holds_what_was_added_and_passes_validate(tmp_path_factory, pair):
    out = tmp_path_factory.mktemp("writer") / "out.json"
    with pe.PanopticWriter(out, CATEGORIES) as writer:
        for image_id, (ids, entries) in zip((np.int64(1), "a/b"), pair, strict=True):
            writer.add(pe.Panoptic(ids, [e | {"area": 0} for e in entries]), image_id)
    result = pe.validate(out, out, workers=1)
    assert codes(result.errors + result.warnings) <= {"PE208", "PE209", "PE704"}
    for (ids, entries), (read, written) in zip(pair, read_images(out).values(), strict=True):
        assert (read == ids).all()
        assert all(e.items() <= w.items() for e, w in zip(entries, written, strict=True))


def test_real_masks_come_out_equal_and_about_as_small_as_pillows(shared, out):
    source = shared / "coco/annotations/panoptic_val2017.json"
    dataset, pillows = pe.PanopticDataset(source), io.BytesIO()
    items = [dataset[at] for at in range(20)]
    with pe.PanopticWriter(out, dataset.categories) as writer:
        for item in items:
            writer.add(item.panoptic, item.image_id)
            Image.fromarray(to_rgb(item.panoptic.data)).save(pillows, "PNG")
    assert sum(p.stat().st_size for p in out.with_suffix("").iterdir()) <= 1.5 * pillows.tell()
    written, original = (json.loads(path.read_text())["annotations"][:20] for path in (out, source))
    assert [a["segments_info"] for a in written] == [a["segments_info"] for a in original]
    assert pe.validate(out).passed(strict=True)


def test_names_and_further_keys_are_written_as_given(out):
    with pe.PanopticWriter(out, CATEGORIES, extra={"info": {"year": np.int64(2020)}}) as writer:
        writer.add(ONE, 1, image={"file_name": "city/a.b.jpg", "license": 3}, extra={"seen": True})
        writer.add(TWO, 2, file_name="second.png")
    document = json.loads(out.read_text())
    assert [a["file_name"] for a in document["annotations"]] == ["city/a.b.png", "second.png"]
    kept = document["info"], document["images"][0]["license"], document["annotations"][0]["seen"]
    assert kept == ({"year": 2020}, 3, True)
    assert pe.validate(out).findings == []


def test_ids_too_large_for_a_png_are_renumbered(out):
    with pe.PanopticWriter(out, CATEGORIES) as writer:
        writer.add(pe.Panoptic([[2**40, 0, 7]], [seg(2**40, CAT), seg(7, SKY)]), 1)
    ids, entries = read_images(out)[1]
    assert (ids.tolist(), [entry["id"] for entry in entries]) == ([[2, 0, 1]], [2, 1])


def test_threads_may_add_in_any_order(out):
    with pe.PanopticWriter(out, CATEGORIES) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: writer.add(ONE, at, position=at), reversed(range(50))))
    assert list(read_images(out)) == list(range(50))


def test_a_zip_unpacks_to_a_sound_submission(tmp_path):
    with pe.PanopticWriter(tmp_path / "run.zip", CATEGORIES) as writer:
        writer.add(ONE, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["run.zip"]
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        archive.extractall(tmp_path)
    assert pe.validate(tmp_path / "run.json", tmp_path / "run.json").findings == []


@pytest.mark.parametrize(
    ("words", "entries", "keywords"),
    [
        ("PE107", [seg(1, 777)], {}),
        ("PE119", [seg(1, CAT, isthing=False)], {}),
        ("PE205", [seg(1, CAT), seg(1, CAT)], {}),
        ("PE111", [seg(1, CAT)], {"file_name": "../up.png"}),
        ("already written", [seg(1, CAT)], {"file_name": "1.PNG"}),
        ("already written", [seg(1, CAT)], {"image_id": "1", "file_name": "other.png"}),
        ("cannot be written as JSON", [seg(1, CAT, mine={1, 2})], {}),
        ("too long", [seg(1, CAT)], {"file_name": "a" * 300}),
    ],
)
def test_a_refused_image_leaves_no_trace(out, words, entries, keywords):
    with pe.PanopticWriter(out, CATEGORIES) as writer:
        writer.add(ONE, 1)
        with pytest.raises((pe.PanopticEvalError, OSError), match=words):
            writer.add(pe.Panoptic([[1]], entries), **{"image_id": 2} | keywords)
        writer.add(pe.Panoptic([[1]], [seg(1, SKY), seg(1, SKY)]), 2)
    assert pe.validate(out).findings == []
    assert (read_images(out)[1][0] == FIRST).all()


def test_misuse_is_refused_and_writes_nothing(out):
    with pytest.raises(pe.Refused, match="isthing"):
        pe.PanopticWriter(out, [{"id": 1, "name": "cat"}])
    with pytest.raises(pe.PanopticEvalError, match="with block"):
        pe.PanopticWriter(out, CATEGORIES).add(ONE, 1)
    with pytest.raises(pe.PanopticEvalError, match="No image"), pe.PanopticWriter(out, CATEGORIES):
        pass
    assert list(out.parent.iterdir()) == []


def test_a_dataset_may_supply_the_categories(tmp_path, out):
    dataset = pe.PanopticDataset(write_json(tmp_path / "gt.json", IMAGES, CATEGORIES))
    with pe.PanopticWriter(out, dataset, extra={2020: "year"}) as writer:
        writer.add(ONE, 1)
    document = json.loads(out.read_text())
    assert (document["categories"], document["2020"]) == (dataset.categories, "year")


def test_a_zip_refuses_a_name_that_is_not_unicode(tmp_path):
    writer = pe.PanopticWriter(tmp_path / "run.zip", CATEGORIES)
    with pytest.raises(pe.PanopticEvalError, match="file name"), writer:
        writer.add(ONE, "caf\udce9")
    assert list(tmp_path.iterdir()) == []
