"""PE6xx: other formats. PE60x are notices of a loss, and PE62x refuse the input."""

from panopticeval.checks.findings import notice, refusal
from panopticeval.checks.remedies import FILE, N, Option, Phrase

_ANOTHER_OVERLAP = Phrase("Or choose another ", Option("overlap"), ".")

OVERLAP_RESOLVED = notice(
    "PE601",
    "overlap-resolved",
    summary="Masks overlapped, and the lower ones lost the shared pixels.",
    remedy=Phrase(Option("overlap"), " chooses which mask lies on top."),
)
MASK_HIDDEN = notice(
    "PE602",
    "mask-hidden",
    summary="A mask lay wholly under others, and is not in the output.",
    remedy=("Check for a duplicate.", _ANOTHER_OVERLAP),
)
MASK_EMPTY = notice(
    "PE603",
    "mask-empty",
    summary="An annotation covers no pixel, and is not in the output.",
    remedy="Give it a segmentation in pixel coordinates; a box alone is not a mask.",
)
CROWD_FLAG_LOST = notice(
    "PE604",
    "crowd-flag-lost",
    summary="The output format has no crowd flag, so a crowd became an ordinary segment.",
    remedy="Score against the original: a crowd read back from here counts as one object.",
)
NOT_STORED = notice(
    "PE605",
    "not-stored",
    summary="The output has no place for some of the source's fields.",
    remedy="Keep the source if you need them.",
)
SEGMENTS_JOINED = notice(
    "PE606",
    "segments-joined",
    summary="Several stuff segments, or several crowds, of one category became one.",
    remedy="Nothing to do if they are pieces of one region. "
    "To keep them apart, run panopticeval convert --no-merge-stuff.",
)
INPUT_UNUSED = notice(
    "PE607",
    "input-unused",
    summary="Some files, images or categories of the input were not used.",
    remedy="Check that the inputs belong together.",
)
LABELS_INTERPRETED = notice(
    "PE608",
    "labels-interpreted",
    summary="A label map can be read in more than one way.",
    remedy="Check that this is what the map means.",
)
IMAGES_UNKNOWN = notice(
    "PE609",
    "images-unknown",
    summary="A results list does not name the images in which nothing was found.",
    remedy=(
        "They are left out.",
        Phrase("For empty masks, name the dataset's JSON with ", Option("images", FILE), "."),
    ),
)
OUTSIDE_IMAGE = notice(
    "PE610",
    "outside-image",
    summary="A YOLO polygon reaches outside its image. We clip it; Ultralytics may drop the image.",
    remedy="Clip its coordinates to the range 0 to 1.",
    pred="ignore",
)
WEAK_MASKS = notice(
    "PE611",
    "weak-masks",
    summary="An Ultralytics validation keeps masks of very low score, and PQ counts every one.",
    remedy=(
        Phrase("Drop them with ", Option("min_score", 0.25), ", Ultralytics' own for predicting."),
        "panopticeval tune finds the best threshold.",
    ),
)
BAD_MASK = refusal(
    "PE621",
    "bad-mask",
    summary="A polygon or RLE is malformed.",
    remedy="Correct the annotation, or export it again.",
)
MASKS_OVERLAP = refusal(
    "PE622",
    "masks-overlap",
    summary="Masks overlap, and `--overlap fail` was asked for.",
    remedy=("Separate them.", _ANOTHER_OVERLAP),
)
SCORE_ABSENT = refusal(
    "PE623",
    "score-absent",
    summary="Masks are to be ranked by score, but one has none.",
    remedy="Give every instance a score.",
)
DOES_NOT_FIT = refusal(
    "PE624",
    "does-not-fit",
    summary="A value is too large for the output format.",
    remedy=Phrase(
        Option("to_ids", "contiguous"),
        " makes category ids small; panoptic and instances hold any count.",
    ),
)
WRONG_SIZE = refusal(
    "PE625",
    "wrong-size",
    summary="A mask's size differs from its image's, or is not known.",
    remedy="Give each image its height and width, and masks of that size.",
)
UNKNOWN_LABEL = refusal(
    "PE626",
    "unknown-label",
    summary="A mask or annotation has a class that is not among the categories.",
    remedy=(
        "Check the categories.",
        Phrase("If that class is unlabelled, pass ", Option("void", N), "."),
        Phrase("For class indices, pass ", Option("from_ids", "contiguous"), "."),
        Phrase("In predictions, pass ", Option("pred_ids", "names"), "."),
    ),
)
WRONG_PIXELS = refusal(
    "PE627",
    "wrong-pixels",
    summary="A file's pixels are not of the kind that the source format has.",
    remedy=(
        Phrase("Check ", Option("from_format"), "."),
        "Check that the file holds labels and not a picture of them.",
    ),
)
AMBIGUOUS_LABELS = refusal(
    "PE629",
    "ambiguous-labels",
    summary="A label map can mean two things, which would score differently.",
    remedy="Pass the option that the finding names.",
    is_question=True,
)
MASK_ABSENT = refusal(
    "PE628",
    "mask-absent",
    summary="An image has no mask file, or a mask file has no partner.",
    remedy=(
        "Files are paired by name, without the extension.",
        Phrase(Option("keep_images"), " chooses a subset."),
    ),
)
