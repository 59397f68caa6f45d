"""The further metrics. To add one, write its function in `metrics` and give it a line here."""

from typing import NamedTuple


class Metric(NamedTuple):
    # "module:name" in `metrics`, from an Evaluation to Figures; imported on use. None where each
    # benchmark has its own.
    function: str | None
    keys: tuple[str, ...] = ()  # shown on a line of their own in the terminal
    needs_isthing: bool = False
    needs_cocos_rules: bool = True


METRICS = {
    "size": Metric("variants:by_size"),
    "dagger": Metric("variants:dagger", ("PQ_dagger", "PQ_dagger_things", "PQ_dagger_stuff"), True),
    "boundary": Metric("variants:boundary"),
    "agnostic": Metric("variants:agnostic"),
    "semantic": Metric("semantic:semantic", ("mIoU", "fwIoU", "mAcc", "aAcc")),
    "covering": Metric("covering:covering", ("PC", "PC_things", "PC_stuff")),
    "ap": Metric("ap:mask_ap", ("AP", "AP50", "AP75"), True),
    "errors": Metric("errors:error_figures", needs_cocos_rules=False),
    "tracking": Metric(None, needs_cocos_rules=False),
}
# These follow from `iou`, and from a truth of videos.
THRESHOLDS = Metric("qualities:at_thresholds")
VIDEO = Metric("video:video_metrics", ("STQ", "AQ", "STQ_IoU"))
