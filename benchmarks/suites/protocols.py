"""Other benchmarks at their real sizes, as whole processes. PanNuke's stacks take 9 GB of disk."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import peers
from benchmarks.harness import Bench, Row, process
from benchmarks.official_runs import KITTI_RAW, NUSCENES_FINE
from benchmarks.workloads import Workload

_DISTINCT = 20
_SCANS_IN_SCENE = 40
KINDS = {
    "semantickitti": (4071, "scans of 120,000 points", "its evaluator"),
    "nuscenes": (6019, "scans of 34,720 points", "its evaluator"),
    "bdd100k": (1000, "bitmasks of 1280×720", "its evaluator"),
    "pannuke": (2500, "patches of 256×256", "NumPy"),
    "conic": (4981, "patches of 256×256", "NumPy"),
    "hovernet": (14, "images of 1000×1000", "NumPy"),
    "stardist": (1000, "images of 1024×1024", "its evaluator"),
}


def run(bench: Bench) -> Iterator[Row]:
    for protocol, (full, what, peer) in KINDS.items():
        files = workload(bench, protocol, count := bench.count(full))
        yield bench.compare(
            f"`--protocol {protocol}`, {count:,} {what}",
            partial(peers.ours, files, "--protocol", protocol),
            peer,
            partial(process, "-m", "benchmarks.official_runs", protocol, *files, answer=float),
            agree=partial(math.isclose, abs_tol=1e-6 if protocol == "stardist" else 1e-12),
            slow_peer=True,
        )


def workload(bench: Bench, protocol: str, count: int) -> Workload:
    folder = bench.workloads.folder / f"{protocol}-{count}"
    files, rng = Workload(folder / "gt", folder / "pred"), np.random.default_rng(0)
    if not (folder / "done").exists():
        pairs = [_pair(bench, protocol, at, rng) for at in range(min(count, _DISTINCT))]
        for side, images in zip(files, zip(*pairs, strict=True), strict=True):
            _save(protocol, side, images, count)
        (folder / "done").touch()
    return files


def _pair(bench: Bench, protocol: str, at: int, rng: np.random.Generator) -> list[np.ndarray]:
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
        tokens = [(f"{at:06}", f"{at - at % _SCANS_IN_SCENE:06}") for at in range(count)]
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

    ending, write = {
        "semantickitti": (".label", lambda file: file.write(image.tobytes())),
        "nuscenes": ("_panoptic.npz", partial(np.savez_compressed, data=image)),
        "bdd100k": (".png", lambda file: Image.fromarray(image).save(file, "PNG")),
        "hovernet": (".mat", partial(savemat, mdict={"inst_map": image})),
        "stardist": (".tif", partial(imwrite, data=image)),
    }[protocol]
    write(file := io.BytesIO())
    return ending, file.getvalue()
