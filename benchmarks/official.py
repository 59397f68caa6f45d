"""The benchmarks' own evaluators from PyPI, installed with --no-deps.

Their packages import frameworks that the evaluators never call. So each module is imported
without its package's `__init__`, and with placeholders for the names that it imports in vain.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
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
