"""What convert does on the way, whatever the formats; and its command."""

import json
import zipfile

import pytest
import yaml

import panopticeval as pe
from tests.conversion_support import checked, dump, load, names_of, save, segments_by_image
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    ROAD,
    SKY,
    edit_json,
    link,
    read_images,
    run,
    seg,
    write_json,
)

IMAGE = ([[1, 2, 3, 4, 0]], [seg(1, CAT), seg(2, DOG), seg(3, SKY), seg(4, ROAD)])


@pytest.fixture
def source(tmp_path):
    return write_json(tmp_path / "gt.json", [IMAGE] * 3, CATEGORIES)


def convert(source, **options):
    return pe.convert(source, source.with_name("out.json"), **options)


def classes(result):
    """The category name under each pixel of the first image."""
    ids, entries = next(iter(checked(result).values()))
    names = {category["id"]: category["name"] for category in load(result.path)["categories"]}
    by_id = {entry["id"]: names[entry["category_id"]] for entry in entries}
    return [by_id.get(i) for i in ids[0].tolist()]


def test_a_plain_conversion_keeps_every_field(source):
    def add_fields(document):
        document["info"] = {"year": 2020}
        for record in (document["images"][0], document["annotations"][0]):
            record["note"] = "é"
        document["annotations"][0]["segments_info"][0]["attributes"] = {"occluded": True}

    edit_json(source, add_fields)
    result = convert(source)
    assert (load(result.path), result.notices, result.losses) == (load(source), [], {})
    lossy = pe.convert(source, source.with_name("two"), to_format="two-channel")
    assert "'attributes', 'note' could not be written" in lossy.notices[0].message


def test_output_does_not_depend_on_the_workers(tmp_path):
    for to_format in ("panoptic", "instances"):
        one, many = (
            pe.convert(
                DEMO / "gt.json", tmp_path / f"{to_format}{n}.json", to_format=to_format, workers=n
            )
            for n in (1, 5)
        )
        assert one.path.read_bytes() == many.path.read_bytes()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.yaml", "dog: cat\nsky: ground\nroad: ground\n"),
        ("m.yml", "\ufeff# mine\r\n Dog : CAT \r\n 187: ground\r\n\r\n 'road': \"Ground\"\r\n"),
        ("m.json", '{"18": 17,\t"sky": "ground", "road": "ground"}'),
    ],
)
def test_a_mapping_renames_and_merges(source, name, text):
    source.with_name(name).write_bytes(text.encode())
    result = convert(source, mapping=source.with_name(name))
    assert classes(result) == ["cat", "cat", "ground", "ground", None]
    assert [(c["id"], c["name"]) for c in result.categories] == [(CAT, "cat"), (ROAD, "ground")]
    assert (result.segments, result.losses) == (9, {"joined": (3, 0)})


