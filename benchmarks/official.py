"""The benchmarks' own evaluators from PyPI, installed with --no-deps.

Their packages import frameworks that the evaluators never call. So each module is imported
without its package's `__init__`, and with placeholders for the names that it imports in vain.

Three evaluators exist only as repositories. To time them, clone VSainteuf/utae-paps,
MehmetAygun/4D-PLS and VIPSeg-Dataset/VIPSeg-Dataset into one folder, and name it in
OFFICIAL_SOURCES.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return object


def _imported(name: str, *unused: str) -> ModuleType:
    parts = name.split(".")
    spec = importlib.util.find_spec(parts[0])
    if spec is None:
        raise ModuleNotFoundError(f"pip install --no-deps {parts[0]}", name=parts[0])
    stand_ins: dict[str, ModuleType] = {own: _Unused(own) for own in unused}
    for depth in range(1, len(parts)):
        own = ".".join(parts[:depth])
        package = stand_ins.setdefault(own, ModuleType(own))
        package.__path__ = [str(Path(spec.origin).parent.joinpath(*parts[1:depth]))]
    stand_ins[parts[0]].__version__ = "1"  # MONAI's modules read it
    added = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({own: stand_ins[own] for own in added})
    try:
        return importlib.import_module(name)
    finally:
        for own in added:
            del sys.modules[own]


@functools.cache
def lidar() -> Any:
    """The class PanopticEval, which nuScenes took from SemanticKITTI."""
    return _imported("nuscenes.eval.panoptic.panoptic_seg_evaluator").PanopticEval


@functools.cache
def lidar_tracking() -> Any:
    return _imported("nuscenes.eval.panoptic.panoptic_track_evaluator").PanopticTrackingEval


@functools.cache
def mmdet3d() -> Any:
    return _imported("mmdet3d.evaluation.functional.panoptic_seg_eval").panoptic_seg_eval


@functools.cache
def phenobench() -> tuple[Any, Any]:
    """Its filter of partly visible objects, and its evaluator."""
    package = "phenobench.evaluation.auxiliary"
    evaluator = _imported(f"{package}.panoptic_eval").PanopticEvaluator
    return _imported(f"{package}.filter").filter_partial_masks, evaluator


SOURCES = {
    "pastis": "utae-paps/src/panoptic/metrics.py",
    "semantickitti_tracking": "4D-PLS/utils/eval_np.py",
    "vipseg": "VIPSeg-Dataset/ClipPanoFCN/eval_vpq_vspw.py",
}


def source(name: str) -> Path:
    return Path(os.environ.get("OFFICIAL_SOURCES", ""), SOURCES[name])


def cloned(name: str) -> ModuleType:
    sys.path.insert(0, str(source(name).parent))
    return importlib.import_module(source(name).stem)


def nuscenes_classes(index_of: dict[str, int]) -> Any:
    """What turns fine classes, which have these indices, into the evaluated ones."""
    module = _imported("nuscenes.eval.lidarseg.utils", "nuscenes.utils.splits", "nuscenes")
    colours = defaultdict(tuple)
    return module.LidarsegClassMapper(
        SimpleNamespace(lidarseg_name2idx_mapping=index_of, colormap=colours)
    )


@functools.cache
def stardist() -> ModuleType:
    return _imported("stardist.matching", "skimage.measure", "csbdeep.utils")


@functools.cache
def bdd100k() -> ModuleType:
    scalabel = ("common.parallel", "common.typing", "eval.result", "label.coco_typing")
    own = ("bdd100k.common.utils", "bdd100k.common.logger", "bdd100k.label.label")
    return _imported("bdd100k.eval.pan_seg", *own, *(f"scalabel.{name}" for name in scalabel))


@functools.cache
def monai() -> Any:
    unused = ("monai.transforms.croppad.dictionary", "monai.transforms.utils")
    return _imported("monai.metrics.panoptic_quality", *unused).compute_panoptic_quality
