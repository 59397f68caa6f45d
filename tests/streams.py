"""Masks in memory for the tests of the streaming metrics and the adapters."""

import functools
import json
import os
import subprocess
import sys

import numpy as np

import panopticeval as pe
from tests.support import CAT, DEMO, ROOT, SKY, read_images, seg

DEMO_CATEGORIES = json.loads((DEMO / "gt.json").read_text())["categories"]


@functools.cache
def demo(name):
    """{image id: Panoptic} of gt, pred or pred_b, with raw category ids."""
    images = read_images(DEMO / f"{name}.json")
    return {image_id: pe.Panoptic(*image) for image_id, image in images.items()}


@functools.cache
def demo_score(**options):
    return pe.score(DEMO / "gt.json", DEMO / "pred.json", **options)


def fed(image_ids=None, source=DEMO_CATEGORIES, pred="pred", **options):
    metric = pe.PanopticQuality(source, **options)
    for image_id in demo("gt") if image_ids is None else image_ids:
        metric.update(pred=demo(pred)[image_id], gt=demo("gt")[image_id], image_id=image_id)
    return metric


def numbers(result):
    """All of a result but where its input came from."""
    stored = result.to_dict()
    notices = [(n["code"], n["image_id"], n["segment_id"], n["message"]) for n in stored["notices"]]
    return {k: v for k, v in stored.items() if k not in ("repeats", "pred_ids")} | {
        "notices": notices
    }


def strip(cat_pixels, start=0, cat_id=1):
    """Ten pixels of sky, but for a cat."""
    ids = np.full((1, 10), 9)
    ids[0, start : start + cat_pixels] = cat_id
    return pe.Panoptic(ids, [seg(cat_id, CAT), seg(9, SKY)])


def run_ranks(function, count, folder):
    """Call `function(rank)`, of a test module, in a gloo group of processes on loopback.

    Returns what each returned.
    """
    script = f"""
import datetime, json, pathlib, sys, torch.distributed as distributed
from {function.__module__} import {function.__name__} as function
rank, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
distributed.init_process_group(
    "gloo", (folder / "store").as_uri(), datetime.timedelta(seconds=200), {count}, rank
)
(folder / f"{{rank}}.json").write_text(json.dumps(function(rank)))
distributed.barrier()
distributed.destroy_process_group()
"""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, "-c", script, str(r), folder], cwd=ROOT, env=environment)
        for r in range(count)
    ]
    try:
        assert [process.wait(300) for process in ranks] == [0] * count
    finally:
        for process in ranks:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(count)]
