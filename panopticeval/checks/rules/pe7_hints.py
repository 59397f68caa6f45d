"""PE7xx: hints about a result."""

from panopticeval.checks.findings import Rule
from panopticeval.checks.remedies import FILE, NAME, Option, Phrase

SHIFTED_IDS = Rule(
    "PE701",
    "shifted-ids",
    "warning",
    "Masks fit the truth well, but under consistently different categories.",
    (
        "Check how the model's class indices become category ids.",
        Phrase(
            Option("pred_ids", "names"),
            " reads a file's as indices of names; a dataset opened through data.yaml has indices, "
            "and through JSON raw ids.",
        ),
        Phrase(
            "If the model has its own order of classes, list them so with ",
            *(Option("categories", FILE), "."),
        ),
    ),
    pred="notice",
)
ROUGH_INTERVALS = Rule(
    "PE702",
    "rough-intervals",
    "info",
    "A comparison rests on so few images, overall or in many categories, that its intervals "
    "may cover the true difference less often than they say.",
    "Compare on more images before relying on a p-value near 0.05.",
    gt="notice",
)
VOID_BACKGROUND = Rule(
    "PE703",
    "void-background",
    "warning",
    "A truth has no stuff, and PQ would be a point lower if its void were background (five "
    "points, where under a tenth is void). Predictions on void cost nothing, so wide outlines and "
    "invented objects go unpunished.",
    (
        "If those pixels are background and not unlabelled, give them a category.",
        Phrase("For label maps, use ", Option("zero", "background"), ", which is the default."),
        Phrase("For other input, pass ", Option("background", NAME), "."),
    ),
    gt="notice",
)
NOTHING_TO_MATCH = Rule(
    "PE704",
    "nothing-to-match",
    "warning",
    "A truth has no segment that a prediction could match, or all its things are crowds.",
    (
        "Check that the masks are not empty, and that iscrowd is 1 only on crowds.",
        Phrase(
            "Where a tool marks every mask as a crowd, as Datumaro does, pass ",
            Option("crowds", "objects"),
            ".",
        ),
    ),
    gt="notice",
)
STUFF_CHANGES_ID = Rule(
    "PE705",
    "stuff-changes-id",
    "warning",
    "A stuff category's id changes between frames. VPQ joins frames by id, so it counts each id "
    "as a tube of its own.",
    (
        "Keep one id for each stuff category throughout a video.",
        Phrase("Or pass ", Option("merge_stuff", True), "."),
    ),
    gt="notice",
    pred="notice",
)
