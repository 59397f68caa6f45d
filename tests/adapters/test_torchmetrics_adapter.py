"""The stand-in beside the real torchmetrics, in a MetricCollection and under Lightning."""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.adapters import from_pairs
from tests.support import ROOT

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
Ours = pytest.importorskip("panopticeval.adapters.torchmetrics").PanopticQuality
Theirs = torchmetrics.detection.PanopticQuality

THINGS, STUFFS = {8, 0, 30}, {5, 2}  # 30 never occurs
CATEGORIES = [{"id": i, "isthing": i in THINGS} for i in THINGS | STUFFS]
VOID = 255


def batches(count=8, shape=(12, 12)):
    """Predictions, and truth with some void, in blocks of three pixels."""
    rng = np.random.default_rng(0)
    size = (count, *shape[:-1], shape[-1] // 3)
    preds = np.stack([rng.choice([8, 0, 5, 2], size), rng.integers(-1, 1, size)], -1).repeat(3, -2)
    target = np.where(rng.random((count, *shape, 1)) < 0.15, np.roll(preds, 2, -2), preds)
    target[rng.random(target.shape[:-1]) < 0.1, 0] = VOID
    return torch.from_numpy(preds), torch.from_numpy(target)


@pytest.mark.parametrize("shape", [(30,), (12, 12), (2, 3, 6)])
def test_equals_torchmetrics_where_nothing_is_predicted_void(shape):
    for flags in itertools.product([False, True], repeat=2):
        got, expected = (
            m(THINGS, STUFFS, False, *flags)(*batches(2, shape)) for m in (Ours, Theirs)
        )
        assert expected.max() > 0
        torch.testing.assert_close(got, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pairs_of_floats_and_the_four_states(dtype):
    ours, theirs = Ours(THINGS, STUFFS), Theirs(THINGS, STUFFS)
    preds, target = batches()
    ours.update(preds.to(dtype), target.to(dtype))
    theirs.update(preds.float(), target.float())
    assert ours.cat_id_to_continuous_id == theirs.cat_id_to_continuous_id
    for name in ("true_positives", "false_positives", "false_negatives", "iou_sum"):
        assert getattr(theirs, name).any()
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name), atol=1e-5, rtol=0)
    with pytest.raises(pe.PanopticEvalError, match="from 256 on"):
        ours.update(preds.bfloat16() + 300, target)


def test_writes_to_the_four_states_count_as_in_torchmetrics():
    def score(kind):
        metric = kind(THINGS, STUFFS, return_sq_and_rq=True, return_per_class=True)
        metric.true_positives[0] += 5
        metric.reset()
        metric.false_positives[1] += 2
        metric.update(*batches(2))
        metric.iou_sum[2] += 0.75
        metric.true_positives[2] += 1
        metric.false_negatives = metric.false_negatives + 1
        metric.iou_sum[3] = 0
        metric(*batches(2))
        return metric.compute()

    assert score(Ours)[2, 1] == 0.75
    torch.testing.assert_close(score(Ours), score(Theirs), atol=1e-6, rtol=0)
    assert Ours(THINGS, STUFFS).void_color == Theirs(THINGS, STUFFS).void_color


def test_a_model_in_low_precision_does_not_round_its_metric():
    plain, metric = Ours(THINGS, STUFFS), Ours(THINGS, STUFFS)
    for _ in range(2):
        torch.nn.ModuleList([metric]).to(torch.bfloat16)
        for one in (plain, metric):
            one.update(*batches())
    assert metric.compute().item() == plain.compute().item()


def test_the_state_of_version_0_2_loads():
    rows = torch.tensor([[1, 0], [1, 0], [0, 0], [3 << 25, 0], [0, 0]])  # an IoU of 0.75
    model = torch.nn.ModuleDict({"pq": Ours({0}, {1})})
    model.load_state_dict({"pq.counts_b758c89b": rows})
    model["pq"].update(*[torch.zeros(0, 1, 2)] * 2)
    assert model["pq"].compute() == 0.5


def test_predicted_void_is_forgiven_as_in_torchmetrics_with_one_warning(caplog):
    preds, target = batches(24, (4, 6))
    is_void = torch.rand(preds.shape[:-1], generator=torch.Generator().manual_seed(0)) < 0.4
    preds[is_void] = torch.tensor([VOID, 0])
    ours, theirs = (kind(THINGS, STUFFS, True) for kind in (Ours, Theirs))
    official, quiet = (Ours(THINGS, STUFFS, True, protocol=p) for p in ("default", "torchmetrics"))
    collection = torchmetrics.MetricCollection({"a": ours, "b": official})
    for metric in (collection, theirs, quiet):
        metric.update(preds[:1], torch.full_like(target[:1], VOID))
        for batch in zip(preds.split(12), target.split(12), strict=True):
            metric.update(*batch)
    for name in ("true_positives", "false_positives", "false_negatives", "iou_sum"):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name), atol=1e-5, rtol=0)
    plain = pe.PanopticQuality(CATEGORIES)
    plain_update(plain, preds, target, None)
    assert plain.compute().pq == official.compute() < ours.compute() == quiet.compute()
    assert caplog.text.count("torchmetrics forgives") == 1


