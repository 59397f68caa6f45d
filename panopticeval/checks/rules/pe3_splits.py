"""PE3xx: data.yaml and splits."""

from panopticeval.checks.findings import Rule, refusal
from panopticeval.checks.remedies import NAME, Option, Phrase

NAME_ABSENT = refusal(
    "PE301",
    "name-absent",
    summary="A category of the JSON is missing from `names`.",
    remedy="Add the missing names to data.yaml, spelled as in the JSON.",
)
AMBIGUOUS_NAME = refusal(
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
SPLIT_ABSENT = refusal(
    "PE304",
    "split-absent",
    summary="data.yaml has no annotations or masks for the split.",
    remedy=(
        "Add the split to data.yaml.",
        Phrase("Or choose another with ", Option("split", NAME), "."),
    ),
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
TWIN_IN_TWO_SPLITS = Rule(
    "PE311",
    "twin-in-two-splits",
    "warning",
    "Two splits hold copies of one photograph: resized, recompressed, flipped, turned or "
    "recoloured.",
    "Divide the images again with panopticeval split, which keeps twins together.",
)
TWIN_BY_NAME = Rule(
    "PE312",
    "twin-by-name",
    "warning",
    "Two splits hold files whose names say that they were made from one photograph, such as "
    "Roboflow's `NAME_jpg.rf.HASH.jpg`, or `NAME_aug1.jpg`.",
    "Divide the images again with panopticeval split, which keeps twins together.",
)
