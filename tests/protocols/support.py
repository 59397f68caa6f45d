"""Each benchmark's arrays, drawn at random and saved in its own files."""

import json
import math

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import panopticeval as pe
from benchmarks import official

PROTOCOLS = ["semantickitti", "nuscenes", "bdd100k", "pannuke", "conic", "hovernet", "stardist"]
TISSUES = ["Breast", "Colon", "Skin"]
KITTI = {0: 0, 52: 0, 10: 1, 252: 1, 30: 6, 40: 9, 60: 9, 70: 15}  # some raw classes
NUSCENES = {0: 0, 31: 0, 17: 4, 15: 3, 16: 3, 2: 7, 24: 11, 30: 16}  # some fine ones


def scribbled(rng, shape, count=8):
    """Two maps of labels below `count`, alike enough for segments to match."""

    def scribble(labels, strokes):
        for _ in range(strokes):
            starts = rng.integers(shape)
            box = map(slice, starts, starts + 1 + rng.integers(shape) * 2 // 3)
            labels[tuple(box)] = rng.integers(count)
        return labels

    gt = scribble(np.full(shape, rng.integers(2)), rng.integers(12))
    return gt, scribble(np.roll(gt, rng.integers(2)), rng.integers(4))


def drawn(protocol, rng):
    """One image's truth and prediction."""
    shape = tuple(rng.integers(1, 12, 2)) if protocol in ("hovernet", "stardist") else (9, 8)
    if protocol == "semantickitti":
        values = rng.choice([*KITTI], 8) + (rng.choice([0, 1, 2, 30000], 8) << 16)
        return [values[side].astype("<u4") for side in scribbled(rng, (600,))]
    if protocol == "nuscenes":
        fine, instances, (gt, pred) = (
            rng.choice([*NUSCENES], 8),
            rng.integers(3, size=8),
            scribbled(rng, (150,)),
        )
        coarse = np.array([NUSCENES[label] for label in fine])
        return [
            (1000 * c + instances)[side].astype("u2") for c, side in ((fine, gt), (coarse, pred))
        ]
    if protocol == "bdd100k":
        red, sides = rng.choice([0, 7, 7, 31, 35, 35], 8), []
        for labels in scribbled(rng, shape):
            ids = np.append(0, rng.choice([1, 2, 3, 255, 256, 900, 65535], 7, False))
            green = rng.choice([0, 0, 0, 0, 0, 1, 2, 4, 8], 8)
            sides.append(np.stack([red, green, ids >> 8, ids & 255], -1).astype("u1")[labels])
        return sides
    if protocol == "pannuke":
        channels = [np.multiply(scribbled(rng, shape, 4), rng.random() < 0.6) for _ in range(6)]
        return list(np.stack(channels, -1).astype(float))
    if protocol == "conic":
        classes, sides = rng.integers(7, size=8), []
        for labels in scribbled(rng, shape):
            stray = rng.random(shape) < 0.05
            sides.append(np.stack([labels * 300, np.where(stray, 2, classes[labels])], -1))
        return sides
    return [(labels * 7).astype("u2") for labels in scribbled(rng, shape)]


def sample(protocol, count=8, seed=0):
    rng = np.random.default_rng(seed)
    gts, preds = zip(*(drawn(protocol, rng) for _ in range(count)), strict=True)
    return list(gts), list(preds)


def tissues(count):
    return [TISSUES[at % 3] for at in range(count)]


def metric(protocol, count=8, categories=None, **options):
    if protocol == "pannuke":
        options["attributes"] = {at: {"tissue": name} for at, name in enumerate(tissues(count))}
    return pe.PanopticQuality(categories, protocol=protocol, **options)


def fed(protocol, images):
    own, (gts, preds) = metric(protocol), sample(protocol)
    for at in images:
        own.update(pred=preds[at], gt=gts[at], image_id=at)
    return own


def scored(protocol, gts, preds, **options):
    own = metric(protocol, len(gts), **options)
    own.update(pred=preds, gt=gts, image_id=list(range(len(gts))))
    return own.compute()


def save(protocol, folder, images, side, scene_length=4):
    """Returns the path to score. Images are named by their numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    if protocol in ("pannuke", "conic"):
        np.save(folder / ("masks.npy" if protocol == "pannuke" else "labels.npy"), images)
        if side == "gt" and protocol == "pannuke":
            np.save(folder / "types.npy", tissues(len(images)))
        return folder
    within = {
        "semantickitti": "sequences/08/" + ("labels" if side == "gt" else "predictions"),
        "nuscenes": "panoptic/" + ("v1.0-mini" if side == "gt" else "mini_val"),
    }
    inner = folder / within.get(protocol, "")
    inner.mkdir(parents=True, exist_ok=True)
    for at, image in enumerate(images):
        if protocol == "semantickitti":
            image.tofile(inner / f"{at:06}.label")
        elif protocol == "nuscenes":
            np.savez_compressed(inner / f"{at}_panoptic.npz", data=image)
        elif protocol == "bdd100k":
            Image.fromarray(image).save(inner / f"{at}.png")
        elif protocol == "hovernet":
            savemat(inner / f"{at}.mat", {"inst_map": 1.0 * image})
        else:
            pytest.importorskip("tifffile").imwrite(
                inner / f"{at}.tif", image, photometric="minisblack"
            )
    if protocol == "nuscenes" and side == "gt":
        _save_tables(folder / "v1.0-mini", list(map(str, range(len(images)))), scene_length)
    return folder


def _save_tables(folder, tokens, scene_length):
    scenes = [f"scene-{at // scene_length}" for at in range(len(tokens))]
    name = "panoptic/v1.0-mini/{}_panoptic.npz".format
    tables = {
        "scene": [{"token": scene, "name": scene} for scene in sorted(set(scenes))],
        "sample": [
            {"token": f"s{t}", "scene_token": s} for t, s in zip(tokens, scenes, strict=True)
        ],
        "sample_data": [
            {"token": k + t, "sample_token": f"s{t}"} for t in tokens for k in ("", "camera")
        ],
        "panoptic": [{"token": t, "sample_data_token": t, "filename": name(t)} for t in tokens],
    }
    folder.mkdir(exist_ok=True)
    for table, rows in tables.items():
        (folder / f"{table}.json").write_text(json.dumps(rows, indent=0))


def saved(protocol, folder, gts, preds):
    return save(protocol, folder / "gt", gts, "gt"), save(protocol, folder / "pred", preds, "pred")


def peer(name):
    try:
        return getattr(official, name)()
    except ModuleNotFoundError as error:
        pytest.skip(str(error))


def near(expected, tolerance=1e-12):
    """Compares with `official`, where None stands for NaN."""
    plain = {k: None if v is None or math.isnan(v) else v for k, v in expected.items()}
    return pytest.approx(plain, abs=tolerance)


def figures(result):
    document = result.to_dict()
    return {key: document[key] for key in ("signature", "metrics", "per_class", "official")}
