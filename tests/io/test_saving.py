"""Every kind of result is exported, and saves alike."""

import csv
import io
import json

import pytest

import panopticeval as pe
from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import Table
from tests.sample import Sample, contents
from tests.support import CAT, DEMO, seg, write_json

GT, PRED = DEMO / "gt.json", DEMO / "pred.json"
MAKERS = {
    "Result": lambda _: pe.score(GT, PRED),
    "Comparison": lambda _: pe.compare(GT, PRED, PRED),
    "Tuning": lambda _: pe.tune(GT, PRED),
    "Leaderboard": lambda _: pe.table({"model": pe.score(GT, PRED)}),
    "Validation": lambda _: pe.validate(GT),
    "Stats": lambda _: pe.stats(GT),
    "Repair": lambda folder: pe.repair(GT, folder / "copy.json"),
    "Conversion": lambda folder: pe.convert(GT, folder / "copy.json"),
    "Merge": lambda folder: pe.merge([GT], folder / "copy.json"),
    "Split": lambda folder: pe.split(GT, folder / "splits"),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_saves_its_json_and_replaces_nothing_unasked(name, tmp_path):
    result, path = MAKERS[name](tmp_path), tmp_path / "saved.json"
    assert type(result) is getattr(pe, name)
    result.save(path)
    assert json.loads(path.read_text()) == json.loads(result.to_json()) == result.to_dict()
    assert "documents_read" not in result.to_dict()
    with pytest.raises(pe.PanopticEvalError, match="exists"):
        result.save(path)
    with pytest.raises(pe.PanopticEvalError, match="must end in"):
        result.save(tmp_path / "saved.txt")


def savables(result):
    """It, and every result and table that its public attributes lead to."""
    if isinstance(result, Table):
        yield from (result, result.head(1))
        return
    if isinstance(result, Savable):
        yield result
    for name in (name for name in dir(result) if name[0] != "_"):
        try:
            value = getattr(result, name)
        except pe.PanopticEvalError:  # a stored result has no errors
            continue
        parts = value.values() if name == "splits" else [value]
        for part in parts:
            if isinstance(part, (Savable, Table)) or type(part).__name__ == "Errors":
                yield from savables(part)


def streamed(data, **options):
    dataset = pe.PanopticDataset(data)
    metric = pe.PanopticQuality(dataset, **options)
    for item in dataset:
        metric.update(pred=item.panoptic, image_id=item.image_id)
    return metric.compute()


SLICED = {"attributes": "light.csv", "by": "light"}
READERS = {
    "score": lambda: pe.score("data.yaml", "pred.json", **SLICED),
    "compare": lambda: pe.compare("data.yaml", "pred.json", "pred.json", **SLICED),
    "compare_results": lambda: pe.compare_results(*[READERS["score"]()] * 2),
    "table": lambda: pe.table({"model": READERS["score"]()}),
    "report": lambda: pe.write_report("data.yaml", "pred.json", output="page.html", **SLICED),
    "metric": lambda: streamed("data.yaml", **SLICED),
    "diff": lambda: pe.diff("data.yaml", "data.yaml", split="val", keep_images="light.csv"),
    "stats": lambda: pe.stats("data.yaml", split="all"),
    "validate": lambda: pe.validate("data.yaml"),
    "convert": lambda: pe.convert("data.yaml", "out"),
}


@pytest.mark.parametrize("name", READERS)
def test_no_result_or_table_is_saved_over_an_input(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Sample(tmp_path).add_train()
    rows = "1\n2\n" if name == "diff" else "image_id,light\n1,day\n2,night\n"
    (tmp_path / "light.csv").write_text(rows)
    result, before = READERS[name](), contents(tmp_path)
    for savable in savables(result):
        for path in ("gt.json", "train.json", "data.yaml", "gt/1.png", "light.csv"):
            with pytest.raises(pe.PanopticEvalError, match=r"is an input|must end in"):
                savable.save(path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_stored_result_is_an_input_of_what_is_made_from_it(tmp_path):
    pe.score(GT, PRED).save(stored := tmp_path / "run.json")
    result = pe.Result.load(stored)
    for made in (pe.compare_results(result, result), pe.table({"run": result})):
        with pytest.raises(pe.PanopticEvalError, match="is an input"):
            made.save(stored, overwrite=True)
    for _ in range(2):
        result.per_image.save(tmp_path / "images.csv", overwrite=True)


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(1)"])
def test_users_text_stays_text_in_every_csv(tmp_path, text):
    def dataset(name, ids):
        images = {text: (ids, [seg(1, CAT)])}
        return write_json(tmp_path / name, images, [{"id": CAT, "name": text, "isthing": 1}])

    gt, other = dataset("gt.json", [[1, 1, 1]]), dataset("other.json", [[1, 1, 0]])
    (tmp_path / "fields.csv").write_text(f"image_id,{text}\n{text},{text}\n")
    result = pe.score(gt, other, attributes=tmp_path / "fields.csv", by=text)
    made = [pe.compare_results(result, result), pe.diff(gt, other)]
    made.append(pe.table({text: result}, classes="all"))
    texts = [savable.to_csv() for one in made for savable in savables(one)]
    rows = [row for own in texts for row in csv.reader(io.StringIO(own))]
    assert ["image_id", "pq", f"'{text}"] in rows and ["Model", "PQ", f"'{text}"] in rows
    assert not [cell for row in rows for cell in row if cell.startswith(text)]
