"""Other benchmarks at their real sizes, as whole processes. PanNuke's stacks take 9 GB of disk."""

from __future__ import annotations

import io
import json
import math
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import official
from benchmarks.harness import Bench, Row, cli, process
from benchmarks.official_runs import KITTI_RAW, NUSCENES_FINE, NYU40, SCANS_IN_SCENE
from benchmarks.workloads import Workload

_DISTINCT = 20
_FRAMES_IN_VIDEO = 24
KINDS = {
    "semantickitti": (4071, "scans of 120,000 points", "its evaluator"),
    "nuscenes": (6019, "scans of 34,720 points", "its evaluator"),
    "bdd100k": (1000, "bitmasks of 1280×720", "its evaluator"),
    "pannuke": (2500, "patches of 256×256", "NumPy"),
    "conic": (4981, "patches of 256×256", "NumPy"),
    "hovernet": (14, "images of 1000×1000", "NumPy"),
    "stardist": (1000, "images of 1024×1024", "its evaluator"),
    "scannet": (312, "scans of 150,000 points", "mmdetection3d"),
    "s3dis": (68, "rooms of 1,150,000 points", "mmdetection3d"),
    "phenobench": (772, "images of 1024×1024", "its evaluator"),
    "pastis": (496, "patches of 128×128", "its evaluator"),
    "vipseg": (8255, "frames of 1280×720", "its two scripts"),
    "semantickitti_tracking": (4071, "scans of 120,000 points", "4D-PLS"),
    "nuscenes_tracking": (6019, "scans of 34,720 points", "its evaluator"),
}
_KEYS = {"vipseg": "VPQ", "semantickitti_tracking": "LSTQ", "nuscenes_tracking": "PAT"}
# By float32, or in print.
_ROUNDED = ("stardist", "phenobench", "pastis", "vipseg", "nuscenes_tracking")


def run(bench: Bench) -> Iterator[Row]:
    for name in KINDS:
        if name in official.SOURCES and not official.source(name).exists():
            print(
                f"{name} is left out: benchmarks/official.py says what to clone.", file=sys.stderr
            )
        else:
            yield row(bench, name)


def row(bench: Bench, name: str) -> Row:
    (full, what, peer), (protocol, _, metric) = KINDS[name], name.partition("_")
    count = bench.count(full)
    files, options = workload(bench, protocol, count), ["--protocol", protocol]
    if metric:
        options += ["--metrics", metric]

    def headline(output: str) -> float:
        return json.loads(output)["metrics"][f"metrics/{_KEYS.get(name, 'PQ')}"]

    def last_number(output: str) -> float:
        return float(output.split()[-1])

    return bench.compare(
        f"`{' '.join(options)}`, {count:,} {what}",
        partial(cli, "score", *files, "--json", *options, answer=headline),
        peer,
        partial(process, "-m", "benchmarks.official_runs", name, *files, answer=last_number),
        agree=partial(math.isclose, abs_tol=1e-6 if name in _ROUNDED else 1e-12),
        slow_peer=True,
    )


def workload(bench: Bench, protocol: str, count: int) -> Workload:
    folder = bench.workloads.folder / f"{protocol}-{count}"
    files, rng = Workload(folder / "gt", folder / "pred"), np.random.default_rng(0)
    if not (folder / "done").exists():
        pairs = [_pair(bench, protocol, at, rng) for at in range(min(count, _DISTINCT))]
        for side, images in zip(files, zip(*pairs, strict=True), strict=True):
            if protocol == "vipseg":
                _save_videos(side, images, count)
            elif isinstance(images[0], dict):
                _save_maps(protocol, side, images, count)
            else:
                _save(protocol, side, images, count)
        (folder / "done").touch()
    return files


