"""The real post-processors on made-up logits, and `val` on tiny random models."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.adapters import from_transformers
from tests.adapters.test_model_outputs import STUFF, segments
from tests.streams import DEMO_CATEGORIES
from tests.support import DEMO, run

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

FAMILIES = ["Mask2Former", "OneFormer", "Detr", "Eomt"]
STUFF_A, THING_B, THING_C, NO_OBJECT = range(4)
SQUARE = {"shortest_edge": 32, "longest_edge": 32}


def post_processed(family, labels, fuse=None, mask_logit=20.0):
    """Query k claims the kth of four bands, each two rows of an 8 × 8 image."""
    classes = 20.0 * torch.nn.functional.one_hot(torch.tensor([labels]), 4)
    band = torch.arange(8)[:, None].expand(8, 8) // 2
    masks = torch.stack([torch.where(band == k, mask_logit, -20.0) for k in range(len(labels))])
    outputs = SimpleNamespace(
        class_queries_logits=classes,
        logits=classes,
        masks_queries_logits=masks[None],
        pred_masks=masks[None],
    )
    processor = getattr(transformers, f"{family}ImageProcessorPil")
    keywords = {"label_ids_to_fuse": set(fuse or ())}
    if family == "Eomt":
        keywords = {"stuff_classes": fuse, "size": SQUARE}
    # OneFormer needs torchvision to resize, and its constructor downloads a list of classes.
    keywords["target_sizes"] = None if family == "OneFormer" else [(8, 8)]
    return processor.__new__(processor).post_process_panoptic_segmentation(outputs, **keywords)[0]


def bands(*numbers):
    return [pixel for number in numbers for pixel in range(16 * number, 16 * number + 16)]


@pytest.mark.parametrize("family", FAMILIES)
def test_segments_stay_as_listed_or_are_fused(family):
    output = post_processed(family, [STUFF_A, THING_B, STUFF_A, THING_C])
    things = [(THING_B, bands(1)), (THING_C, bands(3))]
    apart = [(STUFF_A, bands(0)), (STUFF_A, bands(2)), *things]
    assert segments(from_transformers(output)) == apart
    assert segments(from_transformers(output, fuse={STUFF_A})) == [(STUFF_A, bands(0, 2)), *things]
    renamed = from_transformers(output, {STUFF_A: 9, THING_B: None, THING_C: 0}, fuse=[9])
    assert segments(renamed) == [(0, bands(3)), (9, bands(0, 2))]
    assert [entry["score"] for entry in renamed.segments_info] == [1, 1]
    with pytest.raises(pe.PanopticEvalError, match="class 1, 2"):
        from_transformers(output, {STUFF_A: 9})


@pytest.mark.parametrize("family", FAMILIES)
def test_their_own_fusing_where_it_is_harmless(family):
    panoptic = from_transformers(post_processed(family, [THING_B, *[STUFF_A] * 3], [STUFF_A]))
    assert segments(panoptic) == [(STUFF_A, bands(1, 2, 3)), (THING_B, bands(0))]
    assert panoptic.is_regular


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_found_is_void(family):
    for output in (
        post_processed(family, [NO_OBJECT] * 2),
        post_processed(family, [THING_B], mask_logit=-20.0),
    ):
        panoptic = from_transformers(output)
        assert (panoptic.shape, panoptic.segment_ids, panoptic.data.any()) == ((8, 8), [], False)


def test_eomt_has_a_segment_0_beside_void():
    assert segments(from_transformers(post_processed("Eomt", [THING_B]))) == [(THING_B, bands(0))]


@pytest.mark.parametrize("family", FAMILIES[:3])
@pytest.mark.parametrize("last", [THING_B, THING_C])
def test_the_id_collision_is_refused_with_its_cause(family, last):
    output = post_processed(family, [STUFF_A, THING_B, STUFF_A, last], [STUFF_A])
    with pytest.raises(pe.Refused, match=r"(?s)id 2 .*rewinds.*label_ids_to_fuse=set\(\)"):
        from_transformers(output)


def save_checkpoint(folder, family, names):
    torch.manual_seed(0)
    labels = {"id2label": dict(enumerate(names)), "num_queries": 12, "hidden_size": 32}
    if family == "Eomt":
        config = transformers.EomtConfig(
            num_hidden_layers=2, num_attention_heads=2, image_size=32, patch_size=8, num_blocks=1,
            num_upscale_blocks=1, initializer_range=0.5, **labels,
        )  # fmt: skip
        processor = transformers.EomtImageProcessorPil(size=SQUARE, do_pad=True)
    else:
        backbone = transformers.SwinConfig(
            embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4]
        )
        config = transformers.Mask2FormerConfig(
            backbone_config=backbone, feature_size=32, mask_feature_size=32, hidden_dim=32,
            encoder_layers=1, decoder_layers=2, num_attention_heads=2, dim_feedforward=32,
            encoder_feedforward_dim=32, init_std=0.5, **labels,
        )  # fmt: skip
        processor = transformers.Mask2FormerImageProcessorPil(size={"height": 64, "width": 64})
    getattr(transformers, f"{family}ForUniversalSegmentation")(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """The demo's first three images."""
    folder = tmp_path_factory.mktemp("few")
    document = json.loads((DEMO / "gt.json").read_text())
    document |= {key: document[key][:3] for key in ("images", "annotations")}
    (folder / "gt.json").write_text(json.dumps(document))
    text = (DEMO / "data.yaml").read_text().replace("val: gt\n", f"val: {DEMO / 'gt'}\n")
    (folder / "data.yaml").write_text(text.replace("val: images", f"val: {DEMO / 'images'}"))
    return folder / "data.yaml"


