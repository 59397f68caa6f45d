"""PE8xx: other benchmarks' rules."""

from panopticeval.checks.findings import notice, refusal
from panopticeval.checks.remedies import Option, Phrase

STACKS_DIFFER = refusal(
    "PE801",
    "stacks-differ",
    summary="A stack of predictions holds more or fewer images than the truth's.",
    remedy="Predict every image of this fold, in the truth's order.",
)
UNKNOWN_TISSUE = refusal(
    "PE802",
    "unknown-tissue",
    summary="PanNuke's means go through tissues, and an image's is absent or not one of its 19.",
    remedy=(
        "Use the fold's own types.npy.",
        Phrase("Or give a table with a column tissue to ", Option("attributes"), "."),
    ),
)
PART_OF_SPLIT = notice(
    "PE803",
    "part-of-split",
    summary="The nuScenes scenes that have predictions are not as many as any official split has.",
    remedy="Predict the whole split before comparing this score with published ones.",
)
NOTHING_TO_SCORE = notice(
    "PE804",
    "nothing-to-score",
    summary="An image is empty on both sides, which HoVer-Net's script cannot score.",
    remedy="Nothing to do if it truly holds no nuclei.",
)
