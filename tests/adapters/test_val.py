"""`val` on real architectures and processors: tiny and random, or with a perfect forward pass."""

import json
import re

import pytest
from PIL import Image

import panopticeval as pe
from tests.adapters.queries import CLASSES, SIZES, perfect_logits, plain, torch, write_dataset
from tests.adapters.test_model_outputs import segments
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY, run

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

NAMES = [category["name"] for category in CATEGORIES]
MODELS = {
    "Mask2Former": "Mask2FormerForUniversalSegmentation",
    "MaskFormer": "MaskFormerForInstanceSegmentation",
    "Eomt": "EomtForUniversalSegmentation",
    "Detr": "DetrForSegmentation",
}
EDGES = {"shortest_edge": 64, "longest_edge": 128}


def tiny(family, names=NAMES):
    """A model with random weights, and its processor."""
    torch.manual_seed(0)
    labels = {"id2label": dict(enumerate(names)), "num_queries": 12}
    swin = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4, "window_size": 2}
    swin["out_indices"] = [1, 2, 3, 4]
    layers = {"encoder_layers": 1, "decoder_layers": 2, "init_std": 0.5}
    detr = {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, **layers, **labels}
    size = {"size": EDGES}
    if family == "Eomt":
        config = transformers.EomtConfig(
            num_hidden_layers=2, num_attention_heads=2, image_size=96, patch_size=16, num_blocks=1,
            hidden_size=32, num_upscale_blocks=1, initializer_range=0.5, **labels,
        )  # fmt: skip
        size = {"size": dict.fromkeys(EDGES, 96), "do_pad": True}
    elif family == "Mask2Former":
        config = transformers.Mask2FormerConfig(
            backbone_config=transformers.SwinConfig(**swin), feature_size=32, mask_feature_size=32,
            hidden_dim=32, num_attention_heads=2, dim_feedforward=32, encoder_feedforward_dim=32,
            **layers, **labels,
        )  # fmt: skip
    elif family == "MaskFormer":
        config = transformers.MaskFormerConfig(
            backbone_config=transformers.MaskFormerSwinConfig(**swin), fpn_feature_size=32,
            decoder_config=transformers.MaskFormerConfig().decoder_config.to_dict()
            | {"d_model": 32, "decoder_layers": 1, "decoder_ffn_dim": 32, "num_queries": 12},
            mask_feature_size=32, init_std=0.5, id2label=labels["id2label"],
        )  # fmt: skip
    else:
        backbone = transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[1, 2, 3, 4]
        )
        config = transformers.DetrConfig(backbone_config=backbone, d_model=128, **detr)
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**size)
    return getattr(transformers, MODELS[family])(config).eval(), processor


def save_checkpoint(folder, family="Eomt", names=NAMES):
    for part in tiny(family, names):
        part.save_pretrained(folder)
    return folder


def make_perfect(monkeypatch, family="Eomt", labels=range(4)):
    """`labels` are the classes of cat, dog, sky and road. Returns the sizes of the batches."""
    batches = []

    def forward(self, pixel_values, **_):
        batches.append(len(pixel_values))
        logits = perfect_logits(pixel_values, [labels[c] for c in CLASSES], self.config.num_labels)
        keys = ["class_queries_logits", "masks_queries_logits", "logits", "pred_masks"]
        return transformers.utils.ModelOutput(zip(keys, logits * 2, strict=True))

    monkeypatch.setattr(getattr(transformers, MODELS[family]), "forward", forward)
    return batches


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"))


