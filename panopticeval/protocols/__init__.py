"""Other benchmarks' rules, as views of the overlaps. `schema.protocol_table` lists them."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from panopticeval.metrics.averaging import POOLED, Averaging
from panopticeval.schema.protocol_table import BENCHMARKS

if TYPE_CHECKING:
    from panopticeval.protocols.base import Official


def rules_of(protocol: str) -> type[Official] | None:
    """None where COCO's rules hold."""
    if protocol not in BENCHMARKS:
        return None
    return pkgutil.resolve_name(f"{__name__}.{BENCHMARKS[protocol].rules}")


def averaging_of(protocol: str) -> Averaging:
    rules = rules_of(protocol)
    return POOLED if rules is None else rules.averaging
