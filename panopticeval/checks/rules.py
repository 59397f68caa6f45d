"""The rules that scoring acts on. Codes are stable: PE1xx concern the JSON, PE2xx masks and
segments, PE3xx data.yaml, PE4xx predictions against the truth."""

from __future__ import annotations

from functools import partial

from panopticeval.checks.findings import Rule

_fatal = partial(Rule, severity="error", gt="refuse", pred="refuse")

UNREADABLE_FILE = _fatal(
    "PE101",
    "unreadable-file",
    summary="A JSON or YAML file is absent, malformed, or past a limit.",
    remedy="Check the path, and write the file again with a JSON or YAML library.",
)
WRONG_STRUCTURE = _fatal(
    "PE102",
    "wrong-structure",
    summary="A needed key is missing, or a value has the wrong type.",
    remedy="Correct the value at the place named.",
)
INSTANCES_JSON = _fatal(
    "PE103",
    "instances-json",
    summary="The file is COCO instances (detection) JSON, not panoptic JSON.",
    remedy="Use the panoptic JSON, or make one: panopticeval convert SRC DST --from instances.",
)
NO_ANNOTATIONS = Rule(
    "PE104",
    "no-annotations",
    "error",
    "The truth annotates no image.",
    "Check that this is the right file; test-set image lists hold no truth.",
    gt="refuse",
)
REPEATED_IMAGE = _fatal(
    "PE105",
    "repeated-image",
    summary="One image has more than one annotation.",
    remedy="Keep one annotation for each image; distributed samplers pad with repeats.",
)
REPEATED_CATEGORY_ID = _fatal(
    "PE106",
    "repeated-category-id",
    summary="Two categories share an id.",
    remedy="Give each category its own id.",
)
UNKNOWN_CATEGORY = _fatal(
    "PE107",
    "unknown-category",
    summary="A segment's category is not among the truth's categories.",
    remedy="Use the truth's category ids. A file of class indices, counted from 0, needs "
    "--pred-ids names; in memory, ids are those of the categories that the metric was given.",
)
ISTHING_ABSENT = Rule(
    "PE108",
    "isthing-absent",
    "error",
    "A category does not say whether it is a thing, so PQ_things and PQ_stuff are undefined.",
    "Set isthing to 1 or 0 on every category.",
    gt="notice",
)
IMAGE_WITHOUT_ANNOTATION = Rule(
    "PE109",
    "image-without-annotation",
    "warning",
    "An entry of `images` has no annotation, and is left out of the score.",
    "Annotate the image, or remove its entry.",
    gt="notice",
)
UNUSABLE_VALUE = Rule(
    "PE110",
    "unusable-value",
    "error",
    "An `area` or `score` is not a number, and is treated as absent.",
    "Write a plain number, or leave the key out.",
    gt="notice",
    pred="notice",
)
UNSAFE_FILE_NAME = _fatal(
    "PE111",
    "unsafe-file-name",
    summary="A `file_name` is absolute, or leads outside its folder.",
    remedy="Make file_name relative to the PNG folder, without '..'.",
)
SHARED_PNG = Rule(
    "PE112",
    "shared-png",
    "error",
    "Two annotations name the same PNG.",
    "Write one PNG for each image; one may have overwritten the other.",
    gt="notice",
    pred="notice",
)

