"""Every rule, whichever command it belongs to."""

from __future__ import annotations

import importlib
import pkgutil

from panopticeval import checks
from panopticeval.checks.findings import RULES, Rule


def every_rule() -> list[Rule]:
    """In the order of their codes. A rule registers itself when its module is imported."""
    for module in pkgutil.iter_modules(checks.__path__):
        importlib.import_module(f"{checks.__name__}.{module.name}")
    return [RULES[code] for code in sorted(RULES)]
