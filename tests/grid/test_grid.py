"""Each cell gives the plain count, or is refused for the reason that `cells` lists."""

import itertools
import re
import tempfile
from functools import cache
from pathlib import Path

import pytest

import panopticeval as pe
from panopticeval.formats import READABLE
from tests.grid import cells, plain
from tests.grid.routes import ROUTES, counts_in, process_pool
from tests.grid.scene import draw
from tests.grid.stage import Stage
from tests.grid.writers import WRITERS, format_of


def pytest_generate_tests(metafunc):
    if metafunc.function is not test_cell:
        return
    extent = metafunc.config.getoption("grid")
    if extent == "full":  # too many to collect, so a test takes all those of two formats
        formats = itertools.product(WRITERS, repeat=2)
        groups = [pytest.param(cells.all_cells(*pair), id=",".join(pair)) for pair in formats]
    else:
        chosen = cells.covering_cells() + cells.random_cells(int(extent))
        groups = [pytest.param([cell], id=str(cell)) for cell in dict.fromkeys(chosen)]
    metafunc.parametrize("group", groups)


@pytest.fixture(scope="module", autouse=True)
def end_the_pool():
    yield
    process_pool().shutdown()
    process_pool.cache_clear()


@cache
def scene_for(route):
    return draw(fillers=40 if route == "spawned" else 0)  # so that jobs hold several images


def test_cell(group):
    for cell in group:
        print(cell)
        with tempfile.TemporaryDirectory() as folder:
            check(cell, scene_for(cell.route), Path(folder))


@pytest.mark.parametrize("protocol", ["default", "panopticapi"])
def test_results_for_a_video_may_list_things_before_stuff(protocol, tmp_path):
    scene = draw().edited(lambda image: image.with_segments(image.segments[::-1]))
    check(cells.plainest("step", "instances", protocol=protocol), scene, tmp_path)


@pytest.mark.parametrize("stack", ["pannuke", "conic"])
@pytest.mark.parametrize("truth", ["label-maps:class-dir", "label-maps:divisor", "semantic"])
def test_a_stack_is_recognised_beside_label_maps(truth, stack, tmp_path):
    check(cells.plainest(truth, stack, truth_pixels="TIFF", route="recognised"), draw(), tmp_path)


@pytest.mark.parametrize(
    "cell",
    [
        cells.plainest("vipseg", "step", options=("mapping=rename",)),
        cells.plainest("semantic", "bdd100k", options=("suffix=masks",), route="recognised"),
    ],
    ids=str,
)
def test_an_option_does_not_change_what_the_predictions_are(cell, tmp_path):
    check(cell, draw(), tmp_path)


def check(cell, scene, folder, changed_rules=None):
    stage, score = Stage(cell, scene, changed_rules=changed_rules), ROUTES[cell.route]
    refusal = cells.refusal(cell)
    if refusal is not None:
        with pytest.raises(pe.PanopticEvalError) as error:
            score(stage, folder)
        message = str(error.value).replace(str(folder), "")
        assert re.search(refusal.pattern, message), f"not refused because {refusal.reason}"
        return
    result, by_image = score(stage, folder), stage.count()
    expected = {name: pytest.approx(own.row) for name, own in plain.pooled(by_image).items()}
    assert counts_in(result) == expected
    assert result["images"] == len(by_image)
    classes = [row["name"] for row in result["per_class"] if row["name"] != plain.BACKGROUND]
    pq = plain.headline(by_image, stage.rules, classes)
    assert result["metrics"]["metrics/PQ"] == pytest.approx(pq, abs=1e-9)


def test_every_readable_format_has_a_writer():
    assert set(map(format_of, WRITERS)) == set(READABLE)
