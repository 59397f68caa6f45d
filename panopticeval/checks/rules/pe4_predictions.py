"""PE4xx: predictions against the truth."""

from panopticeval.checks.findings import Rule, refusal
from panopticeval.checks.remedies import Option, Phrase

PREDICTION_ABSENT = refusal(
    "PE401",
    "prediction-absent",
    summary="An image of the truth has no prediction.",
    remedy=(
        "Predict every image.",
        Phrase(
            "Or pass ",
            Option("missing", "empty"),
            ", to count it as empty, or ",
            Option("missing", "skip"),
            ".",
        ),
    ),
)
EXTRA_PREDICTION = Rule(
    "PE402",
    "extra-prediction",
    "warning",
    "A predicted image is not in the truth, and is left out.",
    "Check that truth and predictions are of the same split.",
    pred="notice",
)
SIZES_DIFFER = refusal(
    "PE403",
    "sizes-differ",
    summary="A prediction's size differs from the truth's.",
    remedy="Resize predictions to the truth's size with nearest-neighbour sampling.",
)
AMBIGUOUS_IDS = refusal(
    "PE404",
    "ambiguous-ids",
    summary="Predicted category ids fit both as raw ids and as indices of `names`, and the two "
    "readings disagree.",
    remedy=Phrase(
        "Say which they are: ", Option("pred_ids", "raw"), " or ", Option("pred_ids", "names"), "."
    ),
    is_question=True,
)
MISSING_ALLOWED = Rule(
    "PE405",
    "missing-allowed",
    "info",
    "Images without a prediction were counted as empty, or left out, as `--missing` asked.",
    "Predict every image before comparing this score with others.",
    pred="notice",
)
UNPORTABLE_SUBMISSION = Rule(
    "PE406",
    "unportable-submission",
    "warning",
    "We pair the predictions with the truth, but an official server would not: an image id of "
    "another type, category ids that are not the truth's raw ones, masks outside `X/`, or video "
    "frames in another order.",
    "Use the truth's own image ids, category ids and frame order, with the masks of X.json in X/.",
)
