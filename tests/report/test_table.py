"""Tables of saved results."""

import csv
import io
import json
import statistics

import pytest

import panopticeval as pe
from tests.streams import fed, strip
from tests.support import CAT, CATEGORIES, ROOT, run, seg

TIME = {i: {"time": "night" if i % 3 == 0 else "day"} for i in range(1, 25)}


def cat_result(pixels, truth=8, **options):
    """The cat's PQ is pixels / truth."""
    metric = pe.PanopticQuality(CATEGORIES, **options)
    metric.update(gt=strip(truth), pred=strip(pixels), image_id=1)
    return metric.compute()


@pytest.fixture
def runs(tmp_path):
    paths = []
    for model, sizes in {"a_b": (5, 6, 7), "c&d": (7, 8, 8)}.items():
        for seed, pixels in enumerate(sizes):
            paths.append(tmp_path / f"{model}-seed{seed}" / "result.json")
            cat_result(pixels).save(paths[-1])
    return paths


def test_seeds_become_mean_and_sd_with_the_best_in_bold(runs):
    options = ["--group", "(.*)-seed", "--metrics", "PQ_things", "--classes", "cat,dog"]
    assert run("table", *runs, *options, "--format", "latex").stdout.splitlines() == [
        r"\begin{tabular}{lrrrr}",
        r"\toprule",
        r"Model & Runs & PQ\_things & cat & dog \\",
        r"\midrule",
        r"a\_b & 3 & 75.0 $\pm$ 12.5 & 75.0 $\pm$ 12.5 & -- \\",
        r"c\&d & 3 & \textbf{95.8} $\pm$ 7.2 & \textbf{95.8} $\pm$ 7.2 & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert "| **95.8** ± 7.2 |" in run("table", *runs, *options).stdout
    _, row = csv.DictReader(io.StringIO(run("table", *runs, *options, "--format", "csv").stdout))
    values = [7 / 8, 1, 1]
    assert (row["Model"], row["Runs"], row["dog"]) == ("c&d", "3", "")
    assert float(row["cat"]) == statistics.mean(values)
    assert float(row["cat sd"]) == statistics.stdev(values)


def test_rows_are_named_by_what_tells_the_files_apart(runs):
    assert [row.name for row in pe.table(runs[2:4]).rows] == ["a_b-seed2", "c&d-seed0"]
    assert [row.name for row in pe.table(runs, group=r"([^/]*)-seed\d/result.json").rows] == [
        "a_b",
        "c&d",
    ]


def test_names_stay_text():
    name = "=[x](y) | <b>*50%* \\input{z}\n"
    table = pe.table({name: cat_result(8)}, metrics="PQ")
    assert r"| =\[x\](y) \| \<b\>\*50%\* \\input{z}\\n |" in table.to_markdown()
    assert (
        r"={[}x{]}(y) \textbar{} \textless{}b\textgreater{}{*}50\%{*} \textbackslash{}input\{z\}"
    ) in table.to_latex()
    assert list(csv.reader(io.StringIO(table.to_csv())))[1][0] == "'" + name


def test_latex_spells_greek_letters_and_names_the_engine_for_other_scripts():
    result = fed().compute()
    plain = pe.table({"\u03b2-\u039b cafe\u0301": result}).to_latex()
    assert plain.startswith(r"\begin") and "$\\beta$-$\\Lambda$ caf\u00e9 &" in plain
    first = pe.table({"\u6c7d\u8f66": result}).to_latex().splitlines()[0]
    assert first.startswith("% Needs XeLaTeX") and first.endswith(": \u6c7d\u8f66")


def test_slices_and_groups_are_columns():
    options = {"by": "time", "attributes": TIME, "groups": {"novel": ["truck"]}}
    results = {name: fed(pred=name, **options).compute() for name in ("pred", "pred_b")}
    table = pe.table(results, metrics="PQ_novel", by="time")
    assert table.columns == ["PQ_novel", "PQ_novel day", "PQ_novel night"]
    night = results["pred_b"].slices["time"]["night"]
    assert table.rows[1].cells[2].mean == night.metrics["metrics/PQ_novel"]
    results["other"] = fed(**options | {"attributes": TIME | {1: {"time": "night"}}}).compute()
    with pytest.raises(pe.PanopticEvalError, match="values of 'time'"):
        pe.table(results, by="time")


@pytest.mark.parametrize(
    ("other", "column", "words"),
    [
        ({"truth": 9}, "PQ", "truth: 1-"),
        ({"merge_stuff": True}, "PQ", "merge_stuff: not set and merged"),
        ({"protocol": "panopticapi"}, "PQ", "protocol: default and panopticapi"),
        ({"size_edges": "1,2"}, "PQ_large", "sizes: 3.5,6.5 and 1,2"),
        ({"dilation_ratio": 0.5}, "PQ_boundary", "dilation: 0.02 and 0.5"),
        ({"groups": {"pets": ["dog"]}}, "PQ_pets", "groups: 1-"),
    ],
)
def test_results_that_are_not_comparable_are_refused_with_the_reason(other, column, words):
    options = {"metrics": "size,boundary", "groups": {"pets": ["cat"]}}
    results = {"a": cat_result(7, **options), "b": cat_result(7, **options | other)}
    with pytest.raises(pe.PanopticEvalError, match=f"a and b differ in {words}"):
        pe.table(results, metrics=column)
    if column != "PQ":  # the difference has no bearing on the usual columns
        assert len(pe.table(results).rows) == 2


def test_each_model_may_have_its_own_thresholds():
    table = pe.table({"a": cat_result(7), "b": cat_result(7, min_area=8)}, classes="cat")
    assert [row.cells[1].mean for row in table.rows] == [7 / 8, 0]


def test_a_result_of_format_1_joins_new_ones_of_its_truth():
    old = ROOT / "fixtures" / "stored" / "result-1.json"
    stored = json.loads(old.read_text())

    def with_segments(extra):
        classes = [row["id"] for row in stored["per_class"] for _ in range(row["tp"] + row["fn"])]
        entries = [seg(at, category) for at, category in enumerate(classes + extra, 1)]
        masks = [pe.Panoptic([[e["id"] for e in entries]], entries), pe.Panoptic([[0]], [])]
        metric = pe.PanopticQuality(stored["per_class"])
        metric.update(gt=masks, pred=masks)
        return metric.compute()

    table = pe.table({"old": old, "new": with_segments([])})
    assert [row.cells[0].mean for row in table.rows] == [stored["metrics"]["metrics/PQ"], 1]
    with pytest.raises(pe.PanopticEvalError, match=r"truth: 5 segments .* and 4 segments"):
        pe.table({"old": old, "new": with_segments([CAT])})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metrics", "mIoU"], "has no score 'mIoU'. It has PQ, "),
        (["--classes", "cow"], "No category is named 'cow'"),
        (["--by", "time"], "no slices of 'time'"),
        (["--group", "("], "not a regular expression"),
        (["--group", "a_b"], "finds no name in"),
        ([ROOT / "fixtures/demo/pred.json"], "not a result"),
    ],
)
def test_bad_requests_are_named(runs, options, words):
    done = run("table", *runs, *options)
    assert (done.exit_code, done.stdout) == (2, "") and words in done.stderr


def test_a_run_counts_once_and_is_never_replaced(runs, tmp_path):
    assert "given twice" in run("table", *runs, runs[0]).stderr
    before = runs[0].read_text()
    assert run("table", *runs, "-o", runs[0], "--force").exit_code == 2
    assert runs[0].read_text() == before
    assert run("table", *runs, "-o", tmp_path / "table.tex").exit_code == 0
    assert (tmp_path / "table.tex").read_text() == pe.table(runs).to_latex()
