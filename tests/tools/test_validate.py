"""The validator as a whole: real data, submissions, splits, the command and executors."""

import copy
import json
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from tests.sample import FIRST, IMAGES, SECOND, Sample, codes
from tests.support import CASES, CAT, CATEGORIES, DEMO, DOG, SKY, edit_json, run, seg, to_rgb

CASE_OUTCOMES = json.loads((CASES / "expected.json").read_text())


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path)


@pytest.mark.parametrize(
    ("dataset", "pred", "masks"),
    [
        ("coco/data.yaml", "coco/pred_a.json", 200),
        ("coco/annotations/panoptic_val2017.json", "coco/pred_b.json", 200),
        ("video/gt.json", "video/pred.json", 110),
    ],
)
def test_real_data_has_no_error_or_warning(shared, dataset, pred, masks):
    result = pe.validate(shared / dataset, shared / pred)
    assert (result.errors, result.warnings, result.masks) == ([], [], masks)


@pytest.mark.parametrize("name", CASE_OUTCOMES)
def test_what_score_refuses_is_an_error_and_a_notice_is_a_finding(name, monkeypatch):
    expected = CASE_OUTCOMES[name]
    monkeypatch.chdir(CASES / name)
    result = pe.validate(expected["gt"], "pred.json", workers=1)
    text = "\n".join(map(str, result.errors))
    assert [word for word in expected.get("refused_naming", ()) if word not in text] == []
    if expected.get("notice") and not expected.get("only_a_hint"):  # hints come from a score
        assert not result.passed(strict=True)


def put_masks_beside(sample):
    for mask in (sample.folder / "pred").iterdir():
        mask.rename(sample.folder / mask.name)
    (sample.folder / "pred").rmdir()


def use_backslash(sample):
    (sample.folder / "pred/sub").mkdir()
    sample.mask("pred").rename(sample.folder / "pred/sub/1.png")
    sample.set("annotations", 0, side="pred", file_name="sub\\1.png")


def own_categories(sample):
    sample.set(side="pred", categories=[c | {"id": c["id"] + 100} for c in CATEGORIES])
    for image in (0, 1):
        for at, entry in enumerate(sample.document("pred")["annotations"][image]["segments_info"]):
            path = ("annotations", image, "segments_info", at)
            sample.set(*path, side="pred", category_id=entry["category_id"] + 100)


def second_mask_as(mode):
    return lambda s: (
        Image.fromarray(SECOND.astype(np.uint8)).convert(mode).save(s.folder / "pred/2.png")
    )


SUBMISSIONS = {
    "sound": lambda s: None,
    "rgba": lambda s: Image.fromarray(to_rgb(FIRST)).convert("RGBA").save(s.mask("pred")),
    "float ids": lambda s: s.set_entry(0, "pred", id=1.0, category_id=17.0),
    "quoted image id": lambda s: s.set("annotations", 0, side="pred", image_id="1"),
    "quoted segment id": lambda s: s.set_entry(0, "pred", id="1"),
    "quoted category id": lambda s: s.set_entry(0, "pred", category_id="17"),
    "bare list": lambda s: s.pred.write_text(json.dumps(s.document("pred")["annotations"])),
    "byte-order mark": lambda s: s.pred.write_text(s.pred.read_text(), "utf-8-sig"),
    "utf-16": lambda s: s.pred.write_text(s.pred.read_text(), "utf-16"),
    "grey": second_mask_as("L"),
    "grey and alpha": second_mask_as("LA"),
    "palette": second_mask_as("P"),
    "backslash": use_backslash,
    "masks beside": put_masks_beside,
    "own categories": own_categories,
    "no pixels": lambda s: s.edit_entries(lambda e: e.append(seg(9, CAT)), "pred"),
}


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_strict_passes_just_the_submissions_that_panopticapi_takes(sample, name, monkeypatch):
    official = pytest.importorskip("panopticapi.evaluation")
    # Its own per-image function, in this process: its pool is never closed.
    monkeypatch.setattr(
        official, "pq_compute_multi_core", lambda *a: official.pq_compute_single_core(0, *a)
    )
    SUBMISSIONS[name](sample)
    assert pe.score(sample.gt, sample.pred, workers=1).pq == 1
    try:
        taken = official.pq_compute(str(sample.gt), str(sample.pred))["All"]["pq"] == 1
    except Exception:
        taken = False
    assert sample.validate().passed(strict=True) == taken
    assert taken == (name in ("sound", "rgba", "float ids"))


