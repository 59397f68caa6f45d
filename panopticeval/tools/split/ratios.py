"""The splits that were asked for, and their shares."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.tools.all_splits import ALL

_EXAMPLE = "such as train=0.8,val=0.2"
_TAKEN = (*DataYaml.model_fields, ALL, "images")


def read_ratios(ratios: str | Mapping[str, float]) -> dict[str, float]:
    """Shares that add up to 1, from ones that add up to 1 or 100."""
    if isinstance(ratios, str):
        pairs = [part.partition("=")[::2] for part in ratios.split(",") if part.strip()]
    else:
        pairs = [(str(name), str(share)) for name, share in ratios.items()]
    try:
        shares = {name.strip(): float(share.strip().removesuffix("%")) for name, share in pairs}
    except ValueError:
        raise PanopticEvalError(f"The ratios need a name and a number each, {_EXAMPLE}.") from None
    for name, share in shares.items():
        if not re.fullmatch(r"\w[\w-]{0,99}", name) or name.casefold() in _TAKEN:
            raise PanopticEvalError(
                f"A split cannot be named {name!r}. Use a plain word, as val is."
            )
        if not share > 0:
            raise PanopticEvalError(f"The ratio of {name} must be above 0, not {share:g}.")
    if len(set(map(str.casefold, shares))) < len(pairs):
        raise PanopticEvalError("The ratios name one split twice.")
    total = sum(shares.values())
    if not any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100)):
        raise PanopticEvalError(f"The ratios add up to {total:g}, not to 1 or 100, {_EXAMPLE}.")
    return {name: share / total for name, share in shares.items()}