@pytest.mark.parametrize("family", ["Mask2Former", "Eomt"])
def test_val_saves_what_the_model_predicts_and_scores_it(family, few, tmp_path):
    from PIL import Image

    categories = DEMO_CATEGORIES[::-1]
    folder = save_checkpoint(tmp_path / "model", family, [c["name"].upper() for c in categories])
    saved = tmp_path / "pred.json"
    done = run("val", "--model", folder, "--data", few, "--threshold", 0, "--save", saved, "--json")
    assert done.exit_code == 0, done.stderr
    expected = pe.score(few, saved, pred_ids="raw").to_dict()
    assert {key: json.loads(done.stdout)[key] for key in ("metrics", "per_class")} == {
        key: expected[key] for key in ("metrics", "per_class")
    }
    model = transformers.AutoModelForUniversalSegmentation.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    labelled = 0
    for item in pe.PanopticDataset(saved):
        image = Image.open(DEMO / "images" / f"{item.image_id}.jpg")
        with torch.no_grad():
            outputs = model(**processor(images=image, return_tensors="pt"))
        (output,) = processor.post_process_panoptic_segmentation(
            outputs, target_sizes=[(300, 400)], threshold=0
        )
        semantic = np.full((300, 400), -1)
        for entry in output["segments_info"]:
            semantic[output["segmentation"] == entry["id"]] = categories[entry["label_id"]]["id"]
        labelled += (semantic >= 0).sum()
        assert np.array_equal(item.panoptic.to_semantic(), semantic)
        stuff = [e["category_id"] for e in item.panoptic.segments_info if e["category_id"] in STUFF]
        assert len(stuff) == len(set(stuff))
    assert labelled > 1000


def test_val_with_labels_that_do_not_match(few, tmp_path):
    names = [category["name"] for category in DEMO_CATEGORIES]
    lacking = save_checkpoint(tmp_path / "lacking", "Eomt", ["human", *names[1:]])
    extra = save_checkpoint(tmp_path / "extra", "Eomt", names + [f"x{at}" for at in range(200)])
    for folder, words in [(lacking, f"no label for {names[0]!r}"), (extra, "the dataset lacks")]:
        arguments = ("val", "--model", folder, "--data", few, "--threshold", 0)
        done = run(*arguments)
        assert (done.exit_code, done.stdout) == (2, "")
        assert words in done.stderr
        assert run(*arguments, "--partial-labels").exit_code == 0
    done = run("val", "--model", lacking, "--data", few, "--partial-labels", "--device", "abacus")
    assert (done.exit_code, "'abacus' cannot be used" in done.stderr) == (2, True)


def test_val_refuses_a_folder_without_such_a_model(few, tmp_path):
    assert "cannot be loaded" in run("val", "--model", tmp_path, "--data", few).stderr
    transformers.BertConfig().save_pretrained(tmp_path)
    assert "is a bert model" in run("val", "--model", tmp_path, "--data", few).stderr