UNLISTED_SEGMENT = _fatal(
    "PE201",
    "unlisted-segment",
    summary="Pixels carry an id that `segments_info` does not list.",
    remedy="List the id, or paint those pixels 0.",
    panopticapi=("gt",),
)
SEGMENT_WITHOUT_PIXELS = Rule(
    "PE202",
    "segment-without-pixels",
    "error",
    "A listed segment has no pixels. In a prediction it counts as no segment.",
    "Drop the entry, also after a crop or resize; for a truth file, panopticeval repair does so.",
    gt="refuse",
    pred="notice",
    panopticapi=("gt",),
)
TRUTH_LISTS_VOID = _fatal(
    "PE203",
    "truth-lists-void",
    summary="The truth lists id 0, which is void.",
    remedy="Give the segment another id, or drop the entry if those pixels are unlabelled.",
)
PREDICTION_LISTS_ZERO = Rule(
    "PE204",
    "prediction-lists-zero",
    "warning",
    "A prediction lists id 0, which is then a segment and not void, as in DETR's output.",
    "Number segments from 1, and keep 0 for void.",
    pred="notice",
)
REPEATED_SEGMENT_ID = _fatal(
    "PE205",
    "repeated-segment-id",
    summary="Different segments of one image share an id.",
    remedy="Give each segment its own id, and paint the mask again.",
    panopticapi=("gt", "pred"),
)
REPEATED_ENTRY = Rule(
    "PE206",
    "repeated-entry",
    "warning",
    "One stuff or fused segment is listed more than once. It counts once.",
    "Keep one entry; panopticeval repair does so in a truth.",
)
WRONG_AREA = Rule(
    "PE207",
    "wrong-area",
    "error",
    "A truth `area` differs from the pixels. Scoring counts the pixels.",
    "Recompute areas with panopticeval repair.",
    gt="notice",
    panopticapi=("gt",),
)
SEVERAL_CROWDS = Rule(
    "PE208",
    "several-crowds",
    "warning",
    "An image has several crowd regions of one category. All of them excuse a prediction; "
    "panopticapi honours only the last.",
    "Join them into one crowd segment.",
    gt="notice",
    panopticapi=("gt",),
)
SPLIT_STUFF = Rule(
    "PE209",
    "split-stuff",
    "warning",
    "One stuff category lies in several segments of an image. They are scored apart, as "
    "leaderboards do.",
    "Join them (panopticeval repair does so in a truth), or score with --merge-stuff.",
    gt="notice",
    pred="notice",
)
IMPOSSIBLE_AREA = _fatal(
    "PE210",
    "impossible-area",
    summary="Under `--protocol panopticapi`, a declared area gives an IoU above 1, matches a "
    "segment twice or exceeds any mask.",
    remedy="Score without --protocol panopticapi, which counts pixels, or run panopticeval repair.",
)
PNG_ABSENT = _fatal(
    "PE211",
    "png-absent",
    summary="A mask, or the folder of masks, is absent or cannot be opened.",
    remedy="The masks of X.json are sought in X/; name another folder with --gt-dir, --pred-dir "
    "or panoptic_dir.",
)
PNG_DAMAGED = _fatal(
    "PE212",
    "png-damaged",
    summary="A mask is cut short, fails a checksum or breaks the PNG specification.",
    remedy="Copy or write the file again.",
)
PNG_WRONG_FORMAT = _fatal(
    "PE213",
    "png-wrong-format",
    summary="A mask is another kind of image, such as a JPEG, or a PNG with 16-bit colour.",
    remedy="Write the original ids again as an 8-bit RGB PNG; lossy formats destroy them.",
)
MASK_TOO_LARGE = _fatal(
    "PE214",
    "mask-too-large",
    summary="A mask is past the size limit.",
    remedy="Check the file's header, or cut the image into tiles.",
)
TRACK_CHANGES_CATEGORY = Rule(
    "PE215",
    "track-changes-category",
    "warning",
    "An id changes category within a video. VPQ takes the category of each window's first "
    "frame; STQ sees separate tracks.",
    "Keep one category for each id throughout a video.",
    gt="notice",
    pred="notice",
)

NAME_ABSENT = _fatal(
    "PE301",
    "name-absent",
    summary="A category of the JSON is missing from `names`.",
    remedy="Add the missing names to data.yaml, spelled as in the JSON.",
)
AMBIGUOUS_NAME = _fatal(
    "PE302",
    "ambiguous-name",
    summary="A name is repeated where categories must be matched by name.",
    remedy="Give each category its own name.",
)
WRONG_CLASS_COUNT = Rule(
    "PE303",
    "wrong-class-count",
    "error",
    "`nc` differs from the number of `names`.",
    "Correct nc, or leave it out.",
    gt="notice",
)
SPLIT_ABSENT = _fatal(
    "PE304",
    "split-absent",
    summary="data.yaml has no annotations or masks for the split.",
    remedy="Choose a split with --split, or add it to data.yaml.",
)

PREDICTION_ABSENT = _fatal(
    "PE401",
    "prediction-absent",
    summary="An image of the truth has no prediction.",
    remedy="Predict every image, or pass --missing empty (count it as empty) or --missing skip.",
)
EXTRA_PREDICTION = Rule(
    "PE402",
    "extra-prediction",
    "warning",
    "A predicted image is not in the truth, and is left out.",
    "Check that truth and predictions are of the same split.",
    pred="notice",
)
SIZES_DIFFER = _fatal(
    "PE403",
    "sizes-differ",
    summary="A prediction's size differs from the truth's.",
    remedy="Resize predictions to the truth's size with nearest-neighbour sampling.",
)
AMBIGUOUS_IDS = _fatal(
    "PE404",
    "ambiguous-ids",
    summary="Predicted category ids fit both as raw ids and as indices of `names`, and the two "
    "readings disagree.",
    remedy="Say which they are: --pred-ids raw or --pred-ids names.",
)
MISSING_ALLOWED = Rule(
    "PE405",
    "missing-allowed",
    "info",
    "Images without a prediction were counted as empty, or left out, as `--missing` asked.",
    "Predict every image before comparing this score with others.",
    pred="notice",
)