@pytest.mark.parametrize("nothing", ["null", "~", "None"])
def test_a_mapping_drops(source, nothing):
    source.with_name("m.yaml").write_text(f"cat: Cat\ndog: hound\nsky: {nothing}\n")
    result = convert(source, mapping=source.with_name("m.yaml"), to_ids="contiguous")
    assert classes(result) == ["Cat", "hound", None, "road", None]
    assert ([c["id"] for c in result.categories], result.losses) == ([0, 1, 2], {"dropped": (3, 3)})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mapping": {"catt": "dog"}}, "Did you mean 'cat'"),
        ({"mapping": {"cat": "dog", "dog": "pet"}}, "final name"),
        ({"mapping": {CAT: DOG, DOG: CAT}}, "final name"),
        ({"split": "train"}, "only in a data.yaml"),
        ({"mapping": {"cat": ""}}, "one name, or to null"),
        ({"mapping": {"cat": 5}}, "no category's id"),
        ({"mapping": {"cat": "a", CAT: "b"}}, "twice"),
        ({"mapping": {"sky": "cat"}}, "things or stuff: 'cat'"),
        ({"mapping": dict.fromkeys(["cat", "dog", "sky", "road"])}, "Every category"),
        ({"things": "cat,bird"}, "'bird'"),
        ({"things": "cat", "stuff": "sky"}, "things= or stuff="),
        ({"keep_images": [1, 9]}, "'9'"),
        ({"keep_images": []}, "empty"),
        ({"categories": CATEGORIES[1:]}, "lacks 'cat'"),
        ({"overlap": "score"}, "overlap= is only for these formats: .*instances"),
        ({"to_format": "voc"}, "Written: 'panoptic'"),
        ({"thing": "cat"}, "no option 'thing'"),
        ({"to_format": "semantic"}, "folder of PNG"),
        ({"from_format": "instances"}, "is panoptic JSON"),
        ({"from_format": "label-maps"}, "is not a folder"),
        ({"from_format": "step"}, "not a folder"),
    ],
)
def test_a_wrong_request_is_explained_and_writes_nothing(source, options, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        convert(source, **options)
    assert sorted(path.name for path in source.parent.iterdir()) == ["gt", "gt.json"]


@pytest.mark.parametrize(
    "options", [{"things": "cat, Dog"}, {"things": [CAT, "18"]}, {"stuff": ["sky", "road"]}]
)
def test_things_can_be_named(source, options):
    edit_json(source, lambda d: [category.pop("isthing") for category in d["categories"]])
    assert convert(source, **options).categories == CATEGORIES


def test_a_segments_own_isthing_follows_a_change_that_was_asked_for(tmp_path):
    source = write_json(tmp_path / "gt.json", [([[1]], [seg(1, SKY, isthing=False)])], CATEGORIES)
    assert checked(convert(source, things="all"))[1][1][0]["isthing"] == 1


@pytest.mark.parametrize(
    "data",
    [
        b"3\n1",
        b"\xef\xbb\xbf# val\r\n\r\n 1.jpg \r\n'3.png'\r\n1\r\n",
        "images\\val\\1.JPG\r\n/data/3.jpg\r\n".encode("utf-16"),
    ],
)
def test_a_list_chooses_images(source, data):
    source.with_name("list.txt").write_bytes(data)
    assert list(checked(convert(source, keep_images=source.with_name("list.txt")))) == [1, 3]


def test_a_listed_name_must_fit_one_image(source):
    names = ("a/x.jpg", "b/x.jpg", "b/y.jpg")
    edit_json(source, lambda d: [i.update(file_name=names[i["id"] - 1]) for i in d["images"]])
    assert list(checked(convert(source, keep_images=["/data/b/x.jpg", "y"]))) == [2, 3]
    for word, problem in (("x.jpg", "fits the images 1, 2"), ("a/y.jpg", "no image")):
        with pytest.raises(pe.PanopticEvalError, match=problem):
            convert(source, keep_images=[word], overwrite=True)


def test_ids_go_to_contiguous_and_back(tmp_path):
    there = pe.convert(DEMO / "data.yaml", tmp_path / "c.json", to_ids="contiguous")
    names = yaml.safe_load((DEMO / "data.yaml").read_text())["names"]
    assert {c["id"]: c["name"] for c in there.categories} == names
    bare = write_json(tmp_path / "bare.json", read_images(there.path))
    for name, source, options in (
        ("by_name", there.path, {"categories": DEMO / "gt.json"}),
        ("by_index", bare, {"categories": DEMO / "data.yaml"}),
        ("told", bare, {"categories": DEMO / "gt.json", "from_ids": "contiguous"}),
    ):
        back = pe.convert(source, tmp_path / f"{name}.json", **options)
        assert segments_by_image(back.path) == segments_by_image(DEMO / "gt.json")


def test_ids_that_fit_both_readings_are_refused(tmp_path):
    source = write_json(tmp_path / "pred.json", [([[1]], [seg(1, 1)])])
    with pytest.raises(pe.PanopticEvalError, match='from_ids="raw" or'):
        convert(source, categories=DEMO / "data.yaml")
    assert classes(convert(source, categories=DEMO / "data.yaml", from_ids="raw")) == ["person"]


def test_a_data_yaml_finds_the_result_and_the_photographs(tmp_path):
    masks = save(tmp_path / "masks/plate 1/a.png", [[1, 2]])
    save(tmp_path / "photos/plate 1/a.tif", [[9, 9]])
    options = {
        "image_dir": tmp_path / "photos",
        "data_yaml": tmp_path / "data.yaml",
        "split": "train",
    }
    pe.convert(masks.parent, tmp_path / "out/p.json", "label-maps", category="no", **options)
    dataset = pe.PanopticDataset(tmp_path / "data.yaml")
    assert dataset.names == {0: "no", 1: "background"}
    assert dataset[0].image_path == tmp_path / "photos/plate 1/a.tif"
    assert pe.validate(tmp_path / "data.yaml").passed(strict=True)


def test_predictions_as_models_write_them_become_a_submission(source, tmp_path):
    entries = [seg(0, CAT, score=0.5), seg(1, SKY), seg(1, SKY), seg(9, DOG)]
    pred = write_json(tmp_path / "pred.json", [([[0, 1, 1, 0, 0]], entries)] * 2)
    with pytest.raises(pe.PanopticEvalError, match="categories="):
        pe.convert(pred, tmp_path / "s.zip")
    result = pe.convert(pred, tmp_path / "s.zip", images=source)
    assert names_of(result.notices) == [
        "input-unused",
        "prediction-lists-zero",
        "segment-without-pixels",
    ]
    with zipfile.ZipFile(result.path) as archive:
        archive.extractall(tmp_path / "sent")
    sent = tmp_path / "sent/s.json"
    assert pe.validate(sent).errors == []
    assert [(e["area"], e.get("score")) for e in read_images(sent)[1][1]] == [(3, 0.5), (2, None)]


def test_every_defect_of_a_truth_is_listed_and_the_old_output_stays(source):
    before = convert(source).path.read_bytes()
    edit_json(source, lambda d: d["annotations"][0]["segments_info"].pop())
    edit_json(source, lambda d: d["annotations"][1]["segments_info"].append(seg(0, SKY)))
    (source.with_suffix("") / "3.png").unlink()
    with pytest.raises(pe.Refused) as refused:
        convert(source, overwrite=True)
    assert names_of(refused.value.findings) == [
        "png-absent",
        "truth-lists-void",
        "unlisted-segment",
    ]
    assert "--protocol" not in str(refused.value)
    assert source.with_name("out.json").read_bytes() == before


def test_wrong_areas_are_corrected_with_a_notice(source):
    edit_json(source, lambda d: d["annotations"][0]["segments_info"][0].update(area=50))
    result = convert(source)
    assert (checked(result)[1][1][0]["area"], names_of(result.notices)) == (1, ["wrong-area"])


def test_masks_that_would_share_a_name_take_their_ids(source):
    there = pe.convert(source, source.with_name("i.json"), to_format="instances").path
    edit_json(there, lambda d: [i.update(file_name=f"/disk{i['id']}/a.jpg") for i in d["images"]])
    result = convert(there, from_format="instances")
    assert [a["file_name"] for a in load(result.path)["annotations"]] == ["1.png", "2.png", "3.png"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.json", {"data_yaml": "data.yaml"}),
        ("out.zip", {}),
        ("out.json", {"to_format": "instances"}),
        ("out", {"to_format": "semantic"}),
    ],
)
def test_an_interrupted_run_leaves_nothing(tmp_path, monkeypatch, name, options):
    def interrupt(done, total):
        assert done < total == 24
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        pe.convert(DEMO / "gt.json", name, progress=interrupt, workers=3, **options)
    assert list(tmp_path.iterdir()) == []


