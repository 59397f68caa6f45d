"""Real gloo processes. One group serves all tests, since importing torch is the slow part."""

import pytest

import panopticeval as pe
from tests.adapters.test_model_outputs import detectron2_metadata, detectron2_outputs
from tests.protocols import support as protocols
from tests.streams import DEMO_CATEGORIES, demo, demo_score, fed, numbers, run_ranks
from tests.support import DEMO

torch = pytest.importorskip("torch")
pytest.importorskip("scipy")
RANKS = 3


def refusal(metric):
    try:
        metric.compute()
    except pe.PanopticEvalError as error:
        return str(error)
    return None


def images_in_a_worker(image_ids):
    return fed(image_ids).compute().images


def one_rank(rank):
    from panopticeval.adapters.detectron2 import COCOPanopticEvaluator

    image_ids = list(range(1, 24))
    padded = fed(image_ids[at] for at in torch.utils.data.DistributedSampler(image_ids))
    before = padded.state_dict()
    dataset = pe.PanopticDataset(DEMO / "gt.json")
    clash = pe.PanopticQuality(DEMO_CATEGORIES)
    clash.update(pred=demo("pred")[rank + 1], gt=demo("gt")[rank + 1], image_id=0)
    loader = torch.utils.data.DataLoader(
        [1, 2][: rank + 1],
        batch_size=2,
        num_workers=1,
        collate_fn=images_in_a_worker,
        multiprocessing_context="fork",
        timeout=120,
    )
    evaluator = COCOPanopticEvaluator(detectron2_metadata())
    evaluator.process(*detectron2_outputs(range(1 + rank, 25, RANKS)))
    return {
        "padded": [padded.compute().to_dict() for _ in range(2)],
        "unchanged": padded.state_dict() == before,
        "local": padded.compute(sync=False).images,
        "idle": numbers(fed([[], range(1, 9), range(9, 25)][rank], dataset).compute()),
        "disputed": fed([1], pred="pred_b" if rank else "pred").compute().to_dict(),
        "clash": refusal(clash),
        "options": refusal(fed([rank + 1], merge_stuff=rank == 1)),
        "worker": list(loader),
        "protocols": {
            name: protocols.figures(protocols.fed(name, range(2 * rank, 2 * rank + 4)).compute())
            for name in protocols.PROTOCOLS
        },
        "detectron2": evaluator.evaluate(),
    }


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return run_ranks(one_rank, RANKS, tmp_path_factory.mktemp("ranks"))


def test_padding_counts_once_and_each_rank_keeps_its_own_state(ranks):
    expected = fed([*range(1, 24), 1]).compute().to_dict()
    for rank in ranks:
        assert rank["padded"] == [expected, expected]
        assert (rank["unchanged"], rank["local"]) == (True, 8)


@pytest.mark.parametrize("name", protocols.PROTOCOLS)
def test_each_benchmarks_protocol(ranks, name):
    expected = protocols.figures(protocols.fed(name, range(8)).compute())
    assert [rank["protocols"][name] for rank in ranks] == [expected] * RANKS


def test_a_rank_that_saw_nothing(ranks):
    expected = numbers(demo_score())
    expected["notices"] = list(map(list, expected["notices"]))
    assert [rank["idle"] for rank in ranks] == [expected] * RANKS


def test_all_ranks_keep_the_same_one_of_differing_predictions(ranks):
    expected = fed([1], pred="pred_b").merge(fed([1, 1])).compute().to_dict()
    assert [rank["disputed"] for rank in ranks] == [expected] * RANKS


def test_all_ranks_refuse_together(ranks):
    assert all("PE501" in r["clash"] and "different options" in r["options"] for r in ranks)


def test_a_forked_worker_does_not_wait_for_the_group(ranks):
    assert [rank["worker"] for rank in ranks] == [[1], [2], [2]]


def test_detectron2_results_reach_the_main_rank_only(ranks):
    main, *others = (rank["detectron2"] for rank in ranks)
    assert (main["panoptic_seg"]["PQ"], others) == (100 * demo_score().pq, [None, None])