def test_it_has_every_public_attribute_of_torchmetrics():
    ours, theirs = Ours(THINGS, STUFFS), Theirs(THINGS, STUFFS)
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []


def test_any_batching_gives_the_bits_of_the_plain_metric():
    preds, target = batches(40)
    plain = pe.PanopticQuality(CATEGORIES)
    plain_update(plain, preds, target, None)
    for size in (1, 7, 40):
        metric = Ours(THINGS, STUFFS, return_sq_and_rq=True).half()
        metric.update(preds[:0], target[:0])
        for batch in zip(preds.split(size), target.split(size), strict=True):
            metric(*batch)
        assert pickle.loads(pickle.dumps(metric)).compute().tolist() == list(
            plain.compute().all[:3]
        )


def test_in_a_collection():
    metrics = {
        "pq": Ours(THINGS, STUFFS),
        "classes": Ours(THINGS, STUFFS, return_per_class=True),
        "all things": Ours(THINGS | STUFFS, []),
        "theirs": Theirs(THINGS, STUFFS),
    }
    alone = {name: metric.clone() for name, metric in metrics.items()}
    collection = torchmetrics.MetricCollection(metrics)
    preds, target = batches()
    # The first batch leaves every state zero, so that all look alike.
    for batch in (preds, torch.full_like(target, VOID)), (preds, target):
        for metric in (collection, *alone.values()):
            metric.update(*batch)
    assert all(torch.equal(v, alone[name].compute()) for name, v in collection.compute().items())
    collection.reset()
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert collection["pq"].compute().isnan()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda metric: metric({1.5}, {2}),
        lambda metric: metric({1}, {1}),
        lambda metric: metric([], []),
        lambda metric: metric({1}, {2}).update(np.ones((1, 2, 2)), torch.ones(1, 2, 2)),
        lambda metric: metric({1}, {2}).update(torch.ones(1, 3, 2), torch.ones(1, 2, 2)),
        lambda metric: metric({1}, {2}).update(torch.ones(2, 2), torch.ones(2, 2)),
        lambda metric: metric({1}, {2}).update(*batches()),
    ],
)
def test_raises_what_torchmetrics_raises(misuse):
    with pytest.raises((TypeError, ValueError)) as expected:
        misuse(Theirs)
    with pytest.raises(expected.type):
        misuse(Ours)


LIGHTNING_RUN = """
import json, lightning, torch, panopticeval as pe
from panopticeval.adapters.torchmetrics import ExactPanopticQuality
from tests.adapters.test_torchmetrics_adapter import (
    CATEGORIES, STUFFS, THINGS, Ours, batches, plain_update)

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.pq = torch.nn.Linear(1, 1), Ours(THINGS, STUFFS)
        self.plain = pe.PanopticQuality(CATEGORIES)
        self.exact = ExactPanopticQuality(CATEGORIES, key="PQ")

    def validation_step(self, batch):
        self.pq.update(*batch[:2])
        self.log("pq", self.pq, batch_size=2)
        plain_update(self.plain, *batch)
        plain_update(self.exact, *batch)
        self.log("exact", self.exact, batch_size=2)

    def on_validation_epoch_end(self):
        self.scores = [self.pq.compute().item(), self.plain.compute().pq]
        self.scores += [self.plain.compute(sync=False).images]

model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False
)
data = torch.utils.data.TensorDataset(*batches(), torch.arange(8))
(logged,) = trainer.validate(model, torch.utils.data.DataLoader(data, 2), verbose=False)
with open(f"{trainer.global_rank}.json", "w") as file:
    json.dump([[logged["pq"], logged["exact"]], *model.scores], file)
trainer.strategy.barrier()
"""


def plain_update(metric, preds, target, image_ids):
    pred, gt = ([from_pairs(i.abs(), CATEGORIES, void=VOID) for i in s] for s in (preds, target))
    metric.update(pred=pred, gt=gt, image_id=image_ids)


def test_in_a_two_process_lightning_run(tmp_path):
    pytest.importorskip("lightning")
    (tmp_path / "train.py").write_text(LIGHTNING_RUN)
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as run:
        try:
            assert run.wait(300) == 0
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            raise
    expected = Ours(THINGS, STUFFS)(*batches()).item()
    for rank in range(2):
        logged, *scores = json.loads((tmp_path / f"{rank}.json").read_text())
        assert (logged, scores) == (pytest.approx([expected] * 2), [expected, expected, 4])
