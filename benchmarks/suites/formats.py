"""Commands on other formats, as whole processes. Each answer is checked by converting first."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.exports import KINDS, write_export
from benchmarks.harness import Bench, Finished, Row, Timing, cli

_SMALL, _LARGE = 20, 1000
_INPUTS = {"validate": 1, "stats": 1, "repair": 1, "compare": 3, "report": 3}


def run(bench: Bench) -> Iterator[Row | str]:
    large = bench.count(_LARGE)
    with tempfile.TemporaryDirectory() as folder:
        paths, options = _write_sides("yolo", Path(folder), large)
        for command, count in _INPUTS.items():
            work = f"`{command}`, {large:,} images as yolo"
            yield _against_converting(bench, work, command, (paths * 2)[:count], options)[0]
    titles = [f"`{command}`, {n:,}" for n in (_SMALL, large) for command in ("score", "convert")]
    yield f"\n| Format | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|"
    for kind in (*KINDS, "label-maps, zipped"):
        timings = [
            *_score_and_convert(bench, kind, _SMALL),
            *_score_and_convert(bench, kind, large),
        ]
        yield f"| {kind} | {' | '.join(map(str, timings))} |"


def _write_sides(kind: str, folder: Path, count: int) -> tuple[list[Path], list[Any]]:
    """A truth and its predictions, and the options that read them."""
    paths = []
    for side, shift in (("gt", 0), ("pred", 4)):
        path, options = write_export(kind.removesuffix(", zipped"), folder / side, count, shift)
        if kind.endswith("zipped"):
            path = Path(shutil.make_archive(str(path), "zip", path))
        paths.append(path)
    return paths, options


def _score_and_convert(bench: Bench, kind: str, count: int) -> tuple[Timing, Timing]:
    with tempfile.TemporaryDirectory() as folder:
        paths, options = _write_sides(kind, Path(folder), count)
        row, converting = _against_converting(bench, kind, "score", paths, options)
    return row.ours, converting


def _against_converting(
    bench: Bench, work: str, command: str, paths: list[Path], options: list[Any]
) -> tuple[Row, Timing]:
    """The row, and what converting one input takes."""
    out, conversions = paths[0].with_name("out"), list[Finished]()
    last = {"repair": [out / "r.json", "--json"], "report": ["-o", out / "r.html"]}
    named = ["--pred-from", "object-masks"] if "object-masks" in options else []

    def timed(convert_first: bool) -> Finished:
        out.mkdir()
        steps, arguments = [], [*paths, *options, *named]
        if convert_first:
            arguments = [out / f"{at}.json" for at in range(len(paths))]
            steps = [cli("convert", *pair, *options) for pair in zip(paths, arguments, strict=True)]
            conversions.extend(steps)
        steps.append(cli(command, *arguments, *last.get(command, ["--json"])))
        answer = _answer(command, steps[-1].answer, out)
        shutil.rmtree(out)
        return Finished(answer, sum(s.seconds for s in steps), max(s.megabytes for s in steps))

    ours, theirs = partial(timed, False), partial(timed, True)
    row = bench.compare(work, ours, "Converting first", theirs, slow_peer=True)
    seconds = [step.seconds for step in conversions]
    return row, Timing(seconds, max(step.megabytes for step in conversions))


def _answer(command: str, printed: str, out: Path) -> Any:
    if command == "report":
        return (out / "r.html").read_text("utf-8").count("<table")
    if command == "repair":
        return json.loads((out / "r.json").read_text())["annotations"]
    document = json.loads(printed)
    if command == "validate":
        return [finding for finding in document["findings"] if finding["severity"] == "error"]
    if command == "score":  # class masks give mIoU too, and their converted copies do not
        return {key: value for key, value in document["metrics"].items() if "Q" in key}
    return document[{"stats": "per_class", "compare": "delta"}[command]]