def test_inputs_are_never_replaced_and_outputs_only_by_force(source, tmp_path):
    categories = dump(tmp_path / "categories.json", CATEGORIES)
    for target, options in (
        (source, ()),
        (source, ("--to", "instances")),
        (tmp_path / "gt", ("--to", "semantic")),
        (categories, ("--categories", categories)),
    ):
        done = run("convert", source, target, "--force", *options)
        assert (done.exit_code, "an input" in done.stderr) == (2, True)
    codes = [
        run("convert", source, tmp_path / "o.json", *more).exit_code
        for more in ((), (), ["--force"])
    ]
    assert codes == [0, 2, 0]


def test_the_command_reports_losses_as_text_or_json(source, tmp_path):
    edit_json(source, lambda d: d["categories"][0].update(name="cat, \x1b[31mbig"))
    options = ("--to", "instances", "--things", "cat, \x1b[31mbig", "--things-only", "--force")
    text = run("convert", source, tmp_path / "i.json", *options).stdout
    assert "3 images, 3 segments.\n  Dropped with their category: 9 segments, 9 pixels" in text
    document = json.loads(run("convert", source, tmp_path / "i.json", *options, "--json").stdout)
    assert document["losses"] == {"dropped": {"segments": 9, "pixels": 9}}
    assert "\x1b" not in run("convert", source, tmp_path / "x.json", "--things", "cat, big").stderr


