"""What each benchmark adds to its row of rules in `schema.protocol_table`: its own keys."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from panopticeval.metrics.averaging import Averaging
from panopticeval.schema.protocol_table import BENCHMARKS

if TYPE_CHECKING:
    from panopticeval.protocols.base import Official
    from panopticeval.schema.options import Options


def official_of(protocol: str) -> type[Official] | None:
    """None where the protocol is no benchmark's."""
    if protocol not in BENCHMARKS:
        return None
    return pkgutil.resolve_name(f"{__name__}.{BENCHMARKS[protocol].official}")


def averaging_of(options: Options) -> Averaging:
    official = official_of(options.protocol)
    if official is None or official.averaging is None:
        return Averaging.of(options.rules)
    return official.averaging
