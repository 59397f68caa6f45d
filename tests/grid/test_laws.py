"""What holds for any scene in any format. These need no plain count: each compares two scores."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import panopticeval as pe
from tests.grid import cells, plain, routes
from tests.grid.scene import IGNORED, STUFF, Scene, draw
from tests.grid.stage import RENAMED, Stage
from tests.grid.writers import WRITERS, shared_classes

pytestmark = pytest.mark.parametrize(
    "key", [k for k, own in WRITERS.items() if not own.only_predicts]
)


@pytest.fixture
def for_any_scene(pytestconfig):
    """A decorator that runs a law at once, on scenes and random numbers from Hypothesis."""
    examples = 5 if pytestconfig.getoption("grid") == "0" else 25

    def run(law):
        @settings(max_examples=examples, phases=[Phase.generate])  # seeds do not shrink
        @given(st.integers(0, 2**32), st.randoms(use_true_random=True))
        def check(seed, rng):
            law(draw(seed, busy=2), rng)

        check()

    return run


def any_cell(key, rng, *, options=(), protocols=("default",)):
    """A scored cell with this format on both sides, and perhaps one of these options."""
    pixels = rng.choice(WRITERS[key].pixels)
    plainest = cells.Cell(key, key, pixels, pixels)
    choices = [
        plainest._replace(options=chosen, protocol=protocol)
        for chosen in [(), *zip(options)]
        for protocol in protocols
        if protocol in plain.RULES
    ]
    cell = rng.choice([*filter(cells.is_scored, choices)])
    note(str(cell))
    return cell


def scored(stage):
    with tempfile.TemporaryDirectory() as folder:
        return routes.threads(stage, Path(folder))


def pq_of(result):
    return result["metrics"]["metrics/PQ"]


def assert_same(result, expected):
    counts = {name: pytest.approx(own) for name, own in routes.counts_in(expected).items()}
    assert routes.counts_in(result) == counts
    assert result["images"] == expected["images"]
    assert pq_of(result) == pytest.approx(pq_of(expected))


def test_other_ids_change_nothing(key, for_any_scene):
    @for_any_scene
    def law(scene, rng):
        def renumbered(image):
            ids = rng.sample(range(1, 100), len(image.segments))
            return image.with_segments(replace(s, id=ids.pop()) for s in image.segments)

        ids = rng.sample(range(1, 60), len(scene.categories))
        categories = [category._replace(id=ids.pop()) for category in scene.categories]
        other = scene.edited(renumbered)._replace(categories=categories)
        cell = any_cell(key, rng, protocols=("default", key))
        assert_same(scored(Stage(cell, other)), scored(Stage(cell, scene)))


def test_another_order_changes_nothing(key, for_any_scene):
    @for_any_scene
    def law(scene, rng):
        # Files are read in the order of their names. Steps of three keep PanNuke's tissues.
        numbers = [image.number for image in scene.truth]
        for first in range(3):
            numbers[first::3] = numbers[first::3][::-1]
        renamed = scene.edited(lambda image: replace(image, number=numbers[image.number]))
        other = Scene(*(rng.sample(part, len(part)) for part in renamed))
        cell = any_cell(key, rng, protocols=("default", key))
        assert_same(scored(Stage(cell, other)), scored(Stage(cell, scene)))


def any_mapping(key, rng):
    """Merges and drops, in the scene's names. Cars and road stay."""
    writer = WRITERS[key]
    can_be_void = writer.unlabelled == "void" or "zero" in writer.takes.split()
    mapping = {}
    for name, target in {"person": "car", "truck": "car", "vegetation": "road"}.items():
        if name in shared_classes(writer) and not writer.one_class:
            if not writer.objects and name not in STUFF:
                target = None  # merged things stay two objects, which a class mask cannot hold
            mapping[name] = rng.choice([name, target, None if can_be_void else target])
    return {name: target for name, target in mapping.items() if target != name}


