"""PE7xx: hints about a result."""

from panopticeval.checks.findings import Rule

SHIFTED_IDS = Rule(
    "PE701",
    "shifted-ids",
    "warning",
    "Masks fit the truth well, but under consistently different categories.",
    "Check how the model's class indices become category ids. --pred-ids names reads a file's as "
    "indices of names; a dataset opened through data.yaml has indices, and through JSON raw ids.",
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
    "A truth without stuff is mostly void, and much is predicted there. Predictions on void cost "
    "nothing, so outlines that are too wide and invented objects go unpunished.",
    "If those pixels are background and not unlabelled, give them a stuff category in truth and "
    "prediction (convert --background NAME), and read PQ_things.",
    gt="notice",
)
