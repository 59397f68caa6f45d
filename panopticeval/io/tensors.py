"""Runs of tensors that lie on an accelerator: found there, and copied in one transfer.

Only `to_host` and `to_runs` wait for the device. All else has a size that is known beforehand, so
it is merely queued.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from panopticeval.core.runs import Runs
from panopticeval.io.arrays import as_integers
from panopticeval.typedefs import Array

HOST_DEVICES = {"cpu"}  # where our kernels read the pixels in place, which is faster
# Torch lacks some operations for its other types, so those are copied whole.
_SCANNED_TYPES = {
    f"torch.{name}"
    for name in ("uint8", "int8", "int16", "int32", "int64", "bfloat16", "float16", "float32")
}
# Room for runs, before their number is known. A COCO mask has about 7 in a row.
_RUNS_PER_ROW, _PIXELS_PER_RUN = 32, 64


class Scan(NamedTuple):
    """A mask whose runs are being found on its device."""

    shape: tuple[int, ...]
    pixels: Any  # a row of one or two values for each pixel
    ranks: Any  # for each pixel, how many runs end at it or before

    @classmethod
    def of(cls, mask: Any, *, pairs: bool = False) -> Scan:
        """With `pairs`, the last axis holds two values for each pixel."""
        import torch

        shape = tuple(mask.shape[:-1] if pairs else mask.shape)
        rows = mask.detach().reshape(-1, shape[-1], 2 if pairs else 1)
        changes = rows[:, :-1] != rows[:, 1:]
        is_last = torch.ones(rows.shape[:2], dtype=torch.bool, device=mask.device)
        is_last[:, :-1] = changes[..., 0] | changes[..., 1] if pairs else changes[..., 0]
        return cls(shape, rows.flatten(0, 1), is_last.flatten().cumsum(0, dtype=torch.int32))

    def first_runs(self, count: int) -> list[Any]:
        """The last pixel of so many runs, and their values. `nonzero` would wait for its size."""
        import torch

        wanted = torch.arange(1, count + 1, dtype=torch.int32, device=self.ranks.device)
        lasts = torch.searchsorted(self.ranks, wanted, out_int32=True)
        return [lasts, self.pixels.index_select(0, lasts.clamp(max=len(self.ranks) - 1))]

    @property
    def likely_room(self) -> int:
        pixels, rows = math.prod(self.shape), math.prod(self.shape[:-1])
        return min(pixels, max(_RUNS_PER_ROW * rows, pixels // _PIXELS_PER_RUN))


def is_on_accelerator(values: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    is_tensor = isinstance(values, getattr(torch, "Tensor", ()))
    return is_tensor and values.device.type not in HOST_DEVICES


def can_scan(values: Any) -> bool:
    return is_on_accelerator(values) and str(values.dtype) in _SCANNED_TYPES


def to_runs(
    scans: Sequence[Scan], what: str, others: Sequence[Sequence[Any]] = ()
) -> tuple[list[tuple[Runs, Array]], list[list[Any]]]:
    """Each scan as `runs_from_pairs` gives it, and `others` on the host, after one wait.

    Masks with more runs than their likely room take a second wait, all together.
    """
    queued = [[scan.ranks[-1:], *scan.first_runs(scan.likely_room)] for scan in scans]
    arrived = to_host([*queued, *others])
    copied = arrived[: len(scans)]
    counts = [int(count.numpy()[0]) for count, _, _ in copied]
    tables = [table for _, *table in copied]
    crowded = [at for at, scan in enumerate(scans) if counts[at] > scan.likely_room]
    again = to_host([scans[at].first_runs(counts[at]) for at in crowded])
    for at, table in zip(crowded, again, strict=True):
        tables[at] = table
    found = []
    for scan, count, (lasts, values) in zip(scans, counts, tables, strict=True):
        columns = as_integers(values[:count], what).T.astype(np.int64, order="C")
        found.append((Runs(scan.shape, lasts.numpy()[:count] + 1, columns[0]), columns[-1]))
    return found, arrived[len(scans) :]


def to_host(groups: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """CPU copies of tensors of any types and shapes, which travel as one block of bytes."""
    import torch

    tensors = [tensor for group in groups for tensor in group]
    if not tensors:
        return [[] for _ in groups]
    device = tensors[0].device
    parts = [tensor.to(device).contiguous().view(-1).view(torch.uint8) for tensor in tensors]
    arrived = iter(torch.cat(parts).cpu().split([len(part) for part in parts]))
    # A copy, since a part need not be aligned for its type.
    return [
        [next(arrived).clone().view(tensor.dtype).view(tensor.shape) for tensor in group]
        for group in groups
    ]


def to_device(array: Array, device: Any) -> Any:
    """A plain copy to a CUDA device would wait for all that is queued there."""
    import torch

    return torch.tensor(array).to(device, non_blocking=device.type == "cuda")
