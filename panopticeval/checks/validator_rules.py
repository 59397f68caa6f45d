"""The rules that only the validator applies: none of them changes our score."""

from __future__ import annotations

from panopticeval.checks.findings import Rule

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

WRONG_BOX = Rule(
    "PE216",
    "wrong-box",
    "error",
    "A truth `bbox` is not the [x, y, width, height] of the segment's pixels.",
    "Recompute boxes with panopticeval repair.",
)
WRONG_SIZE = Rule(
    "PE217",
    "wrong-image-size",
    "error",
    "A mask's size differs from its entry in `images`.",
    "Correct width and height, or write the mask at the photograph's size.",
)
PHOTOGRAPH_SIZE = Rule(
    "PE218",
    "photograph-size",
    "error",
    "A mask's size differs from its photograph's.",
    "Resize the mask with nearest-neighbour sampling, or restore the original photograph.",
)
PHOTOGRAPH_ROTATED = Rule(
    "PE219",
    "photograph-rotated",
    "warning",
    "A photograph has an EXIF quarter turn, which OpenCV applies and Pillow does not, so it fits "
    "its mask in only one of them.",
    "Save the photograph the way up that its mask is, without an orientation tag.",
)
PHOTOGRAPH_UNREADABLE = Rule(
    "PE220",
    "photograph-unreadable",
    "warning",
    "A photograph is absent from its folder, or its header cannot be read.",
    "Check file_name in images, or copy the photograph again.",
)
NO_PHOTOGRAPHS = Rule(
    "PE221",
    "no-photographs",
    "info",
    "The folder of photographs is absent, so masks were not compared with them.",
    "Nothing to do for scoring; training needs the photographs.",
)
ORPHAN_PNG = Rule(
    "PE222",
    "orphan-png",
    "warning",
    "A PNG in the folder of masks belongs to no annotation.",
    "Annotate it, or remove it.",
)
VOID_MASK = Rule(
    "PE223",
    "void-mask",
    "info",
    "A mask is wholly void. It is scored.",
    "Nothing to do if the image is meant to be empty.",
)
UNPORTABLE_PNG = Rule(
    "PE224",
    "unportable-png",
    "warning",
    "We read the mask, but panopticapi fails on it: it is grey, has a palette, or is past "
    "Pillow's pixel limit.",
    "Write 8-bit RGB masks, as PanopticWriter and panopticeval repair do; tile very large ones.",
)

CATEGORIES_DIFFER = Rule(
    "PE305",
    "categories-differ",
    "warning",
    "Two splits list different categories, or give one a different id or `isthing`.",
    "Write the same list of categories into every split.",
)
IMAGE_IN_TWO_SPLITS = Rule(
    "PE306",
    "image-in-two-splits",
    "warning",
    "Two splits hold the same photograph. Where there are none to compare, the same `file_name` "
    "and size count as the same.",
    "Keep the image in one split, or the score rewards memorising it.",
)
MASK_IN_TWO_SPLITS = Rule(
    "PE307",
    "mask-in-two-splits",
    "warning",
    "Two splits hold the same mask, whatever its ids. Masks of a single colour are not compared.",
    "Keep the image in one split, or the score rewards memorising it.",
)
CATEGORY_NOT_TRAINED = Rule(
    "PE308",
    "category-not-trained",
    "warning",
    "A category has segments in another split and none in `train`.",
    "Move some of its images to train, unless the test is meant to be zero-shot.",
)
SPLIT_NOT_ANNOTATED = Rule(
    "PE309",
    "split-not-annotated",
    "warning",
    "data.yaml gives masks for a split, or photographs for `train` or `val`, but no annotations.",
    "Add the split under annotations, or remove it.",
)
UNUSED_NAME = Rule(
    "PE310",
    "unused-name",
    "info",
    "An entry of `names` is no category of the JSON. Predicting it is refused.",
    "Nothing to do if the model has more classes than the dataset.",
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
