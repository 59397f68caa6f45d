"""PE2xx: masks and segments."""

from panopticeval.checks.findings import Rule, refusal
from panopticeval.checks.remedies import DIR, Option, Phrase

UNLISTED_SEGMENT = refusal(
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
TRUTH_LISTS_VOID = refusal(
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
REPEATED_SEGMENT_ID = refusal(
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
    (
        "If they are separate objects, set isthing to 1 on their category.",
        Phrase("To join them, pass ", Option("merge_stuff", True), "."),
        "In a truth, panopticeval repair --merge-stuff joins them.",
    ),
    gt="notice",
    pred="notice",
)
IMPOSSIBLE_AREA = refusal(
    "PE210",
    "impossible-area",
    summary="Under `--protocol panopticapi`, a declared area gives an IoU above 1, matches a "
    "segment twice or exceeds any mask.",
    remedy=(
        "Recompute areas with panopticeval repair.",
        Phrase("Or leave out ", Option("protocol", "panopticapi"), "."),
    ),
)
PNG_ABSENT = refusal(
    "PE211",
    "png-absent",
    summary="A mask, or the folder of masks, is absent or cannot be opened.",
    remedy=(
        "The masks of X.json are sought in X/.",
        Phrase("Name the truth's folder with ", Option("gt_dir", DIR), "."),
        Phrase("Name the predictions' with ", Option("pred_dir", DIR), "."),
        Phrase("Name their folder with ", Option("mask_dir", DIR), "."),
    ),
)
PNG_DAMAGED = refusal(
    "PE212",
    "png-damaged",
    summary="A mask is cut short, fails a checksum or breaks the PNG specification.",
    remedy="Copy or write the file again.",
)
PNG_WRONG_FORMAT = refusal(
    "PE213",
    "png-wrong-format",
    summary="A mask is another kind of image, such as a JPEG, or a PNG with 16-bit colour.",
    remedy="Write the original ids again as an 8-bit RGB PNG; lossy formats destroy them.",
)
MASK_TOO_LARGE = refusal(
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
WRONG_BOX = Rule(
    "PE216",
    "wrong-box",
    "error",
    "A truth `bbox` is not the [x, y, width, height] of the segment's pixels.",
    "Recompute boxes with panopticeval repair.",
)
WRONG_IMAGE_SIZE = Rule(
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
    "To train, put the photographs there or correct the path. Scoring does not need them.",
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
