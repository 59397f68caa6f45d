"""Every rule, in a module for each range of codes. Codes are stable."""

from panopticeval.checks.findings import RULES, Rule
from panopticeval.checks.rules.pe1_json import *  # noqa: F403
from panopticeval.checks.rules.pe2_masks import *  # noqa: F403
from panopticeval.checks.rules.pe3_splits import *  # noqa: F403
from panopticeval.checks.rules.pe4_predictions import *  # noqa: F403
from panopticeval.checks.rules.pe5_streaming import *  # noqa: F403
from panopticeval.checks.rules.pe6_formats import *  # noqa: F403
from panopticeval.checks.rules.pe7_hints import *  # noqa: F403
from panopticeval.checks.rules.pe8_benchmarks import *  # noqa: F403
from panopticeval.checks.rules.pe9_trainers import *  # noqa: F403


def every_rule() -> list[Rule]:
    return [RULES[code] for code in sorted(RULES)]
