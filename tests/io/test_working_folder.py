"""A relative path keeps its meaning when the working folder changes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import panopticeval as pe
from tests.formats.exports import WRITERS, export
from tests.support import CAT, CATEGORIES, seg, write_pair


@pytest.fixture
def two_versions(tmp_path, monkeypatch):
    """Equal names and other pixels. The working folder is the first, which scores 100."""
    cat, other = ([([ids], [seg(1, CAT)])] * 40 for ids in ([1, 1, 0], [0, 0, 1]))
    for name, truth in (("a", cat), ("b", other)):
        (tmp_path / name).mkdir()
        write_pair(tmp_path / name, truth, cat)
    monkeypatch.chdir(tmp_path / "a")
    return lambda *_: monkeypatch.chdir(tmp_path / "b")


@pytest.mark.parametrize("name", WRITERS)
def test_a_dataset_goes_on_reading_its_own_files(name, tmp_path, monkeypatch):
    (tmp_path / "b").mkdir()
    path, options = export(name, tmp_path / "a" / "data")
    expected = list(pe.PanopticDataset(path, **options))
    monkeypatch.chdir(tmp_path / "a")
    nearby = {
        k: v.relative_to(Path.cwd()) if isinstance(v, Path) else v for k, v in options.items()
    }
    dataset = pe.PanopticDataset(path.relative_to(Path.cwd()), **nearby)
    monkeypatch.chdir(tmp_path / "b")
    for item, wanted in zip(dataset, expected, strict=True):
        assert np.array_equal(item.panoptic.data, wanted.panoptic.data)
        assert item.image_path == wanted.image_path


def test_a_metric_goes_on_reading_its_own_truth(two_versions):
    dataset = pe.PanopticDataset("gt.json")
    metric, first = pe.PanopticQuality(dataset, missing="skip"), dataset[0]
    two_versions()
    metric.update(pred=first.panoptic, image_id=dataset.image_ids[1])
    assert metric.compute().pq == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_a_score_goes_on_reading_its_own_masks(two_versions, workers):
    assert pe.score("gt.json", "pred.json", progress=two_versions, workers=workers).pq == 1


def test_a_writer_ends_where_it_began(two_versions, tmp_path):
    shutil.copy("gt.json", tmp_path / "b/out.json")
    with pe.PanopticWriter("out.json", CATEGORIES, overwrite=True) as writer:
        writer.add(pe.Panoptic([[1]], [seg(1, CAT)]), 1)
        two_versions()
    assert len(pe.PanopticDataset(tmp_path / "a/out.json")) == 1
    assert Path("out.json").read_bytes() == (tmp_path / "a/gt.json").read_bytes()


def test_a_conversion_is_never_written_elsewhere(two_versions, tmp_path):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(pe.PanopticEvalError, match="working folder changed"):
        pe.convert("gt.json", "new/out.json", progress=two_versions)
    assert set(tmp_path.rglob("*")) == before
