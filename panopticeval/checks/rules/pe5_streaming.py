"""PE5xx: how a streaming metric, or a model, was fed."""

from panopticeval.checks.findings import Rule

ID_NOT_UNIQUE = Rule(
    "PE501",
    "id-not-unique",
    "error",
    "A metric was given one image id with two different truths.",
    "Give each image its own id, such as the dataset's, and not its place in a batch or rank.",
    gt="refuse",
)
PREDICTED_TWICE = Rule(
    "PE502",
    "predicted-twice",
    "error",
    "One metric was given two different predictions for an image.",
    "Call reset() between epochs, and use one metric for each model.",
    pred="refuse",
)
RANKS_DISAGREE = Rule(
    "PE503",
    "ranks-disagree",
    "warning",
    "Merged metrics, or ranks, predicted an image or a video differently. One prediction is kept, "
    "chosen by its checksum, so that order does not matter.",
    "GPUs may differ by a few pixels; otherwise check that all ranks hold the same weights.",
    pred="notice",
)
UPDATES_WITHOUT_IDS = Rule(
    "PE504",
    "updates-without-ids",
    "warning",
    "A metric built from a dataset had updates without ids, and counted another number of images "
    "than the dataset has.",
    "Pass image_id, so that repeats and missing images are known.",
    pred="notice",
)
VIDEO_DIVIDED = Rule(
    "PE505",
    "video-divided",
    "warning",
    "A video's frames came from several metrics or ranks. Its score is right only if they gave "
    "each track the same id.",
    "Give each video to one rank.",
    pred="notice",
)
VIDEO_PASSES_DIFFER = Rule(
    "PE506",
    "video-passes-differ",
    "error",
    "Merged metrics, or ranks, hold different parts of a video and disagree on a frame that they "
    "share, so their track ids cannot be joined.",
    "Give each video to one rank.",
    pred="refuse",
)
PREDICTION_RESIZED = Rule(
    "PE507",
    "prediction-resized",
    "warning",
    "A model's output was stretched to the truth's size, with nearest-neighbour sampling.",
    "For the best score, undo any padding and resize the logits within the model's function.",
    pred="notice",
)
