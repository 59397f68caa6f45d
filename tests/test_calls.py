"""What all public calls share: their keywords, their help and the wording of their remedies."""

import importlib
import inspect
import json
import pkgutil
import re

import pytest

import panopticeval as pe
from panopticeval import calls
from panopticeval.cli import cli
from tests.support import DEMO, run


def public_functions():
    """With the constructors of the classes that have one, whose keywords their remedies name."""
    for found in pkgutil.walk_packages(pe.__path__, "panopticeval."):
        if found.name.endswith("__main__"):
            continue
        for value in list(vars(importlib.import_module(found.name)).values()):
            if getattr(value, "__module__", None) == found.name:
                members = inspect.getmembers(value) if inspect.isclass(value) else [("", value)]
                marked = [member for _, member in members if is_public(member)]
                yield from marked
                yield from [value.__init__] if marked and inspect.isclass(value) else []


def is_public(value):
    return inspect.isfunction(value) and value.__code__.co_filename == calls.__file__


def test_annotations_resolve_and_a_mistyped_keyword_lists_the_real_ones():
    pytest.importorskip("mmengine")  # every module is imported, the adapters too
    functions = [f for f in public_functions() if f.__module__ != calls.__name__]
    assert {pe.score, pe.split, pe.PanopticQuality.update} <= set(functions)
    for function in functions:
        hints = calls._hints(function)
        assert None not in hints.values(), function
        if is_public(function):
            listing = re.escape(f"no option 'mistyped'. Options: {', '.join(hints)}.")
            with pytest.raises(pe.PanopticEvalError, match=listing):
                function(mistyped=1)


def test_report_is_not_advised_the_images_of_other_commands(tmp_path):
    triangle = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 4, 0, 4, 4]]}
    (truth := tmp_path / "sizeless.json").write_text(json.dumps([triangle]))
    options = ["--from", "instances", "--categories", DEMO / "gt.json"]
    assert "--images FILE" in run("score", truth, truth, *options).stderr
    told = run("report", truth, truth, "-o", tmp_path / "r.html", *options).stderr
    assert ("height and width" in told, "--images" in told) == (True, False)
    keywords = {"from_format": "instances", "categories": DEMO / "gt.json"}
    with pytest.raises(pe.Refused) as caught:
        pe.write_report(truth, truth, output=tmp_path / "r.html", **keywords)
    assert "images=" not in str(caught.value)


def test_an_object_in_place_of_a_path_is_told_where_it_belongs():
    gt, pred = DEMO / "gt.json", DEMO / "pred.json"
    for arguments in ((pe.PanopticDataset(gt), pred), (gt, {"annotations": []})):
        with pytest.raises(pe.PanopticEvalError, match="PanopticQuality scores masks in memory"):
            pe.score(*arguments)
    with pytest.raises(pe.PanopticEvalError, match="compare_results"):
        pe.compare(*[pe.score(gt, pred)] * 2)


@pytest.mark.parametrize("name", cli.list_commands(None))
def test_help_lists_only_options_as_options(name):
    assert re.search(r"^Options:\n  -", run(name, "--help").stdout, re.MULTILINE)
