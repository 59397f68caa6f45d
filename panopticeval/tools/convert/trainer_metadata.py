"""The files that tell detectron2 or mmdet about a converted dataset."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from panopticeval.formats.dataset import Dataset
from panopticeval.io.outputs import write_text
from panopticeval.tools.convert.yaml_writing import relative_path
from panopticeval.typedefs import Record, Trainer


def write_metadata(
    trainer: Trainer, folder: Path, splits: Mapping[str, Dataset], *, overwrite: bool
) -> None:
    """The splits share their categories, with the things first."""
    records = next(iter(splits.values())).categories.coco_records()
    photographs = {name: relative_path(s.image_folders[0], folder) for name, s in splits.items()}
    if trainer == "detectron2":
        script = resources.files(__package__).joinpath("register.py.txt").read_text("utf-8")
        write_text(folder / "register.py", script, overwrite=overwrite)
    if trainer != "libreyolo":
        metadata = (_mmdet if trainer == "mmdet" else _detectron2)(records, photographs)
        text = json.dumps(metadata, indent=1) + "\n"
        write_text(folder / "metadata.json", text, overwrite=overwrite)


def _detectron2(records: list[Record], photographs: dict[str, str]) -> dict[str, Any]:
    """SemSegEvaluator needs a dataset id for each of the stuff classes, things included, and
    COCOEvaluator needs the thing classes to be those of the instances file."""

    def described(kind: str, listed: list[Record]) -> dict[str, Any]:
        return {
            f"{kind}_classes": [record["name"] for record in listed],
            f"{kind}_colors": list(map(_colour, listed)),
            f"{kind}_dataset_id_to_contiguous_id": {r["id"]: at for at, r in enumerate(listed)},
        }

    count = sum(record["isthing"] for record in records)
    things, ids = described("thing", records[:count]), {record["id"] for record in records}
    any_thing = {"id": max(ids) + 1 if 0 in ids else 0, "name": "things"}
    return {
        "photographs": photographs,
        "standard": things | described("stuff", records),
        "separated": things | described("stuff", [any_thing, *records[count:]]),
    }


def _mmdet(records: list[Record], photographs: dict[str, str]) -> dict[str, Any]:
    """A config to inherit from. mmengine puts the file's own folder for {{fileDirname}}."""
    names, count = [r["name"] for r in records], sum(record["isthing"] for record in records)
    metainfo = {"classes": names, "thing_classes": names[:count], "stuff_classes": names[count:]}
    root = "{{fileDirname}}"
    datasets = {
        name: {
            "type": "CocoPanopticDataset",
            "data_root": root,
            "ann_file": f"{name}.json",
            "data_prefix": {"img": folder, "seg": name},
            "metainfo": metainfo | {"palette": list(map(_colour, records))},
        }
        for name, folder in photographs.items()
    }
    evaluators = {
        name: {
            "type": "CocoPanopticMetric",
            "ann_file": f"{root}/{name}.json",
            "seg_prefix": f"{root}/{name}",
        }
        for name in photographs
    }
    instance_evaluators = {
        name: {
            "type": "CocoMetric",
            "ann_file": f"{root}/{name}_instances.json",
            "metric": ["bbox", "segm"],
        }
        for name in photographs
    }
    counts = {"things": count, "stuff": len(names) - count}
    parts = {"datasets": datasets, "evaluators": evaluators}
    return {"panoptic": counts | parts | {"instance_evaluators": instance_evaluators}}


def _colour(record: Record) -> list[int]:
    given = record.get("color")
    if isinstance(given, list) and list(map(type, given)) == [int] * 3:
        return given
    return list(zlib.crc32(record["name"].encode(errors="replace")).to_bytes(4, "big")[:3])
