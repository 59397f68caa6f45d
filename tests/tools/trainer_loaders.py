"""Datasets with one quirk each, and the real trainers' loaders to try them on.

CI has only LibreYOLO. Where detectron2 or mmdet is installed, test_trainers.py also runs as
PANOPTICEVAL_TRAINERS=detectron2,mmdet,libreyolo pytest tests/tools/test_trainers.py
"""

import importlib
import importlib.util
import json
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import panopticeval as pe
from tests.support import CAT, CATEGORIES, DOG, SKY, edit_json, seg, write_json

IDS = np.array([[1, 1, 2, 2], [1, 1, 3, 0]])
LABELS = {1: "cat", 2: "sky", 3: "dog"}
SHADES = (40, 200)  # of the two photographs


def write_dataset(folder):
    images = [(IDS * n, [seg(n, CAT), seg(2 * n, SKY), seg(3 * n, DOG)]) for n in (1, 5)]
    write_json(folder / "val.json", images, CATEGORIES)
    (folder / "photos").mkdir()
    for at, shade in enumerate(SHADES, 1):
        Image.new("RGB", (4, 2), (shade,) * 3).save(folder / "photos" / f"{at}.jpg")
    config = {
        "val": "photos",
        "annotations": {"val": "val.json"},
        "panoptic_dir": {"val": "val"},
        "names": [category["name"] for category in CATEGORIES],
    }
    (folder / "data.yaml").write_text(yaml.safe_dump(config))
    return folder / "data.yaml"


def in_json(change):
    return lambda folder: edit_json(folder / "val.json", change)


def in_yaml(**changes):
    def apply(folder):
        config = yaml.safe_load((folder / "data.yaml").read_text()) | changes
        (folder / "data.yaml").write_text(yaml.safe_dump({k: v for k, v in config.items() if v}))

    return apply


def named(photograph, mask="2.png", listed=None):
    def apply(folder):
        for old, new in (("photos/2.jpg", f"photos/{photograph}"), ("val/2.png", f"val/{mask}")):
            (folder / new).parent.mkdir(exist_ok=True)
            (folder / old).rename(folder / new)
        in_json(lambda d: d["images"][1].update(file_name=listed or photograph))(folder)
        in_json(lambda d: d["annotations"][1].update(file_name=mask))(folder)

    return apply


def with_id(text):
    return in_json(
        lambda d: (d["images"][1].update(id=text), d["annotations"][1].update(image_id=text))
    )


def without(key):
    return in_json(lambda d: d["annotations"][1]["segments_info"][0].pop(key))


def turned(*size):
    (exif := Image.Exif())[0x0112] = 6
    photograph = Image.new("RGB", size, (SHADES[1],) * 3)
    return lambda folder: photograph.save(folder / "photos/2.jpg", exif=exif)


def with_mark(folder):
    (folder / "val.json").write_text((folder / "val.json").read_text(), "utf-8-sig")


def crowded(folder):
    more = [{"id": 1000 + at, "name": f"thing {at}", "isthing": 1} for at in range(253)]
    in_json(lambda d: d.update(categories=more + d["categories"]))(folder)
    in_yaml(names=[category["name"] for category in more + CATEGORIES])(folder)


def unquoted_no(folder):
    in_json(lambda d: d["categories"][3].update(name="no"))(folder)
    (folder / "data.yaml").write_text((folder / "data.yaml").read_text().replace("road", "no"))


# The errors for detectron2, mmdet and libreyolo.
QUIRKS = {
    "none": (lambda folder: None, "", "", ""),
    "text id": (with_id("b"), "PE902", "", ""),
    "quoted id": (with_id("2"), "PE902", "", ""),
    "png photograph": (named("2.png"), "PE903", "", ""),
    "capital JPG": (named("2.JPG"), "PE903", "PE903", ""),
    "other mask name": (named("2.jpg", "2_mask.png"), "PE903", "PE903", ""),
    "jpg twice": (named("2.jpg.rf.jpg", "2.jpg.rf.png"), "", "PE903", ""),
    "subfolder": (named("a/2.jpg", "a/2.png"), "", "PE903", ""),
    "namesake in a subfolder": (named("a/1.jpg", "a/1.png"), "PE903", "PE903", ""),
    "stale file_name": (named("2.jpg", listed="old/2.jpg"), "", "PE903", "PE903"),
    "stuff first": (in_json(lambda d: d["categories"].reverse()), "", "PE904", ""),
    "257 classes": (crowded, "PE906", "PE906", ""),
    "names in capitals": (in_yaml(names=["Cat", "dog", "sky", "road"]), "", "", "PE907"),
    "names from 1": (in_yaml(names={1: "cat", 2: "dog", 4: "sky", 3: "road"}), "", "", "PE907"),
    "unquoted no": (unquoted_no, "", "", "PE907"),
    "one annotations path": (in_yaml(annotations="val.json"), "", "", "PE908"),
    "no panoptic_dir": (in_yaml(panoptic_dir=None), "", "", "PE908"),
    "Roboflow's step up": (in_yaml(val="../photos"), "", "", "PE908"),
    "list of folders": (in_yaml(val=["photos"]), "", "", "PE908"),
    "no area": (without("area"), "PE113", "PE113", ""),
    "no bbox": (without("bbox"), "", "PE113", ""),
    "no iscrowd": (without("iscrowd"), "PE113", "", ""),
    "byte-order mark": (with_mark, "PE123", "PE123", "PE123"),
    "quoted category": (
        in_json(lambda d: d["annotations"][1]["segments_info"][0].update(category_id=str(CAT))),
        *("PE123", "PE123", ""),
    ),
    "unannotated image": (
        in_json(lambda d: d["images"].append(d["images"][0] | {"id": 3, "file_name": "3.jpg"})),
        *("", "PE109", ""),
    ),
    "grey mask": (
        lambda folder: Image.fromarray(5 * IDS.astype(np.uint8)).save(folder / "val/2.png"),
        *("PE224", "PE224", "PE224"),
    ),
    "EXIF, mask as stored": (turned(4, 2), "PE219", "PE219", ""),
    "EXIF, mask turned": (turned(2, 4), "", "", "PE219"),
    "absent photograph": (lambda f: (f / "photos/2.jpg").unlink(), "PE220", "PE220", "PE220"),
}
TRAINERS = ("detectron2", "mmdet", "libreyolo")


