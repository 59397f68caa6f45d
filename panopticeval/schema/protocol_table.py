"""The benchmarks. To add one, write its rules in `protocols` and a format of its name in `formats`,
and give it a line here and in `findings.Protocol`."""

from typing import NamedTuple


class Benchmark(NamedTuple):
    rules: str  # "module:name" in `protocols`; imported on use
    missing: str = "error"  # the default of that option
    has_classes: bool = True
    is_layered: bool = False  # it also scores whole nuclei, which only its own format gives
    by: tuple[str, ...] = ()  # fields that its mean goes through, so they are always sliced
    assigns: bool = False  # its own rules say how to match below 0.5


BENCHMARKS = {
    "semantickitti": Benchmark("lidar:SemanticKitti"),
    "nuscenes": Benchmark("lidar:NuScenes"),
    "bdd100k": Benchmark("bdd100k:Bdd100k", missing="empty"),
    "pannuke": Benchmark("pannuke:PanNuke", is_layered=True, by=("tissue",)),
    "conic": Benchmark("conic:Conic", is_layered=True),
    "hovernet": Benchmark("hovernet:HoverNet", has_classes=False),
    "stardist": Benchmark("stardist:StarDist", has_classes=False, assigns=True),
}
