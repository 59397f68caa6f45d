"""What further metrics add to a plain `score`. Their own values are checked in tests/."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial

from benchmarks import peers
from benchmarks.harness import Bench, Row
from benchmarks.workloads import Workload

_FRAMES = 20  # of each video


def run(bench: Bench) -> Iterator[Row]:
    count = bench.count(5000)
    files = bench.workloads.pairs(count)
    plain = partial(peers.ours, files)
    for options in (
        "--metrics size,dagger,semantic",
        "--iou 0.6,0.75,0.9",
        "--metrics boundary",
        "--metrics ap",
    ):
        more = partial(peers.ours, files, *options.split())
        yield bench.compare(f"{count:,} pairs, `{options}`", more, "plain `score`", plain)
    videos = _as_videos(files)
    one, five = (partial(peers.ours, videos, "--windows", w) for w in ("1", "1,2,4,6,8"))
    yield bench.compare(f"{count:,} video frames, five windows", five, "one window", one)


def _as_videos(files: Workload) -> Workload:
    """Still videos, each of one mask repeated, so that tracks last as real ones do."""
    videos = Workload(*(path.with_stem(f"{path.stem}-videos") for path in files))
    for source, target in zip(files, videos, strict=True):
        document = json.loads(source.read_text())
        records, clips = document["annotations"], []
        for video, first in enumerate(range(0, len(records), _FRAMES)):
            folder = target.with_suffix("") / str(video)
            folder.mkdir(parents=True, exist_ok=True)
            mask = (source.with_suffix("") / records[video]["file_name"]).read_bytes()
            frames = []
            for at in range(len(records[first : first + _FRAMES])):
                (folder / f"{at}.png").write_bytes(mask)
                frames.append({**records[video], "image_id": at, "file_name": f"{at}.png"})
            clips.append({"video_id": video, "annotations": frames})
        target.write_text(json.dumps({**document, "images": [], "annotations": clips}))
    return videos