def scored(*arguments):
    done = run("val", "--json", *arguments)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments):
    done = run("val", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize("family", MODELS)
def test_val_saves_what_the_model_predicts_and_scores_it(family, data, tmp_path, monkeypatch):
    folder, saved = save_checkpoint(tmp_path / "model", family), tmp_path / "pred.json"
    arguments, loose = ("--model", folder, "--data", data), {"threshold": 0, "overlap": 0}
    rule = "mask2former" if family == "Eomt" else family.lower()
    limits = ["--threshold", 0] + ["--mask-overlap", 0] * (rule != "detr")
    got = scored(*arguments, *limits, "--batch-size", 1, "--save", saved)
    assert got["model"]["rule"] == rule
    assert got["metrics"] == pe.score(data, saved, pred_ids="raw").to_dict()["metrics"]
    (model, processor), found = tiny(family), 0
    for item in pe.PanopticDataset(saved):
        image = Image.open(data.parent / "images" / f"{item.image_id}.jpg")
        inputs, size = processor(images=image, return_tensors="pt"), image.size[::-1]
        with torch.no_grad():
            outputs = model(**inputs)
        keys = (
            ("logits", "pred_masks")
            if family == "Detr"
            else ("class_queries_logits", "masks_queries_logits")
        )
        padded = crop = inputs["pixel_values"].shape[-2:]
        if family == "Eomt":
            crop = [96 * edge // max(size) for edge in size]
        expected = plain(*(outputs[key][0] for key in keys), size, padded, crop, rule, **loose)
        assert segments(item.panoptic) == expected
        found += len(expected)
    assert found >= len(SIZES)

    batches = make_perfect(monkeypatch, family)
    together, alone = scored(*arguments), scored(*arguments, "--batch-size", 1)
    assert together["metrics"] == alone["metrics"] and together["metrics"]["metrics/PQ"] > 0.95
    assert sorted(batches) == [1] * 8 + [2]


@pytest.mark.parametrize("family", MODELS)
def test_each_family_runs_in_bfloat16(family, data, tmp_path):
    arguments = "--model", save_checkpoint(tmp_path, family), "--data", data
    got = scored(*arguments, "--dtype", "bfloat16")
    assert (got["model"]["dtype"], got["images"]) == ("bfloat16", len(SIZES))


@pytest.mark.parametrize("family", ["Mask2Former", "MaskFormer", "Detr"])
def test_size_sets_the_input_and_is_recorded(family, data, tmp_path):
    from panopticeval.adapters.transformers import Checkpoint

    folder, dataset = save_checkpoint(tmp_path, family), pe.PanopticDataset(data)
    for size, shape in [(96, (96, 384)), ("96,256", (64, 256)), ("32x64", (64, 32))]:
        checkpoint = Checkpoint(folder, dataset, size=size)
        prepared = checkpoint.prepare([Image.new("RGB", (80, 20))])
        assert prepared.tensors["pixel_values"].shape[-2:] == shape
    got = scored("--model", folder, "--data", data, "--size", "32x64")
    assert got["model"]["input_size"] == {"height": 64, "width": 32}


def test_sizes_and_rules_that_cannot_be_used(data, tmp_path):
    arguments = "--model", save_checkpoint(tmp_path), "--data", data
    assert "Pass --size 96" in refusal(*arguments, "--size", 64)
    for size in ("0", "big", "96,64", "96x"):
        assert "--size is the shorter side" in refusal(*arguments, "--size", size)
    assert "no limit on overlap" in refusal(*arguments, "--rule", "detr", "--mask-overlap", 0.5)
    model = scored(*arguments, "--size", 96, "--rule", "detr")["model"]
    assert (model["rule"], model["threshold"], model["mask_overlap"]) == ("detr", 0.85, None)


def test_slices_and_thresholds(data, tmp_path, monkeypatch):
    make_perfect(monkeypatch)
    arguments = "--model", save_checkpoint(tmp_path), "--data", data
    assert scored(*arguments, "--by", "width")["slices"]["width"]["96"]["images"] == 2
    assert scored(*arguments, "--min-area", 1000)["metrics"]["metrics/PQ_things"] == 0


def test_the_result_records_the_model_and_its_settings(data, tmp_path):
    folder, output = save_checkpoint(tmp_path / "model"), tmp_path / "result.json"
    scored("--model", folder, "--data", data, "--threshold", 0.3, "--labels", "index", "-o", output)
    expected = {"name": str(folder), "type": "eomt", "threshold": 0.3, "mask_overlap": 0.8}
    expected |= {"labels": "index", "input_size": dict.fromkeys(EDGES, 96), "dtype": "float32"}
    assert pe.Result.load(output).details["model"].items() >= expected.items()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda w: {f"network.{key}": value for key, value in w.items()}, "'network."),
        (lambda w: {k: v for k, v in w.items() if "class_predictor" not in k}, "2 tensors"),
        (lambda w: w | {"class_predictor.bias": torch.zeros(9)}, "'class_predictor.bias'"),
    ],
)
def test_weights_that_do_not_load_are_refused(damage, words, data, tmp_path):
    file = save_checkpoint(tmp_path) / "model.safetensors"
    weights = safetensors.load(file.read_bytes())
    safetensors.save_file(damage(weights), file, {"format": "pt"})
    message = refusal("--model", tmp_path, "--data", data).partition("do not load")[2]
    assert words in message


def test_weights_that_prediction_never_uses_may_be_absent(data, tmp_path):
    file = save_checkpoint(tmp_path, "Mask2Former") / "model.safetensors"
    weights = safetensors.load(file.read_bytes())
    kept = {
        k: v
        for k, v in weights.items()
        if "criterion" not in k and not re.search(r"(swin|encoder)\.layernorm", k)
    }
    assert len(kept) < len(weights) - 1
    safetensors.save_file(kept, file, {"format": "pt"})
    assert scored("--model", tmp_path, "--data", data)["images"] == len(SIZES)


