"""Damaged JSON, YAML, tables and lists are read or refused, by each call that takes them."""

import base64
import contextlib
import json
import zlib

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import panopticeval as pe
from panopticeval.checks.findings import Reporter
from panopticeval.io.spreadsheet import read_rows
from panopticeval.io.yaml_files import load_yaml
from tests.fuzz.damage import damaged_bytes, damaged_json, damaged_text, damaged_value, fuzz
from tests.protocols.support import sample, saved
from tests.support import CAT, CATEGORIES, DOG, SKY, seg, write_pair

IDS = np.array([[1, 1, 2, 2], [1, 1, 3, 3], [0, 3, 3, 3]])
ENTRIES = [seg(1, CAT), seg(2, DOG), seg(3, SKY)]
TAGS = "bool int float null str binary timestamp set omap pairs seq map merge python/tuple"
YAML_WORDS = [
    *(f"!!{tag} ".encode() for tag in TAGS.split()),
    *(b"&a ", b"*a", b"<<: ", b"? ", b"- ", b"---\n", b"! ", b"!x ", b"%YAML 9.9\n"),
]


@pytest.fixture
def pair(tmp_path):
    scored = [entry | {"score": 0.5} for entry in ENTRIES]
    return write_pair(tmp_path, [(IDS, ENTRIES)] * 2, [(IDS, scored), (IDS[::-1], scored)])


def damaged_yaml(data, rng):
    return damaged_text(data, rng, YAML_WORDS)


def outcome(call):
    try:
        return call()
    except pe.PanopticEvalError:
        return None


def shown(result):
    """A result must also be fit to print and to save."""
    assert str(result) and result.to_json()
    return result


def test_yaml(tmp_path):
    path = tmp_path / "a.yaml"
    sound = [b"a: &a {b: 1, c: [x, 'y']}\nd:\n  <<: *a\n  e: !!int 3\nf:\n- !!bool no\n- |\n  g\n"]
    fuzz(path, sound, damaged_yaml, lambda: load_yaml(path, Reporter([], file=path)), 1500)


def test_data_yaml(tmp_path, pair):
    path = tmp_path / "data.yaml"
    sound = [
        b"path: .\nval: gt\nannotations: {val: gt.json}\npanoptic_dir: {val: gt}\nnc: 4\n"
        b"names: {0: cat, 1: dog, 2: road, 3: sky}\n",
        b"annotations: gt.json\nnames: [cat, dog, road, sky]\n",
    ]

    def read():
        shown(pe.validate(path, workers=1))
        return shown(pe.score(path, pair[1], workers=1, pred_ids="raw"))

    fuzz(path, sound, damaged_yaml, read, 100, names_file=False)


def test_mapping(tmp_path, pair):
    path, sound = tmp_path / "mapping.yaml", [b"dog: cat\n187: null\nroad: 'way'\n"]

    def read():
        return shown(pe.score(*pair, mapping=path, workers=1))

    fuzz(path, sound, damaged_yaml, read, 100, names_file=False)


@pytest.mark.parametrize("side", [0, 1])
def test_panoptic_json_is_read_alike_by_the_scanner_and_in_full(pair, side):
    """The scanner takes only UTF-8, so the same text in UTF-16 goes the other way."""
    path = pair[side]

    def score():
        return shown(pe.score(*pair, workers=1))

    def read():
        scanned = outcome(score)
        with contextlib.suppress(UnicodeError):
            path.write_bytes(path.read_bytes().decode("utf-8-sig").encode("utf-16"))
        in_full = outcome(score)
        assert scanned == in_full
        return score() if scanned is None else scanned

    fuzz(path, [path.read_bytes()], damaged_json, read, 100, names_file=False)


