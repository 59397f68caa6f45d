"""Exact, fast panoptic quality and COCO-panoptic dataset tooling."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from panopticeval.version import __version__ as __version__

if TYPE_CHECKING:
    from panopticeval.checks.findings import Finding as Finding
    from panopticeval.checks.findings import PanopticEvalError as PanopticEvalError
    from panopticeval.checks.findings import Refused as Refused
    from panopticeval.io.arrays import ids_to_rgb as ids_to_rgb
    from panopticeval.io.arrays import rgb_to_ids as rgb_to_ids
    from panopticeval.io.dataset import PanopticDataset as PanopticDataset
    from panopticeval.io.panoptic import Panoptic as Panoptic
    from panopticeval.io.writer import PanopticWriter as PanopticWriter
    from panopticeval.report.page import write_report as write_report
    from panopticeval.report.rendering import render_dataset as render_dataset
    from panopticeval.scoring.comparing import compare as compare
    from panopticeval.scoring.comparing import compare_results as compare_results
    from panopticeval.scoring.evaluating import evaluate as evaluate
    from panopticeval.scoring.files import score as score
    from panopticeval.scoring.metric import PanopticQuality as PanopticQuality
    from panopticeval.scoring.result import Result as Result
    from panopticeval.scoring.video_metric import VideoPanopticQuality as VideoPanopticQuality
    from panopticeval.tools.converting import convert as convert
    from panopticeval.tools.fusing import fuse as fuse
    from panopticeval.tools.fusing import fuse_files as fuse_files
    from panopticeval.tools.repairing import repair as repair
    from panopticeval.tools.statistics import stats as stats
    from panopticeval.tools.stitching import stitch as stitch
    from panopticeval.tools.validating import validate as validate

# Each name is imported on first use, so that importing the package loads nothing heavy.
_HOMES = {
    "Finding": "checks.findings",
    "Panoptic": "io.panoptic",
    "PanopticDataset": "io.dataset",
    "PanopticEvalError": "checks.findings",
    "PanopticQuality": "scoring.metric",
    "PanopticWriter": "io.writer",
    "Refused": "checks.findings",
    "Result": "scoring.result",
    "VideoPanopticQuality": "scoring.video_metric",
    "compare": "scoring.comparing",
    "compare_results": "scoring.comparing",
    "convert": "tools.converting",
    "evaluate": "scoring.evaluating",
    "fuse": "tools.fusing",
    "fuse_files": "tools.fusing",
    "ids_to_rgb": "io.arrays",
    "render_dataset": "report.rendering",
    "repair": "tools.repairing",
    "rgb_to_ids": "io.arrays",
    "score": "scoring.files",
    "stats": "tools.statistics",
    "stitch": "tools.stitching",
    "validate": "tools.validating",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
