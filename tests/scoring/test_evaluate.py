import json
import shutil
import threading
import weakref
import zipfile

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.adapters import from_label_map
from panopticeval.scoring.models import Model
from tests.streams import demo, demo_score, numbers
from tests.support import DEMO, edit_json, seg

JSON = {"data": DEMO / "gt.json", "image_dir": DEMO / "images"}


def replaying(panoptics):
    """A model that gives these outputs in turn, and checks that it is shown each photograph."""
    turns = enumerate(panoptics, 1)

    def model(image):
        image_id, panoptic = next(turns)
        assert image.tobytes() == Image.open(DEMO / f"images/{image_id}.jpg").tobytes()
        return panoptic

    return model


def test_equals_score_and_saves_a_submission(tmp_path):
    steps, model = [], replaying(demo("pred").values())
    saved = tmp_path / "out.zip"
    result = pe.evaluate(
        model, **JSON, metrics="ap", save=saved, progress=lambda *step: steps.append(step)
    )
    assert numbers(result) == numbers(demo_score(metrics="ap"))
    assert steps == [(done, 24) for done in range(1, 25)]
    with zipfile.ZipFile(saved) as archive:
        archive.extractall(tmp_path)
    assert numbers(pe.score(DEMO / "gt.json", tmp_path / "out.json", metrics="ap")) == numbers(
        result
    )
    with pytest.raises(pe.PanopticEvalError, match="exists"):
        pe.evaluate(model, **JSON, save=saved)


def test_each_truth_is_read_once_and_not_kept(monkeypatch):
    model, listing, read, held = (
        replaying(demo("pred").values()),
        pe.PanopticDataset.listing,
        [],
        [],
    )

    def watched(dataset, at):
        found = listing(dataset, at)
        read.append(weakref.ref(found.runs.ids))
        return found

    def count_held(*_):
        held.append(sum(mask() is not None for mask in read))

    monkeypatch.setattr(pe.PanopticDataset, "listing", watched)
    pe.evaluate(model, **JSON, progress=count_held)
    assert len(read) == 24 and max(held) <= 2  # the next may be on its way in


def test_indices_of_names_are_saved_as_raw_ids(tmp_path):
    truths = [item.panoptic for item in pe.PanopticDataset(DEMO / "data.yaml")]
    assert pe.evaluate(replaying(truths), DEMO / "data.yaml", save=tmp_path / "p.json").pq == 1
    assert pe.score(DEMO / "gt.json", tmp_path / "p.json", pred_ids="raw").pq == 1


def test_outputs_of_another_size_are_scored_at_the_truths():
    def enlarged(pred):
        ids = np.kron(pred.data, np.ones((3, 2), int))
        ids[0, 0] = 2**24  # a segment that shrinks to nothing
        return pe.Panoptic(ids, [*pred.segments_info, seg(2**24, 1)])

    result = pe.evaluate(replaying(map(enlarged, demo("pred").values())), **JSON)
    assert result.metrics == demo_score().metrics
    added = [notice for notice in result.notices if notice.code in ("PE507", "PE202")]
    assert [notice.message[:45] for notice in added] == [
        "predictions resized to the truth's size: 24 ("
    ]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (lambda: pe.Panoptic(np.zeros((400, 300), int), []), "image 1.*swapped"),
        (lambda: pe.Panoptic(np.zeros((2, 300, 400), int), [], axes=3), "PE403"),
        (lambda: pe.Panoptic([[1]], [seg(1, 1), seg(1, 1)]), "image 1: id 1 is listed 2 times"),
        (lambda: pe.Panoptic([[1]], []), "image 1: id 1 covers"),
        (lambda: None, "output for image 1: Expected a Panoptic"),
    ],
)
def test_a_bad_output_names_its_image_and_saves_nothing(output, words, tmp_path):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.evaluate(lambda _: output(), **JSON, save=tmp_path / "pred.json")
    assert list(tmp_path.iterdir()) == []


def test_faults_of_the_request_are_found_before_the_model_runs(tmp_path):
    data = shutil.copytree(DEMO, tmp_path / "demo") / "data.yaml"
    model = replaying([])
    with pytest.raises(pe.PanopticEvalError, match="No folder of photographs"):
        pe.evaluate(model, shutil.copy(DEMO / "gt.json", tmp_path), gt_dir=DEMO / "gt")
    with pytest.raises(pe.PanopticEvalError, match="an input"):
        pe.evaluate(model, data, save=data.with_name("gt.json"), overwrite=True)
    (data.parent / "images/1.jpg").write_text("not a photograph")
    with pytest.raises(pe.PanopticEvalError, match=r"1\.jpg, image 1: cannot be read"):
        pe.evaluate(model, data)
    (data.parent / "images/20.jpg").unlink()
    with pytest.raises(pe.PanopticEvalError, match=r"1 of 24 photographs are absent.*20\.jpg"):
        pe.evaluate(model, data)


