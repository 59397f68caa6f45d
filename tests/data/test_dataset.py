import pickle

import numpy as np
import pytest

import panopticeval as pe
from tests.streams import DEMO_CATEGORIES, demo, demo_score, numbers
from tests.support import CASES, DEMO, read_images


def test_items_hold_the_files_with_raw_ids_or_indices():
    raw, named = pe.PanopticDataset(DEMO / "gt.json"), pe.PanopticDataset(DEMO / "data.yaml")
    images = read_images(DEMO / "gt.json")
    assert raw.image_ids == list(images) == [item.image_id for item in named]
    assert raw.names == {category["id"]: category["name"] for category in DEMO_CATEGORIES}
    assert [category["id"] for category in named.categories] == list(range(9))
    for (ids, entries), item, by_name in zip(images.values(), raw, named, strict=True):
        assert np.array_equal(item.panoptic.data, ids)
        assert item.panoptic.full_records() == entries
        assert by_name.image_path == DEMO / "images" / f"{item.image_id}.jpg"
        names = [named.names[entry["category_id"]] for entry in by_name.panoptic.segments_info]
        assert names == [raw.names[entry["category_id"]] for entry in entries]


def test_indexing_and_pickling():
    dataset = pickle.loads(pickle.dumps(pe.PanopticDataset(DEMO / "gt.json")))
    assert dataset[-1].image_id == dataset[np.int64(23)].image_id == 24
    assert dataset.index_of("24") == 23
    with pytest.raises(IndexError):
        dataset[24]


@pytest.mark.parametrize("case", ["truth-id-unlisted", "truth-listed-without-pixels"])
def test_a_flawed_mask_is_refused_when_it_is_read(case):
    dataset = pe.PanopticDataset(CASES / case / "gt.json")
    with pytest.raises(pe.Refused, match=r"gt\.json, image"):
        list(dataset)


def scored_in_a_worker(items):
    metric = pe.PanopticQuality(DEMO_CATEGORIES)
    ids = [item.image_id for item in items]
    metric.update(pred=[demo("pred")[i] for i in ids], gt=[i.panoptic for i in items], image_id=ids)
    return items, metric, metric.compute().images


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_in_forked_dataloader_workers():
    data = pytest.importorskip("torch.utils.data")
    expected = demo_score()  # so that kernels and threads have run before the fork
    loader = data.DataLoader(
        pe.PanopticDataset(DEMO / "gt.json"),
        batch_size=5,
        num_workers=2,
        collate_fn=scored_in_a_worker,
        multiprocessing_context="fork",
        timeout=120,
    )
    total = pe.PanopticQuality(DEMO_CATEGORIES)
    for items, metric, images in loader:
        assert images == len(items)
        assert all(np.array_equal(i.panoptic.data, demo("gt")[i.image_id].data) for i in items)
        total.merge(metric)
    assert numbers(total.compute()) == numbers(expected)
