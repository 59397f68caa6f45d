"""What slices, groups and `tune` add to a plain `score`. Their own values are checked in tests/."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial

from benchmarks import peers
from benchmarks.harness import Bench, Row, cli


def run(bench: Bench) -> Iterator[Row]:
    count = bench.count(5000)
    files = bench.workloads.pairs(count)
    plain = partial(peers.ours, files)
    sheet, groups = files[0].with_name("places.csv"), files[0].with_name("groups.json")
    sheet.write_text("image_id,place\n" + "".join(f"{i},{i % 20}\n" for i in range(count)))
    ids = [category["id"] for category in bench.workloads.categories]
    groups.write_text(json.dumps({f"g{at}": ids[at % len(ids) :: 10] for at in range(10)}))
    more = partial(plain, "--by", "place", "--attributes", sheet, "--groups", groups)
    yield bench.compare(f"{count:,} pairs, 20 slices and 10 groups", more, "plain `score`", plain)
    tune = partial(
        cli, "tune", *files, "--json", answer=lambda out: json.loads(out)["pq"]["before"]
    )
    yield bench.compare(f"{count:,} pairs, `tune`", tune, "plain `score`", plain)