@pytest.mark.parametrize("command", [pe.convert, pe.repair])
@pytest.mark.parametrize("linked", ["gt/city", "gt/city/1.png"])
def test_masks_behind_links_are_never_replaced(tmp_path, command, linked):
    source = write_json(tmp_path / "gt.json", [IMAGE], CATEGORIES)
    edit_json(source, lambda d: d["annotations"][0].update(file_name="city/1.png"))
    (tmp_path / "gt").rename(tmp_path / "out")
    (tmp_path / linked).parent.mkdir(parents=True)
    link(tmp_path / linked, tmp_path / linked.replace("gt/city", "out"))
    with pytest.raises(pe.PanopticEvalError, match="is an input"):
        command(source, tmp_path / "out.json", overwrite=True)


@pytest.mark.parametrize("name", ["a\0.jpg", "\ud800.jpg"])
@pytest.mark.parametrize(("dst", "target"), [("o.json", "panoptic"), ("o", "semantic")])
def test_a_name_that_no_file_can_have_is_refused(source, tmp_path, name, dst, target):
    objects = pe.convert(source, tmp_path / "objects.json", to_format="instances").path
    edit_json(objects, lambda d: d["images"][0].update(file_name=name))
    with pytest.raises(pe.PanopticEvalError, match="No file can have"):
        pe.convert(objects, tmp_path / dst, "instances", target)


def test_a_wrong_width_is_refused_even_without_a_height(source, tmp_path):
    edit_json(source, lambda d: d["images"][0].update(width=9, height=None))
    with pytest.raises(pe.Refused, match=r"5x1, but the image 9x\?"):
        pe.convert(source, tmp_path / "out.json")


def test_a_submission_spells_image_ids_as_its_dataset_does(source, tmp_path):
    pred = write_json(tmp_path / "pred.json", dict.fromkeys("123", IMAGE))
    result = pe.convert(pred, tmp_path / "out.json", images=source)
    assert list(checked(result)) == [1, 2, 3]


def test_a_mapping_may_name_each_of_very_many_categories(tmp_path):
    categories = [{"id": i, "name": f"kind {i}", "isthing": 1} for i in range(13_000)]
    source = write_json(tmp_path / "gt.json", [([[1]], [seg(1, 7)])], categories)
    mapping = {f"Kind {i}": f"{'Gg'[i % 2]}roup {i // 2}" for i in range(13_000)}
    result = pe.convert(source, tmp_path / "out.json", mapping=mapping)
    assert [c["name"] for c in result.categories] == [f"Group {i}" for i in range(6500)]


def test_background_makes_a_wide_outline_cost(tmp_path):
    for side, ids in (("gt", [[1, 1, 1, 0, 0, 0, 0, 0]]), ("pred", [[1, 1, 1, 1, 0, 0, 0, 0]])):
        source = write_json(tmp_path / f"{side}0.json", [(ids, [seg(1, CAT)])], CATEGORIES[:1])
        pe.convert(source, tmp_path / f"{side}.json", background="rest", to_ids="contiguous")
    assert pe.score(tmp_path / "gt0.json", tmp_path / "pred0.json").things.pq == 1
    result = pe.score(tmp_path / "gt.json", tmp_path / "pred.json")
    assert (result.things.pq, result.per_class["rest"].pq, result.notices) == (0.75, 0.8, [])
    assert pe.validate(tmp_path / "gt.json").passed(strict=True)


def test_background_joins_a_stuff_category_that_exists(source, tmp_path):
    pe.convert(source, tmp_path / "out.json", background="Sky")
    assert read_images(tmp_path / "out.json")[1][0].tolist() == [[1, 2, 3, 4, 3]]
    with pytest.raises(pe.PanopticEvalError, match="is a thing"):
        pe.convert(source, tmp_path / "other.json", background="cat")


def test_background_alone_is_no_segment(tmp_path):
    source = write_json(tmp_path / "gt.json", [([[0]], [])], CATEGORIES)
    with pytest.raises(pe.PanopticEvalError, match="No image has any segment"):
        pe.convert(source, tmp_path / "out.json", background="rest")