def test_panoptic_json_long_enough_to_be_scanned_in_pieces(pair):
    gt, pred = pair
    document = json.loads(pred.read_text())
    for annotation in document["annotations"]:
        annotation["note"] = "PADDING"
    whole = pe.score(gt, pred, workers=1)

    def damage(data, rng):
        return damaged_json(data, rng).replace(b"PADDING", b" " * 300_000)

    for _, data, result in fuzz(
        pred, [json.dumps(document).encode()], damage, lambda: pe.score(gt, pred, workers=1), 60,
        names_file=False,
    ):  # fmt: skip
        pred.write_text(json.dumps(json.loads(data)), "utf-16")
        assert result == pe.score(gt, pred, workers=1)
        assert result.images == whole.images


def test_panoptic_json_in_the_tools(pair):
    gt = pair[0]

    def read():
        shown(pe.validate(gt, workers=1))
        return shown(pe.stats(gt, workers=1))

    fuzz(gt, [gt.read_bytes()], damaged_json, read, 100, names_file=False)


def instances(segmentations):
    return {
        "images": [{"id": 1, "file_name": "1.jpg", "height": 3, "width": 4}],
        "categories": [{"id": 1, "name": "cat", "isthing": 1}],
        "annotations": [
            {"id": at, "image_id": 1, "category_id": 1, "iscrowd": 0, "segmentation": own}
            for at, own in enumerate(segmentations, 1)
        ],
    }


def rle(mask):
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    return {"size": list(mask.shape), "counts": counts}


def test_instances_json(tmp_path):
    path = tmp_path / "instances.json"
    masks = [rle(IDS == 3), {"size": [3, 4], "counts": [0, 2, 10]}, [[0, 0, 3, 0.5, 3, 2]]]

    def read():
        return shown(pe.stats(path, from_format="instances", workers=1))

    fuzz(path, [json.dumps(instances(masks)).encode()], damaged_json, read, 200, names_file=False)


@pytest.mark.kernels
def test_rle_text_is_refused_or_read_as_pycocotools_reads_it(tmp_path):
    path, mask = tmp_path / "instances.json", rle(IDS == 3)

    def damage(_, rng):
        counts = list(mask["counts"])
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(counts))
            counts[at : at + rng.randrange(2)] = rng.choice(
                ["0", "1", "00", chr(rng.randrange(128))]
            )
        return json.dumps(instances([mask | {"counts": "".join(counts)}])).encode()

    def read():
        return pe.PanopticDataset(path, from_format="instances")[0].panoptic.data > 0

    for _, data, found in fuzz(path, [json.dumps(instances([mask])).encode()], damage, read, 150):
        given = json.loads(data)["annotations"][0]["segmentation"]
        assert rle(found) == rle(coco_mask.decode(given))


def test_labelme(tmp_path):
    path, corners = tmp_path / "a.json", [[1, 1], [6, 5]]
    Image.new("L", (6, 5), 1).save(tmp_path / "mask.png")
    stencil = base64.b64encode((tmp_path / "mask.png").read_bytes()).decode()
    shapes = [
        {"label": "a", "points": [*corners, [1, 6]], "group_id": 1},
        {"label": "a", "points": corners, "shape_type": "mask", "mask": stencil},
        *({"label": "b", "points": corners, "shape_type": kind} for kind in ("circle", "line")),
    ]
    page = {"shapes": shapes, "imagePath": "a.jpg", "imageHeight": 8, "imageWidth": 9}

    def read():
        return shown(pe.stats(tmp_path, from_format="labelme", things="all", workers=1))

    fuzz(path, [json.dumps(page).encode()], damaged_json, read, 150, names_file=False)


def test_yolo_labels(tmp_path, pair):
    (folder := tmp_path / "labels").mkdir()
    sound = [b"0 0 0 0.5 0 0.5 0.7 0 0.7 0.9\n1 0.5 0 1 0 1 0.4 0.8\n"]

    def read():
        return shown(pe.score(pair[0], folder, pred_from="yolo", workers=1))

    fuzz(folder / "1.txt", sound, damaged_text, read, 100, names_file=False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("names.txt", b"background\ncat\n'dog'\n# note\nsky\n"),
        ("labelmap.txt", b"background:0,0,0::\ncat:1,2,3::\ndog:4,5,6::\nsky:::\n"),
    ],
)
def test_lists_of_names(tmp_path, name, text):
    (folder := tmp_path / "maps").mkdir()
    np.save(folder / "a.npy", IDS * 10 + (IDS > 0))
    options = {"from_format": "label-maps", "divisor": 10, "things": "all", "workers": 1}

    def read():
        return shown(pe.stats(folder, categories=tmp_path / name, **options))

    fuzz(tmp_path / name, [text], damaged_text, read, 80, names_file=False)


