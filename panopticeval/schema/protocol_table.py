"""The rules by which PQ may be counted, and each benchmark as a row of them.

To add a benchmark, write a format of its name in `formats` and its own keys in `protocols`, and
give it a line here and in `findings.Protocol`.
"""

from typing import Literal, NamedTuple

from panopticeval.typedefs import Excuse

Match = Literal["above", "at-least"]
JoinStuff = Literal["none", "truth", "both"]
Average = Literal["pooled", "per-class", "per-image"]
AbsentClass = Literal["left-out", "zero", "no-truth"]
Epsilon = Literal["none", "sq", "sq-rq"]


class Rules(NamedTuple):
    """Each is the option of its name in `schema.options`. The defaults are COCO's."""

    void_in_union: bool = False
    excused_by: Excuse = "own-crowd"
    min_points: int = 1
    match: Match = "above"
    join_stuff: JoinStuff = "none"
    averaging: Average = "pooled"
    average_by: str | None = None
    classless: bool = False
    absent_class: AbsentClass = "left-out"
    epsilon: Epsilon = "none"


class Benchmark(NamedTuple):
    official: str  # "module:name" in `protocols`, which gives its own keys; imported on use
    rules: Rules
    fixed: tuple[str, ...] = ()  # further rules that its files or its keys depend on
    missing: str = "error"  # the default of that option
    windows: tuple[int, ...] | None = None  # the default of that option, if it scores videos
    is_layered: bool = False  # an image is several planes, which only its own format gives
    chooses_images: bool = False  # it says itself which images need a prediction
    has_tracking: bool = False

    @property
    def has_classes(self) -> bool:
        return not self.rules.classless

    def fixes(self, rule: str) -> bool:
        return rule in ("averaging", "average_by", "classless", *self.fixed)


COCO = Rules()
_POINTS = Rules(excused_by="nothing", absent_class="zero")
_ROOMS = _POINTS._replace(join_stuff="truth")
_NUCLEI = Rules(void_in_union=True, excused_by="nothing")
_NO_VOID = ("void_in_union", "excused_by", "join_stuff")  # in their files, 0 is background

BENCHMARKS = {
    "semantickitti": Benchmark(
        "lidar:SemanticKitti", _POINTS._replace(min_points=50), has_tracking=True
    ),
    "nuscenes": Benchmark(
        "lidar:NuScenes", _POINTS._replace(min_points=15), chooses_images=True, has_tracking=True
    ),
    "bdd100k": Benchmark(
        "bdd100k:Bdd100k",
        Rules(void_in_union=True, excused_by="any-crowd"),
        fixed=("excused_by",),
        missing="empty",
    ),
    "pannuke": Benchmark(
        "pannuke:PanNuke",
        _NUCLEI._replace(
            averaging="per-image", average_by="tissue", absent_class="no-truth", epsilon="sq"
        ),
        fixed=(*_NO_VOID, "absent_class"),
        is_layered=True,
        chooses_images=True,
    ),
    "conic": Benchmark(
        "conic:Conic",
        _NUCLEI._replace(absent_class="zero", epsilon="sq-rq"),
        fixed=_NO_VOID,
        is_layered=True,
        chooses_images=True,
    ),
    "hovernet": Benchmark(
        "hovernet:HoverNet",
        _NUCLEI._replace(averaging="per-class", classless=True, epsilon="sq"),
        fixed=(*_NO_VOID, "absent_class"),
    ),
    "stardist": Benchmark(
        "stardist:StarDist",
        _NUCLEI._replace(match="at-least", classless=True, absent_class="zero"),
        fixed=(*_NO_VOID, "absent_class", "epsilon"),
    ),
    "scannet": Benchmark("indoor:ScanNet", _ROOMS, chooses_images=True),
    "s3dis": Benchmark("indoor:S3dis", _ROOMS, chooses_images=True),
    "phenobench": Benchmark(
        "phenobench:PhenoBench",
        Rules(
            void_in_union=True,
            excused_by="one-crowd-first",
            averaging="per-class",
            absent_class="no-truth",
        ),
        fixed=(*_NO_VOID, "absent_class"),
        is_layered=True,
    ),
    "pastis": Benchmark(
        "pastis:Pastis",
        Rules(excused_by="crowd-match-first"),
        fixed=("excused_by",),
        chooses_images=True,
    ),
    "vipseg": Benchmark("vipseg:VipSeg", COCO, windows=(1, 2, 4, 6, 8)),
}


def rules_of(protocol: str) -> Rules:
    return BENCHMARKS[protocol].rules if protocol in BENCHMARKS else COCO