def _pair(bench: Bench, protocol: str, at: int, rng: np.random.Generator) -> list:
    if protocol in ("scannet", "s3dis"):
        return _room(protocol, rng)
    if protocol == "phenobench":
        return _field(rng)
    if protocol == "pastis":
        gt, pred = _nuclei(128, 70, rng)
        targets = np.stack([(gt % 19 + 1) * (gt > 0)] * 3), (pred % 18 + 1) * (pred > 0)
        names = "ANNOTATIONS/TARGET_{}.npy", "INSTANCE_ANNOTATIONS/INSTANCES_{}.npy"
        sides = (targets[0].astype("u1"), gt), (targets[1], pred)
        return [dict(zip(names, side, strict=True)) for side in sides]
    if protocol == "vipseg":
        scene = bench.workloads.sources[at % len(bench.workloads.sources)]
        return [(_resized(side.data, (1280, 720)), side.segments_info) for side in scene]
    if protocol in ("hovernet", "stardist"):
        size, kind = (1000, float) if protocol == "hovernet" else (1024, np.uint16)
        return [ids.astype(kind) for ids in _nuclei(size, 600, rng)]
    if protocol == "conic":
        return [np.dstack([i, (i % 6 + 1) * (i > 0)]).astype("u2") for i in _nuclei(256, 100, rng)]
    if protocol == "pannuke":
        channels = ([*(i * (i % 3 == c) for c in range(5)), i == 0] for i in _nuclei(256, 25, rng))
        return [np.dstack(own).astype(k) for own, k in zip(channels, ("f8", "u1"), strict=True)]
    # A scan is a scene seen by 64 or 32 beams, with 1% of the predicted points astray.
    size = {"bdd100k": (1280, 720), "semantickitti": (1875, 64), "nuscenes": (1085, 32)}[protocol]
    sides = []
    for is_pred, panoptic in enumerate(bench.workloads.sources[at % len(bench.workloads.sources)]):
        planes = np.unique(panoptic.data, return_inverse=True)[1], panoptic.to_semantic(0)
        ids, classes = (_resized(plane.reshape(panoptic.shape), size) for plane in planes)
        if protocol == "bdd100k":
            ids = (ids + 1) * (classes > 0)
            sides.append(np.dstack([classes % 40 + 1, 0 * ids, ids >> 8, ids]).astype("u1"))
            continue
        if protocol == "semantickitti":
            values = (ids << 16 | np.take(KITTI_RAW, classes, mode="wrap")).astype("u4").ravel()
        else:  # its points come a firing of all beams at a time
            stored = classes % 17 if is_pred else np.take(NUSCENES_FINE, classes, mode="wrap")
            values = (1000 * stored + ids).astype("u2").T.ravel()
        astray = rng.random(len(values)) < 0.01 * is_pred
        sides.append(np.where(astray, rng.permutation(values), values))
    return sides