def test_lists_of_images(tmp_path, pair):
    path = tmp_path / "keep.txt"

    def read():
        return shown(pe.score(*pair, keep_images=path, workers=1))

    fuzz(path, [b"1\n2.jpg\n"], damaged_text, read, 80, names_file=False)


def test_csv(tmp_path):
    path, text = tmp_path / "a.csv", 'Title\nimage_id;site\n1;"a;b"\n2;c\n'
    sound = [text.encode(), text.replace(";", ",").encode("utf-8-sig"), text.encode("utf-16")]
    for *_, (header, rows) in fuzz(
        path, sound, damaged_text, lambda: read_rows(path, ["site"]), 500
    ):
        assert {len(row) for row in rows} == {len(header)}


@pytest.mark.parametrize(
    ("option", "text", "more"),
    [
        ("attributes", b"image_id,site,age\n1,north,3\n2,south,4.5\n", {"by": ["site", "age"]}),
        ("groups", b"category,group\ncat,pets\n18,pets\nsky,rest\n", {}),
    ],
)
def test_tables_in_scoring(tmp_path, pair, option, text, more):
    path = tmp_path / "a.csv"

    def read():
        return shown(pe.score(*pair, workers=1, **{option: path}, **more))

    fuzz(path, [text], damaged_text, read, 80, names_file=False)


@pytest.mark.parametrize("table", ["scene", "sample", "sample_data", "panoptic"])
def test_nuscenes_tables(tmp_path, table):
    gt, pred = saved("nuscenes", tmp_path, *sample("nuscenes", 2))
    path = gt / f"v1.0-mini/{table}.json"

    def damage(data, rng):
        return rng.choice([damaged_json, damaged_text])(data, rng)

    def read():
        return shown(pe.score(gt, pred, protocol="nuscenes", workers=1))

    for _, data, _ in fuzz(path, [path.read_bytes()], damage, read, 60, names_file=False):
        assert isinstance(json.loads(data.decode("utf-8-sig", "replace")), list)


def damaged_tables(data, rng, holder, keys):
    """Also within the deflated tables, behind their checksum."""
    if rng.random() < 0.6:
        return json.dumps(damaged_value(json.loads(data), rng)).encode()
    document, key = json.loads(data), rng.choice(keys)
    table = damaged_bytes(zlib.decompress(base64.b64decode(holder(document)[key])), rng)
    holder(document)[key] = base64.b64encode(zlib.compress(table)).decode()
    return json.dumps(document).encode()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # absurd counts overflow
def test_stored_results(tmp_path, pair):
    path, result = tmp_path / "result.json", pe.score(*pair, workers=1)

    def damage(data, rng):
        return damaged_tables(data, rng, lambda document: document["counts"], ["terms"])

    def read():
        loaded = shown(pe.Result.load(path))
        assert str(pe.table([path])) and loaded.to_csv()
        return shown(pe.compare_results(result, loaded, resamples=100))

    fuzz(path, [result.to_json().encode()], damage, read, 200, names_file=False)


def test_metric_state(tmp_path):
    path, metric = tmp_path / "state.json", pe.PanopticQuality(CATEGORIES)
    for image_id, ids in enumerate([IDS, IDS[::-1]]):
        metric.update(
            pred=pe.Panoptic(ids, ENTRIES), gt=pe.Panoptic(IDS, ENTRIES), image_id=image_id
        )

    def damage(data, rng):
        return damaged_tables(data, rng, lambda document: document, ["heads", "tables"])

    def read():
        metric.load_state_dict(json.loads(path.read_text()))
        return shown(metric.compute())

    fuzz(path, [json.dumps(metric.state_dict()).encode()], damage, read, 300, names_file=False)
