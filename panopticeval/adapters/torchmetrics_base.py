"""What both of our torchmetrics classes tell torchmetrics about PQ."""

from __future__ import annotations

from typing import Any

from torchmetrics import Metric


class QualityMetric(Metric):
    """A score from 0 to 1, of which more is better."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)
