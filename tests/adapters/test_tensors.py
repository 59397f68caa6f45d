"""Runs that are found on the tensors' device, and updates in each of torch's modes."""

import contextlib

import numpy as np
import pytest

import panopticeval as pe
from panopticeval import adapters
from panopticeval.core.runs import runs_from_array
from panopticeval.formats.panoptic import runs_of
from tests.adapters.queries import random_logits, torch
from tests.adapters.test_torchmetrics_adapter import STUFFS, THINGS, Ours, batches
from tests.grid import cells, routes
from tests.grid.test_grid import check, scene_for
from tests.streams import DEMO_CATEGORIES, demo, demo_score
from tests.support import CAT, CATEGORIES, SKY, seg

Exact = pytest.importorskip("panopticeval.adapters.torchmetrics").ExactPanopticQuality


@pytest.mark.parametrize("shape", [(1,), (1, 1), (9, 1), (5000,), (7, 300), (3, 4, 5)])
def test_runs_equal_those_of_the_kernel(shape, device):
    ids = np.random.default_rng(0).integers(0, 3, shape)
    for name in ("uint8", "int16", "uint16", "int32", "int64", "bfloat16", "float32", "float64"):
        tensor = torch.tensor(ids).to(device, getattr(torch, name))
        backwards = tuple(reversed(range(len(shape))))
        for given, array in ((tensor, ids), (tensor.permute(backwards), ids.T)):
            got, expected = runs_of(given), runs_from_array(array)
            assert got.shape == expected.shape
            for own, other in zip(got[1:], expected[1:], strict=True):
                assert own.dtype == other.dtype and own.tolist() == other.tolist()


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (torch.tensor([[0, 1.5]]), "not 1.5"),
        (torch.tensor([[0, torch.nan]]), "not nan"),
        (torch.tensor([[300]]).bfloat16(), "from 256 on"),
        (torch.tensor([[True]]), "not bool"),
        (torch.tensor([[-1]]), "holds -1"),
        (torch.zeros(0, 3), "needs 1 to"),
        (torch.zeros(2, 2, 2), "image by image"),
    ],
)
def test_every_device_refuses_alike(tensor, words, device):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.Panoptic(tensor.to(device), [])


def test_the_grids_arrays_as_tensors_on_an_accelerator(as_accelerator, monkeypatch, tmp_path):
    typed = routes._typed
    monkeypatch.setattr(routes, "_typed", lambda *given: torch.tensor(typed(*given)))
    for cell in cells.covering_cells():
        if cell.route == "arrays":
            check(cell, scene_for(cell.route), tmp_path)
    assert len(as_accelerator) > 20


def test_a_batch_takes_one_copy_of_little_more_than_its_runs(as_accelerator):
    preds = list(demo("pred").values())
    maps = torch.tensor(np.array([pred.data for pred in preds])).long()
    read = pe.Panoptic.from_batch(maps, [pred.segments_info for pred in preds])
    assert len(as_accelerator) == 1 and as_accelerator[0] < maps.nbytes / 8
    metric = pe.PanopticQuality(DEMO_CATEGORIES)
    metric.update(pred=read, gt=list(demo("gt").values()))
    assert metric.compute().metrics == demo_score().metrics
    assert pe.Panoptic.from_batch([], []) == []
    with pytest.raises(pe.PanopticEvalError, match="24 id maps, but 1 lists"):
        pe.Panoptic.from_batch(maps, [[]])


def test_the_stand_in_takes_one_copy_for_both_sides(request):
    expected = Ours(THINGS, STUFFS)(*batches())
    copies = request.getfixturevalue("as_accelerator")
    assert Ours(THINGS, STUFFS)(*batches()) == expected and len(copies) == 1


def scores(prepare=lambda step: step, mode=contextlib.nullcontext):
    """From a validation step that uses each kind of metric and reader."""
    plain, exact, stand_in = pe.PanopticQuality(CATEGORIES), Exact(CATEGORIES), Ours({CAT}, {SKY})
    entries = [seg(1, CAT), seg(2, SKY)]

    def step(classes, masks):
        ids = masks[0, :2].argmax(0) + 1
        truth = pe.Panoptic((masks[0, 0] + 1 < masks[0, 1]) + 1, entries)
        plain.update(pred=pe.Panoptic.from_batch(ids[None], [entries]), gt=truth)
        (pred,) = adapters.from_queries(classes, masks, [ids.shape], CATEGORIES)
        exact.update(pred=pred, gt=truth)
        pairs = torch.stack([torch.where(ids == 1, CAT, SKY), ids], -1)
        plain.update(pred=adapters.from_pairs(pairs, CATEGORIES), gt=truth)
        semantic = torch.from_numpy(truth.to_semantic())
        stand_in.update(pairs[None], torch.stack([semantic, semantic], -1)[None])
        return exact(pred=truth, gt=truth)["PQ"] + plain.compute().pq

    step = prepare(step)
    with mode():
        returned = [float(step(*random_logits(seed, 1))) for seed in range(2)]
    stand_in.false_positives[0] += 1
    return [*returned, plain.compute().pq, float(exact.compute()["PQ"]), float(stand_in.compute())]


@pytest.mark.filterwarnings("error::UserWarning")
def test_updates_in_compiled_code():
    assert scores(lambda step: torch.compile(step, backend="eager")) == scores()


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_updates_in_inference_mode_and_autocast(mode, device):
    assert scores(mode=mode) == scores()