def check_items(items):
    """Each is a photograph and the name of every pixel's class, None for void."""
    assert len(items) == 2
    for (photograph, names), shade in zip(items, SHADES, strict=True):
        assert photograph.shape == (2, 4, 3) and abs(int(photograph[0, 0, 0]) - shade) < 3
        assert names == [LABELS.get(i) for i in IDS.flat]


def load_libreyolo(folder):
    # Its packages' __init__ files import every model, and torchvision, which CI keeps apart.
    root = Path(importlib.util.find_spec("libreyolo").origin).parent
    before = dict(sys.modules)
    for name in ("", "data", "utils"):
        module = sys.modules[f"libreyolo.{name}".rstrip(".")] = types.ModuleType(name)
        module.__path__ = [str(root / name)]
    try:
        data = importlib.import_module("libreyolo.data.panoptic_dataset")
        images = importlib.import_module("libreyolo.utils.image_loader").ImageLoader
        dataset = data.PanopticDataset(data.resolve_panoptic_data(folder / "data.yaml"))
        items = []
        for path, ids, entries, _ in map(dataset.__getitem__, range(len(dataset))):
            assert all(entry["category_id"] < dataset.nc for entry in entries)
            names = {entry["id"]: dataset.names[entry["category_id"]] for entry in entries}
            items.append(
                (np.asarray(images.load(path)), [names.get(i) for i in ids.ravel().tolist()])
            )
        return items
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "libreyolo"]:
            del sys.modules[name]
        sys.modules.update(before)


def load_detectron2(folder):
    import runpy

    import torch
    from detectron2.data import DatasetCatalog, MetadataCatalog, detection_utils
    from detectron2.data.datasets import register_coco_panoptic
    from detectron2.evaluation import COCOPanopticEvaluator
    from panopticapi.utils import rgb2id

    DatasetCatalog.clear(), MetadataCatalog.clear()
    name = f"{folder.name}_val"
    if (folder / "register.py").exists():
        runpy.run_path(str(folder / "register.py"))
    else:  # as its own code does for COCO
        listed = json.loads((folder / "val.json").read_bytes())["categories"]
        metadata = {"stuff_classes": [category["name"] for category in listed]}
        for kind, flag in (("thing", 1), ("stuff", 0)):
            places = {c["id"]: at for at, c in enumerate(listed) if c["isthing"] == flag}
            metadata[f"{kind}_dataset_id_to_contiguous_id"] = places
        files = (str(folder / part) for part in ("photos", "val", "val.json"))
        register_coco_panoptic(name, metadata, *files)
    metadata, items, evaluator = MetadataCatalog.get(name), [], COCOPanopticEvaluator(name)
    evaluator.reset()
    for image in DatasetCatalog.get(name):
        ids = rgb2id(detection_utils.read_image(image["pan_seg_file_name"], "RGB"))
        classes = {entry["id"]: entry["category_id"] for entry in image["segments_info"]}
        assert metadata.ignore_label not in classes.values()
        names = [metadata.stuff_classes[classes[i]] if i else None for i in ids.flat]
        items.append((detection_utils.read_image(image["file_name"], "RGB"), names))
        perfect = torch.from_numpy(ids), image["segments_info"]
        evaluator.process([image], [{"panoptic_seg": perfect}])
    assert evaluator.evaluate()["panoptic_seg"]["PQ"] == 100
    return items


