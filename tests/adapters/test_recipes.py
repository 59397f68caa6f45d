"""The manual's recipes, run as they are printed in the real frameworks."""

import logging
import os
import re
import tempfile
from pathlib import Path

import pytest
from PIL import Image

import panopticeval as pe
from panopticeval import adapters
from tests.adapters.queries import SIZES, torch, write_dataset
from tests.streams import DEMO_CATEGORIES, demo, demo_score, run_ranks
from tests.support import CAT, DEMO, DOG, ROOT, seg


def recipe(heading, page="training.md"):
    text = (ROOT / "docs" / page).read_text("utf-8").partition(f"# {heading}\n")[2]
    return re.search(r"^```py(?:thon)?\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1]


def names(**given):
    return {"pe": pe, "adapters": adapters, "torch": torch, "Image": Image, **given}


def test_flat_metrics():
    result = demo_score()
    flat = adapters.flat_metrics(result, "test_", classes=True, causes=True)
    assert (flat["test_PQ"], flat["test_images"]) == (result.pq, 24)
    assert flat["test_PQ/person"] == result.per_class["person"].pq
    losses = [value for key, value in flat.items() if key.startswith("test_loss/")]
    assert flat["test_loss/missed"] > 0 and sum(losses) == pytest.approx(1 - result.pq)
    assert {type(value) for value in flat.values()} == {float}
    assert not any(key.count("/") > 1 for key in adapters.flat_metrics(result))
    sliced = demo_score(by="width")
    assert adapters.flat_metrics(sliced)["val/width/400/PQ"] == result.pq

    metric = pe.PanopticQuality([{"id": i, "name": "pet", "isthing": 1} for i in (1, CAT, DOG)])
    pets = pe.Panoptic([[1, 2]], [seg(1, CAT), seg(2, DOG)])
    metric.update(pred=pets, gt=pets)
    flat = adapters.flat_metrics(metric.compute(), "", classes=True)
    assert [key for key in flat if "/" in key] == ["PQ/pet_17", "PQ/pet_18"]


def test_lightning_with_each_way_to_shorten_a_run(tmp_path, monkeypatch):
    lightning = pytest.importorskip("lightning")
    monkeypatch.chdir(tmp_path)
    given = names(dataset=pe.PanopticDataset(DEMO / "gt.json"), predictions=demo("pred"))
    exec(recipe("Lightning"), given)

    class Learner(given["Segmenter"]):
        def training_step(self, _):
            return self.weight.square()

        def configure_optimizers(self):
            return torch.optim.SGD([self.weight], 0.1)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    for flags, images in [
        ({"fast_dev_run": True}, 8),
        ({"limit_val_batches": 2}, 16),
        ({"overfit_batches": 1}, 8),
        ({}, 24),
    ]:
        model = Learner()
        model.weight = torch.nn.Parameter(torch.ones(()))
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, **quiet, **flags)
        trainer.fit(model, given["loader"], given["loader"])
        assert trainer.callback_metrics["val/images"] == images
    assert trainer.callback_metrics["val/PQ"].item() == pytest.approx(demo_score().pq)


def hugging_face(
    folder, monkeypatch, family="Mask2Former", more=("accelerate", "Hugging Face Trainer")
):
    """What each recipe leaves behind, with a perfect model and batches of mixed shapes."""
    from tests.adapters.test_val import make_perfect, tiny

    monkeypatch.chdir(folder)
    make_perfect(monkeypatch, family)
    model, processor = tiny(family)
    dataset = pe.PanopticDataset(write_dataset(folder))
    first = names(dataset=dataset, model=model, processor=processor, device="cpu")
    exec(recipe("transformers"), first)
    others = [dict(first) for _ in more]
    for heading, given in zip(more, others, strict=True):
        exec(recipe(heading), given)
    return first, *others


