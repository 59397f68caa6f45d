"""--baseline, --format github, --hide-truth and the pre-commit hook."""

import json
import shlex
import shutil

import pytest
import yaml

import panopticeval as pe
from tests.support import CAT, CATEGORIES, DEMO, DOG, ROOT, SKY, edit_json, run, seg, write_json

STALE = ([[1, 1, 2]], [seg(1, CAT, area=5), seg(2, SKY)])
SOUND = ([[1, 1, 2]], [seg(1, CAT), seg(2, SKY)])


def test_only_new_findings_fail_wherever_the_dataset_moves(tmp_path):
    old = write_json(tmp_path / "v1/gt.json", {5: STALE, 6: STALE}, CATEGORIES)
    edit_json(old, lambda d: d["images"][0].pop("width"))
    (tmp_path / "v1/gt/stray.png").touch()
    (baseline := tmp_path / "known.json").write_text(
        run("validate", old, "--json").stdout, "utf-16"
    )
    assert run("validate", old, "--baseline", baseline, "--strict").exit_code == 0

    new = write_json(tmp_path / "v2/gt.json", {4: SOUND, 5: STALE, 6: SOUND}, CATEGORIES)
    edit_json(new, lambda d: d["images"][1].pop("width"))
    (tmp_path / "v2/gt/stray.png").touch()
    result = pe.validate(new, baseline=baseline)
    assert (result.findings, result.known, result.fixed) == ([], 5, 1)

    write_json(new, {4: STALE, 5: STALE, 6: SOUND}, CATEGORIES)
    done = run("validate", new, "--baseline", baseline, "--json")
    assert done.exit_code == 1
    assert [(f["code"], f["image_id"]) for f in json.loads(done.stdout)["findings"]] == [
        ("PE207", 4)
    ]


def test_a_known_finding_excuses_only_one(tmp_path):
    gt = write_json(tmp_path / "gt.json", [SOUND], CATEGORIES)
    for name in ("b", "a"):
        pe.validate(gt).save(tmp_path / "known.json", overwrite=True)
        (tmp_path / "gt" / name).mkdir()
        (tmp_path / "gt" / name / "stray.png").touch()
    (finding,) = pe.validate(gt, baseline=tmp_path / "known.json").findings
    assert finding.file == str(tmp_path / "gt/a/stray.png")


@pytest.mark.parametrize("text", [None, "", "[]", '{"findings": [1]}'])
def test_a_baseline_that_is_none_stops_the_run(tmp_path, text):
    if text is not None:
        (tmp_path / "known.json").write_text(text)
    done = run("validate", DEMO / "gt.json", "--baseline", tmp_path / "known.json")
    assert done.exit_code == 2 and "known.json" in done.stderr


def test_github_gets_one_command_for_each_finding(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    kinds = [*CATEGORIES[::2], {"id": DOG, "name": "5%0A\n::error::x", "isthing": 1}]
    gt = write_json(tmp_path / "a,line=9%/gt.json", [STALE], kinds)
    edit_json(
        gt,
        lambda d: (d["images"][0].update(id="\r::x"), d["annotations"][0].update(image_id="\r::x")),
    )
    done = run("validate", gt, "--format", "github")
    error, notice, verdict = done.stdout.splitlines()
    assert error.startswith("::error title=PE207 wrong-area,file=a%2Cline=9%25/gt.json::")
    assert notice.startswith("::notice title=PE122") and "5%250A\\n" in notice
    assert done.exit_code == 1 and verdict.startswith("Failed")


def test_the_hook_runs_as_declared(monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    monkeypatch.chdir(DEMO)
    assert not hook["pass_filenames"]
    assert run(*shlex.split(hook["entry"])[1:], *hook["args"]).exit_code == 0


TRUTHS = [
    [SOUND, SOUND],
    [STALE, ([[0, 0, 0]], [])],
    [
        ([[7, 8, 9]], [seg(7, SKY), seg(8, SKY, iscrowd=1), seg(4, 999)]),
        ([[3, 3, 3]], [seg(3, DOG)]),
    ],
]


@pytest.mark.parametrize("form", [(), ("--json",), ("--format", "github")])
@pytest.mark.parametrize(
    ("pred", "status"),
    [([SOUND, SOUND], 0), ([([[1, 4]], [seg(1, 999)])], 1), ({8: SOUND}, 1)],
)
def test_no_output_depends_on_a_hidden_truths_segments(tmp_path, form, pred, status):
    pred, outputs = write_json(tmp_path / "pred.json", pred), set()
    for images in TRUTHS:
        gt = write_json(tmp_path / "gt.json", images, CATEGORIES)
        done = run("validate", gt, "--pred", pred, "--hide-truth", "--strict", *form)
        outputs.add((done.exit_code, done.stdout, done.stderr))
    assert [output[0] for output in outputs] == [status]


@pytest.mark.parametrize("damaged", ["gt.json", "gt/1.png"])
def test_a_hidden_truth_that_cannot_be_read_passes_nothing(tmp_path, damaged):
    gt = write_json(tmp_path / "gt.json", [SOUND], CATEGORIES)
    pred = write_json(tmp_path / "pred.json", [SOUND])
    (tmp_path / damaged).write_text("secret")
    with pytest.raises(pe.PanopticEvalError, match=r"^The truth cannot be read"):
        pe.validate(gt, pred, hide_truth=True)


def test_the_truths_masks_are_not_described_as_predictions(tmp_path):
    gt = write_json(tmp_path / "gt.json", [SOUND], CATEGORIES)
    pred = write_json(tmp_path / "pred.json", [([[1, 1, 2]], [])])
    shutil.rmtree(tmp_path / "pred")
    edit_json(pred, lambda d: d["annotations"][0].update(file_name="gt/1.png"))
    assert "covers 2 pixels" in run("validate", gt, "--pred", pred).stdout
    for submitted in (pred, gt):
        done = run("validate", gt, "--pred", submitted, "--hide-truth")
        assert (done.exit_code, done.stdout) == (2, "") and "a file of the truth" in done.stderr