def test_one_bad_record_or_file_hides_no_other(sample):
    sample.set_entry(0, iscrowd="maybe")
    sample.set_entry(1, category_id=None, area=1)
    sample.set_entry(2, category_id=777)
    sample.edit_entries(lambda entries: entries.append("junk"))
    sample.edit(lambda document: document["annotations"].insert(1, None))
    (sample.folder / "gt/2.png").write_bytes(b"")
    sample.paint(FIRST + 1000 * (FIRST == 0), "pred")
    found = [(f.code, f.side, f.image_id, f.segment_id) for f in sample.validate().errors]
    assert found == [
        *[("PE102", "gt", 1, None)] * 3,
        ("PE102", "gt", None, None),
        ("PE107", "gt", 1, 300),
        ("PE201", "pred", 1, 1000),
        ("PE207", "gt", 1, 2),
        ("PE212", "gt", 2, None),
    ]


def test_predictions_are_checked_though_the_truth_is_unreadable(sample):
    sample.gt.write_text("")
    sample.mask("pred").unlink()
    assert codes(sample.validate().findings) == {"PE101", "PE211"}


def test_further_keys_named_like_an_images_do_no_harm(sample):
    size = {"file_name": "x", "height": 1, "width": 1}
    sample.set_entry(0, **size)
    sample.set("categories", 0, **size)
    sample.set(**size)
    sample.set("images", 0, segments_info=[])
    assert sample.validate().findings == []


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))
        else:
            yield (*path, key)


JUNK = [None, True, -1, 0, 1, 2.5, 2**63, 10**400, "", "1", "a\0/..", "\ud800", [], [[]], {}, ...]


@given(data=st.data())
def test_any_junk_in_the_json_is_reported_or_mended_without_a_crash(tmp_path_factory, data):
    sample = Sample(tmp_path_factory.mktemp("junk"))
    side = data.draw(st.sampled_from(["gt", "gt", "pred"]))
    if data.draw(st.booleans()):
        sample.as_video()
        sample.as_video("pred")
    sample.add_photographs()
    sample.add_train(val="photos")

    def spoil(document):
        for _ in range(data.draw(st.integers(1, 3))):
            paths = list(places(document))[1:]
            if not paths:
                return
            *path, key = data.draw(st.sampled_from(paths))
            target = document
            for step in path:
                target = target[step]
            target[key] = copy.deepcopy(data.draw(st.sampled_from(JUNK)))
            if target[key] is ...:
                del target[key]

    sample.edit(spoil, side)
    result = sample.validate()
    try:
        pe.score(sample.dataset, sample.pred, workers=1)
    except pe.Refused:
        assert result.errors or "annotations" not in sample.document()  # a list of images
    assert run("repair", sample.gt, sample.folder / "out.json", "--workers=1").exit_code in (
        0,
        1,
        2,
    )
    assert run("stats", sample.gt, "--workers=1").exit_code in (0, 2)


def test_every_split_is_checked_unless_one_is_chosen(sample):
    sample.add_train()
    (sample.folder / "train/7.png").unlink()
    sample.set_entry(0, area=9)
    assert codes(pe.validate(sample.dataset).findings) == {"PE207", "PE211"}
    assert codes(pe.validate(sample.dataset, split="train").errors) == {"PE211"}
    assert run("validate", sample.dataset, "--split", "tset").exit_code == 2


@pytest.mark.parametrize("split", [None, "val"])
def test_splits_and_photographs_may_share_a_folder(sample, split):
    sample.add_train(panoptic_dir="gt", val="gt")
    (sample.folder / "train/7.png").rename(sample.folder / "gt/7.png")
    for at, ids in enumerate((FIRST, SECOND)):
        Image.new("L", ids.shape[::-1]).save(sample.folder / f"gt/photo{at}.png")
        sample.set("images", at, file_name=f"photo{at}.png")
    assert sample.validate(split=split).findings == []


def test_splits_numbered_alike_with_other_photographs_share_no_image(sample):
    sample.add_photographs()
    sample.add_photographs("others", shade=200)
    flipped = {image_id: (ids[::-1], entries) for image_id, (ids, entries) in IMAGES.items()}
    sample.add_train(flipped, train="others", val="photos")
    assert sample.validate().findings == []