def list_of_images(folder):
    document = json.loads((DEMO / "gt.json").read_text())
    del document["annotations"]
    (folder / "test.json").write_text(json.dumps(document))
    return {"data": folder / "test.json", "image_dir": DEMO / "images"}


def test_a_list_of_images_gets_a_submission_and_no_score(tmp_path):
    listed, saved = list_of_images(tmp_path), tmp_path / "out.zip"
    with pytest.raises(pe.PanopticEvalError, match=r"nothing to score.*save="):
        pe.evaluate(replaying([]), **listed)
    doubled = (pe.Panoptic(p.data.repeat(2, 0), p.segments_info) for p in demo("pred").values())
    result = pe.evaluate(replaying(doubled), **listed, save=saved)
    assert (result.images, np.isnan(result.pq)) == (0, True)
    assert [notice.code for notice in result.notices] == ["PE507"]
    assert pe.score(DEMO / "gt.json", saved).metrics == demo_score().metrics


def test_what_a_server_would_refuse_is_not_written_for_a_list_of_images(tmp_path):
    listed = list_of_images(tmp_path) | {"save": tmp_path / "out.zip"}
    for entries, words in [([seg(1, 1), seg(1, 1)], "listed 2 times"), ([seg(1, 99)], "99")]:
        with pytest.raises(pe.PanopticEvalError, match=words):
            pe.evaluate(replaying([pe.Panoptic(np.ones((300, 400)), entries)]), **listed)
    edit_json(listed["data"], lambda document: document["images"][0].update(width=401))
    with pytest.raises(pe.PanopticEvalError, match=r"1\.jpg is 400x300, but .* says 401x300"):
        pe.evaluate(replaying(demo("pred").values()), **listed)
    assert not listed["save"].exists()


def test_label_maps_with_photographs_of_16_bits(tmp_path):
    cells = np.array([[0, 1, 1], [2, 2, 0]], np.uint16)
    for name, pixels in (("masks", cells), ("images", cells * 1000)):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels).save(tmp_path / name / "well.png")
    reading = {"from_format": "label-maps", "category": "cell", "image_dir": tmp_path / "images"}
    dataset = pe.PanopticDataset(tmp_path / "masks", **reading)

    def model(image):
        return from_label_map(np.asarray(image) / 1000, dataset)

    assert pe.evaluate(model, tmp_path / "masks", **reading).per_class["cell"].tp == 2
    with pytest.raises(pe.PanopticEvalError, match="give category when opening"):
        pe.evaluate(model, dataset, category="cell")
    with pytest.raises(pe.PanopticEvalError, match="Only a LibreYOLO model takes labels"):
        pe.evaluate(model, dataset, labels="raw")


def test_the_model_keeps_its_thread_while_few_images_are_prepared_and_scored_beside_it():
    prepared, threads, leads = [], set(), []
    outputs, second_is_ready = iter(demo("pred").values()), threading.Event()

    class Watched(Model):
        def prepare(self, images):
            prepared.append(threading.get_ident())
            if len(prepared) > 1:
                second_is_ready.set()

        def infer(self, _):
            assert second_is_ready.wait(60)
            threads.add(threading.get_ident())
            return [next(outputs)]

    def progress(done, _):
        threads.add(threading.get_ident())
        leads.append(len(prepared) - done)

    assert numbers(pe.evaluate(Watched(), **JSON, progress=progress)) == numbers(demo_score())
    assert threads == {threading.get_ident()} and threads.isdisjoint(prepared)
    assert max(leads) <= 16


def test_the_first_error_is_that_of_the_first_image(tmp_path):
    data = shutil.copytree(DEMO, tmp_path / "demo") / "data.yaml"
    (data.parent / "images/3.jpg").write_text("not a photograph")
    unknown = pe.Panoptic(np.ones((300, 400)), [seg(1, 99)])
    with pytest.raises(pe.Refused, match="image 1"):
        pe.evaluate(replaying([unknown, None]), data)
    with pytest.raises(pe.PanopticEvalError, match="output for image 2"):
        pe.evaluate(replaying([pe.Panoptic([[0]], []), None]), data)


@pytest.mark.parametrize("where", ["model", "progress"])
def test_ctrl_c_leaves_no_file_and_no_thread(where, tmp_path):
    def outputs():
        yield from list(demo("pred").values())[: 5 if where == "model" else None]
        raise KeyboardInterrupt

    def progress(done, _):
        if (where, done) == ("progress", 3):
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        pe.evaluate(replaying(outputs()), **JSON, save=tmp_path / "p.json", progress=progress)
    assert list(tmp_path.iterdir()) == [] and set(threading.enumerate()) <= before