def _room(protocol: str, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """ScanNet's mesh lists its points in short stretches of one object, and S3DIS object by object.
    A tenth of the predicted points are astray."""
    points, stretch, count = (150_000, 10, 20) if protocol == "scannet" else (1_150_000, 25_000, 13)
    gt = np.repeat(rng.integers(40, size=points // stretch), stretch)
    pred = np.where(rng.random(points) < 0.1, rng.permutation(gt), gt)
    classes = rng.integers(count, size=40)
    truth = np.take(NYU40, classes) if protocol == "scannet" else classes
    name = "scene{:04}_00.bin" if protocol == "scannet" else "Area_5_office_{}.bin"
    return [
        {f"semantic_mask/{name}": own[ids], f"instance_mask/{name}": ids}
        for own, ids in ((truth, gt), (classes, pred))
    ]


def _field(rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """About 15 plants and 50 leaves, of which a few are only partly visible."""
    sides = []
    for plants, leaves in zip(_nuclei(128, 15, rng), _nuclei(256, 50, rng), strict=True):
        plants, leaves = (_resized(ids, (1024, 1024)).astype("u2") for ids in (plants, leaves))
        maps = {"semantics": (plants % 2 + 1) * (plants > 0)}
        for kind, ids in (("plant", plants), ("leaf", leaves)):
            maps[f"{kind}_instances"] = ids
            if not sides:
                maps[f"{kind}_visibility"] = (np.where(ids % 9, 255, 60) * (ids > 0)).astype("u1")
        sides.append({folder + "/{}.png": values for folder, values in maps.items()})
    return sides


def _save_maps(protocol: str, folder: Path, images: tuple[dict, ...], count: int) -> None:
    for pattern in images[0]:
        (folder / pattern).parent.mkdir(parents=True, exist_ok=True)
        encoded = [_encoded(protocol, image[pattern])[1] for image in images]
        for at in range(count):
            (folder / pattern.format(at)).write_bytes(encoded[at % len(encoded)])


def _save_videos(folder: Path, scenes: tuple[tuple, ...], count: int) -> None:
    """Each video shows one still scene."""
    is_truth, videos, annotations = folder.name == "gt", [], []
    for video in range(max(1, round(count / _FRAMES_IN_VIDEO))):
        ids, entries = scenes[video % len(scenes)]
        areas = dict(zip(*(c.tolist() for c in np.unique(ids, return_counts=True)), strict=True))
        entries = [
            {"id": own["id"], "category_id": own["category_id"] % 124, "iscrowd": 0}
            | {"area": areas[own["id"]]}
            for own in entries
            if own["id"] in areas
        ]
        _, data = _encoded("vipseg", np.dstack([ids, ids >> 8, ids >> 16]).astype("u1"))
        masks = folder / ("panomasksRGB" if is_truth else "pan_pred") / str(video)
        masks.mkdir(parents=True, exist_ok=True)
        images = [{"id": f"{at:08}", "file_name": f"{at:08}.png"} for at in range(_FRAMES_IN_VIDEO)]
        frames = []
        for image in images:
            (masks / image["file_name"]).write_bytes(data)
            names = {"image_id": image["id"], "file_name": image["file_name"]}
            frames.append(names | {"segments_info": entries})
        videos.append({"video_id": str(video), "images": images})
        annotations.append({"video_id": str(video), "annotations": frames})
    document = {"annotations": annotations}
    if is_truth:
        categories = [{"id": i, "name": f"class {i}", "isthing": int(i < 58)} for i in range(124)]
        document |= {"videos": videos, "categories": categories}
    name = "panoptic_gt_VIPSeg_val.json" if is_truth else "pred.json"
    (folder / name).write_text(json.dumps(document))


def _resized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(
        Image.fromarray(plane.astype(np.int32)).resize(size, Image.Resampling.NEAREST)
    )


def _nuclei(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Discs, and a prediction that moves each a little and misses a tenth."""
    maps, (ys, xs) = np.zeros((2, size + 40, size + 40), np.int32), np.ogrid[-12:13, -12:13]
    for label in range(1, count + 1):
        centre, disc = rng.integers(8, size + 8, 2), ys**2 + xs**2 <= rng.integers(5, 13) ** 2
        for ids, shift in zip(
            maps, (0, rng.integers(-3, 4, 2) if label % 10 else None), strict=True
        ):
            if shift is not None:
                top, left = centre + shift
                ids[top : top + 25, left : left + 25][disc] = label
    return maps[:, 20:-20, 20:-20]


def _save(protocol: str, folder: Path, images: tuple[np.ndarray, ...], count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if protocol in ("pannuke", "conic"):
        with open(folder / ("masks.npy" if protocol == "pannuke" else "labels.npy"), "wb") as file:
            header = {"descr": images[0].dtype.str, "fortran_order": False}
            np.lib.format.write_array_header_1_0(
                file, header | {"shape": (count, *images[0].shape)}
            )
            file.writelines(images[at % len(images)].tobytes() for at in range(count))
        np.save(folder / "types.npy", np.resize(["Breast", "Colon", "Skin"], count))
        return
    encoded = [_encoded(protocol, image) for image in images]
    for at in range(count):
        ending, data = encoded[at % len(encoded)]
        (folder / f"{at:06}{ending}").write_bytes(data)
    if protocol == "nuscenes":
        (folder / "v1.0-trainval").mkdir(exist_ok=True)
        tokens = [(f"{at:06}", f"{at - at % SCANS_IN_SCENE:06}") for at in range(count)]
        rows = [  # one list has the columns of all four tables
            dict.fromkeys(("token", "name", "sample_token", "sample_data_token"), token)
            | {"scene_token": scene, "filename": f"{token}_panoptic.npz"}
            for token, scene in tokens
        ]
        for table in ("scene", "sample", "sample_data", "panoptic"):
            (folder / "v1.0-trainval" / f"{table}.json").write_text(json.dumps(rows))


def _encoded(protocol: str, image: np.ndarray) -> tuple[str, bytes]:
    from scipy.io import savemat
    from tifffile import imwrite

    png = ".png", lambda file: Image.fromarray(image).save(file, "PNG")
    raw = ".bin", lambda file: file.write(image.astype("<i8").tobytes())
    ending, write = {
        "semantickitti": (".label", lambda file: file.write(image.tobytes())),
        "nuscenes": ("_panoptic.npz", partial(np.savez_compressed, data=image)),
        "bdd100k": png,
        "phenobench": png,
        "vipseg": png,
        "scannet": raw,
        "s3dis": raw,
        "pastis": (".npy", partial(np.save, arr=image)),
        "hovernet": (".mat", partial(savemat, mdict={"inst_map": image})),
        "stardist": (".tif", partial(imwrite, data=image)),
    }[protocol]
    write(file := io.BytesIO())
    return ending, file.getvalue()