def detectron2_scores(folder, split):
    """A perfect model's mIoU, PQ and mask AP, in each evaluator of each registered form."""
    import runpy

    import torch
    from detectron2 import evaluation
    from detectron2.data import DatasetCatalog, MetadataCatalog
    from detectron2.structures import BitMasks, Instances

    DatasetCatalog.clear(), MetadataCatalog.clear()
    runpy.run_path(str(folder / "register.py"))
    truths = {item.image_id: item.panoptic for item in pe.PanopticDataset(folder / f"{split}.json")}

    def perfect(image, metadata):
        labels = torch.tensor(np.asarray(Image.open(image["sem_seg_file_name"]))).long()
        output = {"sem_seg": torch.nn.functional.one_hot(labels * (labels != 255)).permute(2, 0, 1)}
        if "image_id" not in image:
            return output
        truth, things = truths[image["image_id"]], metadata.thing_dataset_id_to_contiguous_id
        classes = metadata.stuff_dataset_id_to_contiguous_id | things
        entries = [
            seg(entry["id"], classes[entry["category_id"]], isthing=entry["category_id"] in things)
            for entry in truth.segments_info
        ]
        objects = [entry for entry in entries if entry["isthing"]]
        masks = torch.tensor(np.array([truth.segment_mask(entry["id"]) for entry in objects]))
        found = Instances(truth.shape, pred_masks=masks, scores=torch.ones(len(masks)))
        found.pred_classes = torch.tensor([entry["category_id"] for entry in objects])
        found.pred_boxes = BitMasks(masks).get_bounding_boxes()
        return output | {"panoptic_seg": (torch.tensor(truth.data), entries), "instances": found}

    evaluators = [
        (evaluation.SemSegEvaluator, "sem_seg", "mIoU"),
        (evaluation.COCOPanopticEvaluator, "panoptic_seg", "PQ"),
        (partial(evaluation.COCOEvaluator, use_fast_impl=False), "segm", "AP"),
    ]
    scores = []
    for form in ("", "_separated", "_stuffonly"):
        name = f"{folder.name}_{split}{form}"
        for kind, task, key in evaluators[: 1 if form == "_stuffonly" else 3]:
            evaluator = kind(name)
            evaluator.reset()
            for image in DatasetCatalog.get(name):
                evaluator.process([image], [perfect(image, MetadataCatalog.get(name))])
            scores.append(round(evaluator.evaluate()[task][key], 9))
    return scores


def mmdet_mask_ap(config):
    """A perfect model's, in the CocoMetric that the config names."""
    import torch
    from mmdet.registry import METRICS

    metric = METRICS.build(config.instance_evaluators.val)
    metric.dataset_meta = config.datasets.val.metainfo
    dataset = pe.PanopticDataset(config.evaluators.val.ann_file)
    for item in dataset:
        things = item.panoptic.to_instances(dataset)
        labels = [list(dataset.names).index(category) for category in things.category_ids]
        found = {"masks": things.masks, "labels": labels, "scores": np.ones(len(labels))}
        found["bboxes"] = things.boxes + np.pad(things.boxes[:, :2], ((0, 0), (2, 0)))
        sample = {"img_id": item.image_id, "ori_shape": item.panoptic.shape}
        sample["pred_instances"] = {key: torch.tensor(value) for key, value in found.items()}
        metric.process({}, [sample])
    return metric.evaluate(len(dataset))["coco/segm_mAP"]


def load_mmdet(folder):
    import torch
    from mmdet.datasets import CocoPanopticDataset
    from mmdet.registry import DATASETS, METRICS
    from mmengine import Config, init_default_scope

    init_default_scope("mmdet")
    pipeline = [{"type": "LoadImageFromFile"}, {"type": "LoadPanopticAnnotations"}]
    if (folder / "metadata.json").exists():
        config = Config.fromfile(folder / "metadata.json").panoptic
        dataset = DATASETS.build(dict(config.datasets.val, pipeline=pipeline))
        metric = METRICS.build(config.evaluators.val)
    else:
        listed = json.loads((folder / "val.json").read_bytes())["categories"]
        things, stuff = ([c["name"] for c in listed if c["isthing"] == flag] for flag in (1, 0))
        metainfo = {"classes": things + stuff, "thing_classes": things, "stuff_classes": stuff}
        prefix = {"img": "photos", "seg": "val"}
        dataset = CocoPanopticDataset("val.json", metainfo, str(folder), prefix, pipeline=pipeline)
        metric = METRICS.build({"type": "CocoPanopticMetric", "seg_prefix": str(folder / "val")})
    metric.dataset_meta, classes, items = dataset.metainfo, dataset.metainfo["classes"], []
    for item in map(dataset.__getitem__, range(len(dataset))):
        labels = item["gt_seg_map"]
        items.append((item["img"], [None if i == 255 else classes[i] for i in labels.flat]))
        perfect = np.where(labels == 255, len(classes), labels + 1000)[None]
        metric.process({}, [item | {"pred_panoptic_seg": {"sem_seg": torch.tensor(perfect)}}])
        assert item["gt_masks"].masks.any(axis=(1, 2)).all()
    assert metric.evaluate(len(dataset))["coco_panoptic/PQ"] == 100
    return items
