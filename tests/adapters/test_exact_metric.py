"""The exact metric as a torchmetrics Metric. Lightning's two processes are with the stand-in's."""

import io
import pickle

import pytest

import panopticeval as pe
from panopticeval.adapters import flat_metrics
from tests.streams import DEMO_CATEGORIES, demo, demo_score, fed, numbers
from tests.support import DEMO

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
Exact = pytest.importorskip("panopticeval.adapters.torchmetrics").ExactPanopticQuality


def batch(image_ids):
    sides = {side: [demo(side)[image_id] for image_id in image_ids] for side in ("pred", "gt")}
    return sides | {"image_id": torch.tensor(image_ids)}


def test_in_a_collection_it_equals_score_and_counts_a_repeat_once():
    strict = Exact(DEMO_CATEGORIES, key="PQ", iou=0.75)
    collection = torchmetrics.MetricCollection({"all": Exact(DEMO_CATEGORIES), "strict": strict})
    torch.nn.ModuleList([collection]).to(torch.bfloat16)
    for _ in range(2):
        collection.reset()
        collection.update(**batch(range(1, 13)))
        assert collection.compute()["images"] == 12
        collection.update(**batch(range(12, 25)))
        scores = {key: value.item() for key, value in collection.compute().items()}
        assert scores == flat_metrics(demo_score(), "") | {"strict": demo_score(iou=0.75).pq}
    assert numbers(collection["all"].result()) == numbers(demo_score())


def test_a_call_scores_its_batch_and_adds_it(caplog):
    metric = Exact(pe.PanopticDataset(DEMO / "gt.json"), key="PQ")
    for image_ids in (range(1, 5), range(5, 25)):
        assert metric(**batch(image_ids) | {"gt": None}) == fed(image_ids).compute().pq
    assert metric.compute() == demo_score().pq and "without a prediction" not in caplog.text


def test_copies_merges_and_checkpoints():
    first, second = Exact(DEMO_CATEGORIES, key="PQ"), Exact(DEMO_CATEGORIES, key="PQ")
    first.update(**batch([1, 2]))
    assert first.compute() == fed([1, 2]).compute().pq
    second.update(**batch(range(2, 25)))
    first.merge_state(pickle.loads(pickle.dumps(second.clone())))
    assert first.compute() == demo_score().pq
    model, file = torch.nn.ModuleList([first]), io.BytesIO()
    assert not model.state_dict()
    first.persistent(True)
    torch.save(model.state_dict(), file)
    stored = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    torch.nn.ModuleList([second]).load_state_dict(stored)
    assert second.compute() == demo_score().pq


def test_an_unknown_key_lists_the_real_ones():
    with pytest.raises(pe.PanopticEvalError, match="no score 'pq', only 'PQ'"):
        Exact(DEMO_CATEGORIES, key="pq")(**batch([1]))