@pytest.mark.parametrize("family", ["Mask2Former", "Eomt"])
def test_a_perfect_model_stays_so_in_batches_of_mixed_shapes(family, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    (given,) = hugging_face(tmp_path, monkeypatch, family, ())
    assert given["result"].rq == 1 and given["result"].pq > 0.95
    given["metric"].reset()
    for batch in given["loader"]:
        batch["pixel_mask"] = torch.ones_like(batch["pixel_mask"])
        given["metric"].update(
            pred=given["predict"](given["model"], batch), image_id=batch["image_ids"]
        )
    assert given["metric"].compute().pq < 0.6  # so it is the cropping that keeps it


def test_accelerate_and_the_trainer(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    plain, accelerated, trained = hugging_face(tmp_path, monkeypatch)
    assert accelerated["result"] == plain["result"]
    scores = trained["scores"]
    assert (scores["eval_RQ"], scores["eval_images"]) == (1, len(SIZES))
    assert trained["trainer"].evaluate(metric_key_prefix="test")["test_PQ"] == scores["eval_PQ"]
    assert trained["arguments"].greater_is_better


def mmengine_runner(folder, image_ids=range(1, 25), **options):
    """A Runner whose model replays the demo's predictions in mmdet's form."""
    from mmengine import Config
    from mmengine.model import BaseModel
    from mmengine.runner import Runner
    from mmengine.structures import BaseDataElement, PixelData

    classes = [category["id"] for category in DEMO_CATEGORIES]

    class Replay(BaseModel):
        def val_step(self, batch):
            return list(map(self.forward, batch))

        def forward(self, image_id):
            pred = demo("pred")[image_id]
            pixels = torch.full((1, *pred.shape), len(classes))
            for instance, entry in enumerate(pred.segments_info):
                label = classes.index(entry["category_id"])
                pixels[0, pred.segment_mask(entry["id"])] = instance * 1000 + label
            facts = {"img_id": image_id, "img_path": f"{image_id}.jpg"}
            output = PixelData(sem_seg=pixels)
            return BaseDataElement(metainfo=facts, pred_panoptic_seg=output)

    class Ids(list):
        metainfo = property(lambda _: {"classes": [c["name"] for c in DEMO_CATEGORIES]})

    (folder / "config.py").write_text(recipe("From mmdet", "migrating.md"))
    evaluator = Config.fromfile(folder / "config.py").val_evaluator
    evaluator[0].update(ann_file=str(DEMO / "gt.json"), seg_prefix=str(DEMO / "gt"), **options)
    loader = {"dataset": Ids(image_ids), "batch_size": 5, "collate_fn": list}
    loader["sampler"] = {"type": "DefaultSampler", "shuffle": False}
    return Runner(
        Replay(), str(folder), val_dataloader=loader, val_cfg={}, val_evaluator=evaluator,
        log_level="ERROR",
    )  # fmt: skip


def test_an_mmengine_config_names_the_metric(tmp_path):
    pytest.importorskip("mmengine")
    options = {"classwise": True, "backend_args": None, "output": str(tmp_path / "result.json")}
    runner, expected = mmengine_runner(tmp_path, metrics="semantic", **options), demo_score()
    scores = runner.val()
    assert runner.val() == scores
    assert scores["coco_panoptic/PQ"] == 100 * expected.pq
    assert scores["coco_panoptic/RQ_st"] == 100 * expected.stuff.rq
    assert scores["coco_panoptic/PQ/person"] == 100 * expected.per_class["person"].pq
    assert 50 < scores["coco_panoptic/mIoU"] < 100 and len(scores) == 9 + 4 + expected.all.n
    assert pe.Result.load(tmp_path / "result.json").pq == expected.pq
    (metric,) = runner.val_evaluator.metrics
    with pytest.raises(pe.PanopticEvalError, match="no 'pred_panoptic_seg'"):
        metric.process(None, [{"img_id": 1}])
    strict = mmengine_runner(tmp_path, [1], missing="error")
    with pytest.raises(pe.Refused, match="no prediction"):
        strict.val()


def two_ranks(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(ACCELERATE_USE_CPU="1", MASTER_ADDR="127.0.0.1")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        runner = mmengine_runner(
            Path(folder), range(1, 4), outfile_prefix=f"{folder}/p", missing="skip"
        )
        _, accelerated, trained = hugging_face(Path(folder), monkeypatch)
        scores = [runner.val()["coco_panoptic/PQ"], trained["scores"]["eval_RQ"]]
        assert rank or len(pe.PanopticDataset(f"{folder}/p.panoptic.json")) == 3
        logging.shutdown()  # mmengine's log lies in the folder
        metric = trained["metric"]
        repeats = [
            result.details["repeats"] for result in (accelerated["result"], metric.compute())
        ]
        own = metric.compute(sync=False, missing="skip").images
        return [*scores, accelerated["result"].rq, repeats, own]


def test_in_two_processes(tmp_path):
    for name in ("accelerate", "mmengine", "transformers"):
        pytest.importorskip(name)
    metric = pe.PanopticQuality(DEMO_CATEGORIES)
    for image_id in range(1, 4):
        metric.update(pred=demo("pred")[image_id], gt=demo("gt")[image_id])
    expected = [100 * metric.compute().pq, 1, 1, [0, 0]]
    assert run_ranks(two_ranks, 2, tmp_path) == [[*expected, 3], [*expected, 2]]