def test_masks_of_one_colour_may_recur(sample):
    plain = (np.ones((4, 6), int), [seg(1, SKY)])
    sample.rewrite(IMAGES | {3: plain})
    sample.add_train({7: (FIRST[::-1], IMAGES[1][1]), 8: plain})
    assert pe.validate(sample.dataset).findings == []


def test_beside_the_json_only_the_masks_own_folder_is_searched(sample):
    put_masks_beside(sample)
    shutil.copy(sample.mask(), sample.folder / "stray.png")
    (orphan,) = [f for f in sample.validate().findings if f.code == "PE222"]
    assert orphan.file == str(sample.folder / "stray.png")


def test_photographs_of_a_plain_json_are_named_by_an_option(sample):
    sample.add_photographs(sizes={1: (4, 6), 2: (3, 2)})
    (finding,) = sample.validate(image_dir=sample.folder / "photos").findings
    assert (finding.code, finding.image_id) == ("PE218", 1)
    assert "swapped" in finding.message


def test_a_video_is_checked_frame_by_frame(sample):
    sample.as_video()
    sample.as_video("pred")
    assert sample.validate().findings == []
    sample.set("videos", 0, "images", 1, width=9)
    sample.edit(lambda document: document["annotations"][0]["annotations"].reverse(), "pred")
    found = [(finding.code, finding.image_id) for finding in sample.validate().findings]
    assert found == [("PE217", "v/2"), ("PE406", "v/2")]


def test_exit_status_follows_errors_strict_and_ignore(sample):
    def status(*options):
        return run("validate", sample.gt, *options).exit_code

    sample.set_entry(0, bbox=...)
    assert (status(), status("--strict"), status("--strict", "--ignore", "pe113")) == (0, 1, 0)
    sample.set_entry(0, area=9)
    assert (status(), status("--json"), status("--ignore", "wrong-area")) == (1, 1, 0)
    assert status("--strict", "--ignore", "PE113", "--ignore", "PE207,PE101") == 0
    assert (status("--ignore", "PE999"), status("--pred", "gone.json")) == (2, 2)


def test_the_terminal_groups_findings_and_shows_control_characters(tmp_path):
    gt = shutil.copytree(DEMO, tmp_path / "demo") / "gt.json"

    def spoil(document):
        document["categories"].append({"id": 0, "name": "\x1b[2J", "isthing": 0})
        for annotation in document["annotations"]:
            annotation["segments_info"][0]["area"] += 1

    edit_json(gt, spoil)
    text = run("validate", gt).stdout
    assert "PE207 wrong-area (24)" in text
    assert (text.count("declares area"), text.count("and 21 more")) == (3, 1)
    assert "\x1b" not in text + run("stats", gt).stdout
    assert text.endswith("Failed: 24 errors and 0 warnings in 24 masks.\n")


@pytest.fixture
def flawed(sample, monkeypatch):
    """Many images, defects of each kind that workers find, and paths relative to a new folder."""
    sample.rewrite({at: IMAGES[1 + at % 2] for at in range(1, 40)})
    sample.add_photographs()
    sample.add_train({7: IMAGES[1], 99: (SECOND, [seg(5, SKY), seg(6, DOG)])}, val="photos")
    sample.set_entry(0, area=1, bbox=[0, 0, 1, 1])
    (sample.folder / "gt/30.png").unlink()

    def validate(**keywords):
        monkeypatch.chdir(sample.folder)
        return pe.validate("data.yaml", "pred.json", **keywords)

    return validate


def test_findings_do_not_depend_on_threads_or_processes(flawed):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(int).result()  # so that it keeps the old working directory
        alone = flawed(workers=1)
        assert codes(alone.findings) >= {"PE207", "PE211", "PE216", "PE218", "PE307", "PE403"}
        assert flawed(workers=3) == alone == flawed(executor=pool)


def test_a_dask_cluster_finds_the_same_even_when_a_worker_is_killed(flawed):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        alone, executor = flawed(workers=1), client.get_executor()
        assert flawed(executor=executor) == alone
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(done, total):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        assert flawed(executor=executor, progress=kill_one) == alone
        assert not victims


def test_progress_counts_every_mask(sample):
    calls = []
    sample.validate(progress=lambda *call: calls.append(call))
    assert calls == [(done, 4) for done in (1, 2, 3, 4)]


def test_a_mistyped_folder_of_photographs_does_not_pass(sample):
    with pytest.raises(pe.PanopticEvalError, match="no folder"):
        sample.validate(image_dir=sample.folder / "phots")
