"""PE1xx: the JSON."""

from panopticeval.checks.findings import Rule, refusal
from panopticeval.checks.remedies import Option, Phrase

UNREADABLE_FILE = refusal(
    "PE101",
    "unreadable-file",
    summary="A JSON or YAML file is absent, malformed, or past a limit.",
    remedy="Check the path, and write the file again with a JSON or YAML library.",
)
WRONG_STRUCTURE = refusal(
    "PE102",
    "wrong-structure",
    summary="A needed key is missing, or a value has the wrong type.",
    remedy="Correct the value at the place named.",
)
INSTANCES_JSON = refusal(
    "PE103",
    "instances-json",
    summary="The file is COCO instances (detection) JSON, not panoptic JSON.",
    remedy=(
        "Use the panoptic JSON, or convert this one as it is read.",
        Phrase("For a truth, pass ", Option("from_format", "instances"), "."),
        Phrase("For predictions, pass ", Option("pred_from", "instances"), "."),
    ),
)
NO_ANNOTATIONS = Rule(
    "PE104",
    "no-annotations",
    "error",
    "The truth annotates no image.",
    "Check that this is the right file; test-set image lists hold no truth.",
    gt="refuse",
)
REPEATED_IMAGE = refusal(
    "PE105",
    "repeated-image",
    summary="One image has more than one annotation.",
    remedy="Keep one annotation for each image; distributed samplers pad with repeats.",
)
REPEATED_CATEGORY_ID = refusal(
    "PE106",
    "repeated-category-id",
    summary="Two categories share an id.",
    remedy="Give each category its own id.",
)
UNKNOWN_CATEGORY = refusal(
    "PE107",
    "unknown-category",
    summary="A segment's category is not among the truth's categories.",
    remedy=(
        "Use the truth's category ids; in memory, those that the metric was given.",
        Phrase("A file of class indices, counted from 0, needs ", Option("pred_ids", "names"), "."),
    ),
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
UNSAFE_FILE_NAME = refusal(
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
KEY_ABSENT = Rule(
    "PE113",
    "key-absent",
    "warning",
    "The truth lacks `area`, `bbox`, `iscrowd`, `images`, an image's `file_name` or size, or a "
    "category's `name`. Other tools need them.",
    "Add the key; panopticeval repair fills in areas, boxes, iscrowd and sizes.",
)
WRONG_IMAGE_ENTRY = Rule(
    "PE114",
    "wrong-image-entry",
    "error",
    "An entry of `images` has no id, or a value of the wrong type.",
    "Correct the value at the place named.",
)
REPEATED_IMAGE_ID = Rule(
    "PE115",
    "repeated-image-id",
    "error",
    "Two entries of `images` share an id.",
    "Give each image its own id; panopticeval repair drops exact copies.",
)
REPEATED_IMAGE_NAME = Rule(
    "PE116",
    "repeated-image-name",
    "warning",
    "Two entries of `images` name the same photograph.",
    "Keep one entry for each photograph.",
)
ANNOTATION_WITHOUT_IMAGE = Rule(
    "PE117",
    "annotation-without-image",
    "error",
    "An annotation's `image_id` is not in `images`, so loaders cannot find its photograph.",
    "Add the image to images, or correct the id.",
)
REPEATED_CATEGORY_NAME = Rule(
    "PE118",
    "repeated-category-name",
    "warning",
    "Two categories, or two entries of `names`, share a name.",
    "Give each category its own name.",
)
ISTHING_CONTRADICTED = Rule(
    "PE119",
    "isthing-contradicted",
    "error",
    "A segment's `isthing` differs from its category's. Often its `category_id` is a class index.",
    "Check the segment's category_id, then correct or drop its isthing.",
)
CROWD_ON_STUFF = Rule(
    "PE120",
    "crowd-on-stuff",
    "warning",
    "A stuff segment is marked as a crowd, so it is never matched or missed.",
    "Set iscrowd to 0, unless the region is meant to be left out of the score.",
)
EMPTY_GROUP = Rule(
    "PE121",
    "empty-group",
    "info",
    "The truth has no things, or no stuff. That group's PQ is undefined unless it is predicted, "
    "and panopticapi then divides by zero.",
    "Nothing to do if the dataset is meant so.",
)
UNUSED_CATEGORY = Rule(
    "PE122",
    "unused-category",
    "info",
    "A category has no segment. Its PQ is undefined unless it is predicted.",
    "Nothing to do if the category is rare.",
)
UNPORTABLE_JSON = Rule(
    "PE123",
    "unportable-json",
    "warning",
    "We read the JSON, but panopticapi fails on it or misreads it: a byte-order mark, UTF-16, a "
    "bare list, a backslash in a `file_name`, a quoted number, or an id typed in two ways.",
    "Write UTF-8 with no byte-order mark, an object that holds annotations, forward slashes and "
    "plain numbers.",
)