def mapped_by_hand(image, mapping):
    segments = [replace(s, name=mapping.get(s.name, s.name)) for s in image.segments]
    image = image.with_segments(s for s in segments if s.name is not None)
    return plain.joined(image, set(mapping.values()) & set(STUFF))


def test_a_mapping_equals_editing_both_sides(key, for_any_scene):
    @for_any_scene
    def law(scene, rng):
        cell = any_cell(key, rng, options=("categories=same", "categories=renumbered"))
        if "zero" in WRITERS[key].takes.split():  # so that an erased object is void
            cell = cell._replace(options=(*cell.options, "zero=void"))
        if not WRITERS[key].overlaps:  # so that nothing lies below one
            scene = scene.edited(plain.painted)
        edits, classes = any_mapping(key, rng), shared_classes(WRITERS[key])
        expected = scored(Stage(cell, scene.edited(lambda image: mapped_by_hand(image, edits))))
        mapping = {classes[name]: classes.get(target) for name, target in edits.items()}
        if "car" not in edits.values():
            mapping[classes["car"]] = RENAMED
        note(mapping)
        for row in expected["per_class"]:
            if mapping.get(row["name"]) == RENAMED:
                row["name"] = RENAMED
        assert_same(scored(Stage(cell, scene, mapping)), expected)


@pytest.mark.parametrize("to_format", ["panoptic", "instances"])
def test_a_converted_copy_scores_the_same(key, to_format, for_any_scene):
    def converted(stage, folder):
        path, keywords = stage.write_truth(folder)
        pe.convert(path, folder / "copy.json", to_format=to_format, workers=1, **keywords)
        return folder / "copy.json"

    @for_any_scene
    def law(scene, rng):
        if to_format == "instances":  # which is read with one segment for each stuff class
            scene = scene.edited(lambda image: plain.joined(image, STUFF))
        stage = Stage(any_cell(key, rng, options=("zero=void", "background=new")), scene)
        with tempfile.TemporaryDirectory() as folder:
            truth = converted(stage, Path(folder, "a"))
            pred = converted(stage.swapped(), Path(folder, "b"))
            result = pe.score(truth, pred, from_format=to_format, workers=1)
        assert_same(result.to_dict(), scored(stage))


def plain_objects(image):
    """What every format and protocol counts alike: no overlap, void region or crowd."""
    segments = plain.painted(image).segments
    kept = [segment for segment in segments if segment.name != IGNORED and not segment.crowd]
    return image.with_segments(replace(segment, score=0.9) for segment in kept)


def with_one_error(images, classes, rng):
    """An object loses one pixel, its upper half, or all. It is large enough to count anywhere."""
    things = [s for image in images for s in image.segments if s.isthing and s.name in classes]
    victim = rng.choice([segment for segment in things if segment.area >= 50])
    mask = victim.mask.copy()
    mask.flat[np.flatnonzero(mask)[: rng.choice([1, victim.area // 2, victim.area])]] = False
    rest = [replace(victim, mask=mask)] if mask.any() else []
    changed = []
    for image in images:
        others = [segment for segment in image.segments if segment is not victim]
        changed.append(image.with_segments(others + rest) if victim in image.segments else image)
    return changed


def test_a_prediction_that_differs_never_scores_100(key, for_any_scene):
    @for_any_scene
    def law(scene, rng):
        truth = [plain_objects(image) for image in scene.truth]
        pred = with_one_error(truth, shared_classes(WRITERS[key]), rng)
        cell = any_cell(key, rng, options=["zero=void"], protocols=("default", "stardist", key))
        best = pq_of(scored(Stage(cell, Scene(truth, truth))))
        rules = plain.RULES[cell.protocol]
        if rules.absent_class != "zero" or rules.classless:
            assert best == pytest.approx(1, abs=1e-5)  # some protocols add an epsilon
        assert pq_of(scored(Stage(cell, Scene(truth, pred)))) < best - 1e-9
