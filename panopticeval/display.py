"""The hooks through which a result shows itself, without importing the code that draws it.

Results are data, and lie below `report`, which turns them into text, pages and pictures. So
`str(result)` calls a hook that is declared here. The package's `__init__` says where the hooks come
from. Python runs it before any other module of ours, so they also work for an unpickled result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol


class Views(Protocol):
    """Every way in which our objects show themselves. `report.views` implements it."""

    def result_text(self, result: Any) -> str: ...

    def comparison_text(self, comparison: Any) -> str: ...

    def tuning_text(self, tuning: Any) -> str: ...

    def scores_html(self, scores: Any) -> str: ...

    def table_html(self, table: Any) -> str: ...

    def stats_page(self, stats: Any, contents: Any, name: str, *choices: Any) -> str: ...

    def diff_page(self, diff: Any, *choices: Any) -> str: ...

    def picture(
        self, panoptic: Any, categories: Any, image: Any, style: Mapping[str, Any]
    ) -> Any: ...


_load_views: Callable[[], Views]


def provide(load_views: Callable[[], Views]) -> None:
    """Name the function that gives the views. It is not called until something is shown."""
    global _load_views
    _load_views = load_views


def views() -> Views:
    return _load_views()
