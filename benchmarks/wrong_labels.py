"""Plant errors in a truth, and count how many the list of probably wrong labels finds.

python -m benchmarks.wrong_labels TRUTH.json PRED.json
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import panopticeval as pe
from benchmarks.workloads import Pair, Workloads

KINDS = ("other_name", "unlabelled", "on_void")
_SHARE = 0.02  # of the things, for each kind


def plant(
    gt: pe.Panoptic, things: Sequence[int], rng: np.random.Generator
) -> tuple[pe.Panoptic, dict[int, str]]:
    """Rename things, paint them over with their commonest neighbour, or leave them void."""
    ids, entries, planted = gt.data.copy(), [], {}
    for entry in gt.full_records():
        draw, own = int(rng.random() / _SHARE), entry["category_id"]
        if draw >= len(KINDS) or own not in things or entry["iscrowd"]:
            entries.append({key: entry[key] for key in ("id", "category_id", "iscrowd")})
            continue
        planted[entry["id"]], inside = KINDS[draw], ids == entry["id"]
        if KINDS[draw] == "other_name":
            other = int(rng.choice([thing for thing in things if thing != own]))
            entries.append({"id": entry["id"], "category_id": other})
            continue
        near = np.logical_or.reduce([np.roll(inside, by, at) for by in (-3, 3) for at in (0, 1)])
        around = Counter(ids[near & ~inside & (ids > 0)].tolist()).most_common(1)
        ids[inside] = around[0][0] if around and KINDS[draw] == "unlabelled" else 0
    return pe.Panoptic(ids, entries), planted


def measure(pairs: Sequence[Pair], categories: list[Any], seeds: int) -> Counter[str]:
    """A suspect is right if, under the true labels, it matches a segment that was spoilt."""

    def errors(truths: Sequence[pe.Panoptic]) -> Any:
        metric = pe.PanopticQuality(categories)
        for image_id, (gt, (_, pred)) in enumerate(zip(truths, pairs, strict=True)):
            metric.update(gt=gt, pred=pred, image_id=image_id)
        return metric.compute().errors

    things = [category["id"] for category in categories if category["isthing"]]
    match_of = {
        (row["image_id"], row["segment_id"]): row["partner_id"]
        for row in errors([gt for gt, _ in pairs]).segments.records()
        if (row["side"], row["outcome"]) == ("pred", "tp")
    }
    seen, counts = {(key[0], truth) for key, truth in match_of.items()}, Counter[str]()
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        truths, planted = zip(*(plant(gt, things, rng) for gt, _ in pairs), strict=True)
        for image, spoilt in enumerate(planted):
            counts.update(f"planted {kind}" for kind in spoilt.values())
            counts.update(f"seen {kind}" for i, kind in spoilt.items() if (image, i) in seen)
        found = errors(truths)
        hits = [
            planted[row["image_id"]].get(match_of.get((row["image_id"], row["segment_id"])))
            for row in found.suspects.records()
        ]
        counts.update(f"found {kind}" for kind in hits if kind)
        counts.update(listed=len(hits), first=len(hits[:20]), first_right=sum(map(bool, hits[:20])))
        counts["right"] += sum(map(bool, hits))
    return counts


@click.command(help=__doc__)
@click.argument("truth", type=Path)
@click.argument("pred", type=Path)
@click.option("--seeds", default=10, show_default=True)
def main(truth: Path, pred: Path, seeds: int) -> None:
    workloads = Workloads(Path(), truth, pred)
    counts = measure(workloads.sources, workloads.categories, seeds)
    click.echo("| Error | Planted | The model finds the object | Listed |\n|---|---|---|---|")
    for kind in KINDS:
        row = (counts[f"{step} {kind}"] for step in ("planted", "seen", "found"))
        click.echo("| {} | {} | {} | {} |".format(kind, *row))
    click.echo(
        f"\nPlanted errors among the first 20: {counts['first_right'] / counts['first']:.0%}"
    )
    click.echo(f"Among all {counts['listed']:,} listed: {counts['right'] / counts['listed']:.0%}")


if __name__ == "__main__":
    main()