# As DETR's: raw ids, with names for things only. As ADE20K's: indices, with some other names.
RAW = [{CAT: "cat", DOG: "dog", 0: "N/A", 1: "N/A"}.get(i, f"LABEL_{i}") for i in range(250)]
SHORTENED = ["cat", "Dog ", "sky", "road, route"]


@pytest.mark.parametrize(
    ("names", "labels", "source", "fitting", "unfitting"),
    [
        (RAW, [CAT, DOG, SKY, ROAD], "data.yaml", "raw", "index"),
        (RAW, [CAT, DOG, SKY, ROAD], "gt.json", "raw", "index"),
        (SHORTENED, range(4), "data.yaml", "index", "raw"),
        ([f"LABEL_{i}" for i in range(4)], [0, 1, 3, 2], "gt.json", "index", "raw"),
    ],
)
def test_the_fitting_labels_are_advised_and_work(
    names, labels, source, fitting, unfitting, data, tmp_path, monkeypatch
):
    make_perfect(monkeypatch, labels=labels)
    arguments = ["--model", save_checkpoint(tmp_path, names=names), "--data", data.parent / source]
    arguments += ["--image-dir", data.parent / "images"]
    for more in ([], ["--partial-labels"], ["--labels", unfitting]):
        message = refusal(*arguments, *more)
        assert f"pass --labels {fitting}." in message and "--partial-labels" not in message
    assert scored(*arguments, "--labels", fitting)["metrics"]["metrics/RQ"] == 1


def test_an_order_that_the_names_contradict_is_refused(data, tmp_path, monkeypatch):
    make_perfect(monkeypatch, labels=[1, 0, 2, 3])
    folder = save_checkpoint(tmp_path, names=["dog", "cat", "sky", "road"])
    message = refusal("--model", folder, "--data", data, "--labels", "index")
    assert "class 0 is 'dog', and would be scored as 'cat'. Pass --labels names." in message
    assert scored("--model", folder, "--data", data)["metrics"]["metrics/RQ"] == 1


def test_labels_from_a_file_and_partial_labels(data, tmp_path, monkeypatch):
    make_perfect(monkeypatch, labels=[1, 2, 3, 4])
    folder = save_checkpoint(tmp_path / "model", names=["tree", "cat", "dog", "sky", "street"])
    arguments, file = ("--model", folder, "--data", data), tmp_path / "labels.json"
    message = refusal(*arguments)
    assert all(
        w in message for w in ("for 'road'", "'street'", "--labels FILE", "--partial-labels")
    )
    assert scored(*arguments, "--partial-labels")["metrics"]["metrics/RQ"] == 3 / 4
    for content in (
        {"1": "cat", "dog": DOG, "sky": "Sky", "street": "road"},
        [None, "cat", "dog", SKY, "road"],
    ):
        file.write_text(json.dumps(content), "utf-8-sig")
        assert scored(*arguments, "--labels", file)["metrics"]["metrics/RQ"] == 1
    for content, words in [
        (["road", "cat", "dog", "sky"], "class 4, which the categories lack. To count"),
        ({"9": "cat"}, "no class '9'"),
        (["lion"], "'lion' is no category"),
        ([True], "true is no category"),
        ("cat", "must give classes their categories"),
    ]:
        file.write_text(json.dumps(content))
        assert words in refusal(*arguments, "--labels", file)
    assert "names, raw, index or a JSON file" in refusal(*arguments, "--labels", "indices")


def test_val_refuses_a_folder_without_such_a_model_and_an_unknown_device(data, tmp_path):
    assert "cannot be loaded" in refusal("--model", tmp_path, "--data", data)
    transformers.BertConfig().save_pretrained(tmp_path)
    assert "is a bert model" in refusal("--model", tmp_path, "--data", data)
    message = refusal("--model", save_checkpoint(tmp_path), "--data", data, "--device", "abacus")
    assert "'abacus' cannot be used" in message


def test_val_writes_a_submission_for_a_list_of_images(data, tmp_path, monkeypatch):
    """COCO's list for test-dev lacks the stuff categories, so they are given apart."""
    make_perfect(monkeypatch, labels=[0, 1, 3, 2])
    truth, listed, saved = data.with_name("gt.json"), tmp_path / "test.json", tmp_path / "out.zip"
    images = json.loads(truth.read_text())["images"]
    listed.write_text(json.dumps({"images": images, "categories": [{"id": CAT, "name": "cat"}]}))
    folder = save_checkpoint(tmp_path / "model", names=["cat", "dog", "road", "sky"])
    arguments = ["--model", folder, "--data", listed, "--image-dir", data.with_name("images")]
    arguments += ["--categories", truth]
    assert "pass --save FILE" in refusal(*arguments)
    assert "panopticeval convert" in refusal(*arguments, "--save", saved, "--min-area", 9)
    assert scored(*arguments, "--save", saved)["metrics"]["metrics/PQ"] is None
    assert pe.score(truth, saved).rq == 1
