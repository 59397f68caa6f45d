"""Every remedy names options that exist, and following it mends the case."""

import ast
import inspect
import logging
import re
import shlex
import shutil
import typing

import click
import numpy as np
import pytest

import panopticeval as pe
from panopticeval import adapters
from panopticeval.checks import remedies
from panopticeval.checks.findings import as_tuple
from panopticeval.checks.remedies import ANY_COMMAND, Option
from panopticeval.checks.rules import every_rule
from panopticeval.cli import cli
from tests.conversion_support import box, load, save, write_instances
from tests.formats.exports import export, write
from tests.support import (
    CASES,
    CAT,
    CATEGORIES,
    DOG,
    ROOT,
    SKY,
    edit_json,
    run,
    seg,
    write_json,
)

FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z-]*[a-z])(?: ([a-z][\w-]*))?")
CELLS = "--from label-maps --category cell"
DIVIDED = "--from label-maps --divisor 1000 --categories gt.json"


def case(name, pred=False):
    return f"cases/{name}/gt.json" + f" cases/{name}/pred.json" * pred


# What is printed, the command, and each remedy: options to add, or a command whose output to check.
REMEDIES = [
    ("PE103", "stats objects.json --from panoptic", "--from instances"),
    ("PE103", "score gt.json objects.json --pred-from panoptic", "--pred-from instances"),
    ("PE107", "score gt.json indices.json", "--pred-ids names"),
    ("PE113", f"validate {case('empty-bbox')}", "repair"),
    ("PE115", "validate twice.json", "repair"),
    ("PE202", f"validate {case('truth-listed-without-pixels')}", "repair"),
    ("PE206", "validate repeated.json", "repair"),
    ("PE207", f"validate {case('stale-area')}", "repair"),
    ("PE209", f"score {case('stuff-in-two-segments', True)}", "--merge-stuff"),
    ("PE209", "validate split.json", "repair --merge-stuff"),
    ("PE210", "score absurd.json gt.json --protocol panopticapi", "repair"),
    ("PE211", "stats moved.json", "--gt-dir gt"),
    ("PE211", "score gt.json moved.json", "--pred-dir gt"),
    ("PE211", "diff gt.json moved.json", "--new-dir gt"),
    ("PE211", "convert moved.json out.json", "--mask-dir gt"),
    ("PE216", "validate absurd.json", "repair"),
    ("PE224", f"validate {case('png-grey')}", "repair"),
    ("PE304", "stats splits.yaml", "--split train"),
    ("PE401", f"score {case('prediction-absent', True)}", "--missing empty", "--missing skip"),
    ("PE404", "score swapped.yaml swapped_pred.json", "--pred-ids raw", "--pred-ids names"),
    (
        "PE404",
        "stats divided --from label-maps --divisor 1000 --categories swapped.yaml",
        "--from-ids raw",
    ),
    ("PE602", "convert nested.json out.json --from instances --overlap order", "--overlap smaller"),
    ("PE606", "convert skies.json out.json --from instances", "--no-merge-stuff"),
    (
        "PE609",
        "convert results.json out.json --from instances --categories gt.json",
        "--images objects.json",
    ),
    ("PE611", "score gt.json weak.json --pred-from ultralytics", "--min-score 0.25"),
    ("PE622", "stats nested.json --from instances --overlap fail", "--overlap smaller"),
    ("PE624", "convert large.json out --to two-channel", "--to-ids contiguous"),
    (
        "PE625",
        "convert polygons.json out.json --from instances --categories gt.json",
        "--images objects.json",
    ),
    ("PE626", f"stats voided {DIVIDED}", "--void 9"),
    ("PE626", f"stats indexed {DIVIDED}", "--from-ids contiguous"),
    ("PE626", "score gt.json indexed --pred-from label-maps --divisor 1000", "--pred-ids names"),
    ("PE626", "score gt.json raw --pred-from yolo", "--pred-ids raw"),
    ("PE627", "stats bitmasks --from label-maps --category cell", "stats bitmasks --from bdd100k"),
    ("PE628", f"stats outlined {CELLS} --void 255 --images two.json", "--keep-images keep.txt"),
    ("PE629", f"stats blobs {CELLS}", "--binary connected", "--binary whole"),
    ("PE629", f"stats outlined {CELLS}", "--void 255", "--void 254"),
    ("PE629", f"stats bare {DIVIDED}", "--bare-stuff", "--no-bare-stuff"),
    ("PE629", "score gt.json tracked --pred-from yolo", "--track-ids", "--no-track-ids"),
    ("PE629", "stats mot --from step", "--categories mot.txt --things person"),
    (
        "PE608",
        f"convert crowd out.json {DIVIDED}",
        "--instance-zero object",
        "--instance-zero void",
    ),
    ("PE701", "score shifted.json shifted_pred.json", "--pred-ids names"),
    ("PE703", "score cells.json wide.json", "--background ground"),
    ("PE703", f"score small wide_maps {CELLS} --zero void", "--zero background"),
    ("PE704", "score crowds.json crowds.json", "--crowds objects"),
    ("PE705", "score video.json video.json", "--merge-stuff"),
    ("PE802", "score fold fold --protocol pannuke", "--attributes tissues.csv"),
    (
        "marked as a crowd",
        "stats cvat.json --from instances --stuff road",
        "--crowds objects",
        "--crowds keep",
    ),
    (
        "things or stuff",
        "stats crowd --divisor 1000 --categories unsaid.json",
        "--things all",
        "--stuff sky",
    ),
    ("beside", f"stats wells {CELLS}", "--suffix _masks"),
    ("where the classes are", "stats crowd --from label-maps", "--category cell"),
    (
        "does not list its",
        "stats voided --from label-maps --divisor 1000 --void 9",
        "--categories gt.json",
    ),
    ("lacks 'dog'", "stats gt.json --categories cat.txt", "--mapping only_cats.yaml"),
    ("is a folder", "stats bitmasks --from panoptic", "--from bdd100k"),
    ("PE103", "diff gt.json objects.json --new-from panoptic", "--new-from instances"),
    ("has no photographs", "convert gt.json out --for detectron2", "--image-dir photographs"),
    ("annotations is missing", "stats yolo/data.yaml --from panoptic", "--from yolo"),
    ("Choose one", "stats splits --from bdd100k", "--split val"),
    (
        "take their size",
        "stats raw --from yolo --categories gt.json --from-ids raw",
        "--image-dir small",
        "--images gt.json",
    ),
    (
        "truth's classes",
        "score blobs blobs --from label-maps --class-dir cats --categories gt.json",
        "--pred-class-dir cats",
    ),
    ("Void cannot be", f"stats crowd {DIVIDED} --void {CAT}", "--void 255"),
    ("exists", "convert gt.json gt_copy.json", "--force"),
]
ONLY_IN_PYTHON = {"axes"}
NOTHING_TO_MEND = {"PE601"}  # it only says which option governs a choice
NOTHING_TO_MEND |= {rule.code for rule in every_rule() if rule.code > "PE9"}  # see test_trainers.py


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("remedies")
    shutil.copytree(CASES, root / "cases")
    cvat = (ROOT / "fixtures/faults/cvat/instances_default.json").read_text()
    (root / "cvat.json").write_text(cvat.replace("occluded", "hidden"))  # without CVAT's mark

    def truth(name, ids, entries, categories=CATEGORIES, copies=1):
        return write_json(root / f"{name}.json", [(ids, entries)] * copies, categories)

    gt = truth("gt", [[1, 2]], [seg(1, CAT), seg(2, DOG)])
    pe.convert(gt, root / "objects.json", to_format="instances")
    pe.convert(gt, root / "gt_copy.json")
    shutil.copy(gt, root / "moved.json")
    truth("indices", [[1, 2]], [seg(1, 0), seg(2, 1)], None)
    edit_json(truth("twice", [[1]], [seg(1, CAT)]), lambda d: d["images"].extend(d["images"]))
    truth("repeated", [[1]], [seg(1, SKY), seg(1, SKY)])
    truth("split", [[1, 2]], [seg(1, SKY), seg(2, SKY)])
    truth("absurd", [[1, 2]], [seg(1, CAT, area=1e18, bbox=[9, 9, 9, 9]), seg(2, DOG)])
    truth("large", [[1]], [seg(1, 300)], [{"id": 300, "name": "a", "isthing": 1}])
    truth("two", [[1] * 4], [seg(1, CAT)], copies=2)
    truth("crowds", [[1, 2]], [seg(1, CAT, iscrowd=1), seg(2, DOG, iscrowd=1)])
    truth("cells", [[1, 0, 0, 0]], [seg(1, CAT)], CATEGORIES[:1])
    truth("wide", [[1, 1, 1, 1]], [seg(1, CAT)], None)
    named = [{"id": i, "name": name, "isthing": 1} for i, name in enumerate("abcd")]
    truth("swapped", [[1, 2]], [seg(1, 0), seg(2, 1)], named[:2])
    truth("swapped_pred", [[1, 2]], [seg(1, 0), seg(2, 1)], None)
    write(root / "swapped.yaml", "annotations: swapped.json\nnames: [b, a]")
    from_one = [category | {"id": category["id"] + 1} for category in named]
    truth("shifted", [[1, 2, 3]], [seg(i, i + 1) for i in (1, 2, 3)], from_one, 5)
    truth("shifted_pred", [[1, 2, 3]], [seg(i, i) for i in (1, 2, 3)], None, 5)
    write(root / "unsaid.json", [{"id": c["id"], "name": c["name"]} for c in CATEGORIES])
    write(root / "splits.yaml", "annotations: {train: gt.json, test: gt.json}")
    frames = [
        {"image_id": i, "file_name": f"{i}.png", "segments_info": [seg(i, SKY)]} for i in (1, 2)
    ]
    video = {"categories": CATEGORIES, "annotations": [{"video_id": "v", "annotations": frames}]}
    write(root / "video.json", video)
    write_instances(root / "nested.json", [(CAT, box(1, 1, 2, 2)), (DOG, box(0, 0, 4, 4))])
    write_instances(root / "skies.json", [(SKY, box(0, 0, 1, 1)), (SKY, box(3, 3, 4, 4))])
    write(root / "results.json", load(root / "objects.json")["annotations"])
    weak = [record | {"score": 0.01} for record in load(root / "results.json")]
    write(root / "weak.json", weak)
    square = {"image_id": 1, "category_id": CAT, "segmentation": [[0, 0, 2, 0, 2, 1, 0, 1]]}
    write(root / "polygons.json", [square])
    maps = {
        "divided/1": [[1, 1001]],
        "indexed/1": [[1001, 1002]],
        "voided/1": [[CAT * 1000 + 1, 9000]],
        "blobs/1": [[255, 0, 255]],
        "outlined/1": [[1, 255, 2, 0]],
        "bare/1": [[SKY, CAT * 1000 + 1]],
        "cats/1": [[CAT, 0, CAT]],
        "crowd/1": [[CAT * 1000, CAT * 1000 + 1]],
        "small/1": [[1, 0, 0, 0]],
        "wide_maps/1": [[1] * 4],
        "wells/a": [[7, 9]],
        "wells/a_masks": [[0, 1]],
    }
    for name, values in maps.items():
        save(root / f"{name}.tif", values, np.int32)
    bitmask = [[[35, 0, 0, 1], [35, 0, 0, 2]]]
    pictures = dict.fromkeys(("bitmasks/1", "splits/val/1", "splits/train/1"), bitmask)
    pictures |= {
        "mot/0002/000001": [[[4, 0, 1]]],
        "photographs/1": [[[9, 9, 9]] * 2],
        "video/v/1": [[[1, 0, 0]]],
        "video/v/2": [[[2, 0, 0]]],
    }
    for name, values in pictures.items():
        save(root / f"{name}.png", values)
    texts = {"keep.txt": "1", "cat.txt": "cat", "mot.txt": "a\nb\nc\nd\nperson"}
    texts |= {"raw/1.txt": f"{CAT} 0 1 0 0 0.5 0 0.5 1 0.4 0.99", "only_cats.yaml": "dog: null"}
    texts |= {"tracked/1.txt": "0 0 0 0.5 0 0.5 0.9 0.4 1"}
    for name, text in texts.items():
        write(root / name, text)
    write(root / "tissues.csv", "image_id,tissue\n0,Liver\n")
    (root / "fold").mkdir()
    np.save(root / "fold/masks.npy", np.eye(6)[:1].reshape(1, 1, 1, 6))
    np.save(root / "fold/types.npy", ["Moon"])
    export("yolo", root / "yolo")
    return root


def flags_of(name):
    command = cli.get_command(click.Context(cli), name)
    return {flag: p for p in command.params for flag in (*p.opts, *p.secondary_opts)}


def in_shell(words):
    done = run(*words)
    return done.exit_code == 0, done.output


def in_python(words, caplog):
    """The same call, with its flags as keywords."""
    command = cli.get_command(click.Context(cli), words[0])
    context = command.make_context(words[0], words[1:])
    given = [p for p in command.params if p.name in context.params]
    paths = [context.params[p.name] for p in given if isinstance(p, click.Argument)]
    keywords = {
        p.name.replace("force", "overwrite"): context.params[p.name]
        for p in given
        if isinstance(p, click.Option) and context.get_parameter_source(p.name).name != "DEFAULT"
    }
    caplog.clear()
    try:
        with caplog.at_level(logging.WARNING):
            result = getattr(pe, words[0])(*paths, **keywords)
    except pe.PanopticEvalError as error:
        return False, str(error)
    return True, caplog.text + "\n".join(map(str, getattr(result, "findings", ())))


@pytest.mark.parametrize("row", REMEDIES, ids=lambda row: f"{row[0]} {row[2]}")
@pytest.mark.parametrize("caller", ["shell", "python"])
def test_following_a_remedy_mends_the_case(inputs, tmp_path, monkeypatch, caplog, row, caller):
    monkeypatch.chdir(inputs)

    def call(line):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        words = [str(folder / w) if w in ("out", "out.json") else w for w in shlex.split(line)]
        return in_shell(words) if caller == "shell" else in_python(words, caplog)

    sign, command, *remedies = row
    name, dataset, *_ = command.split()
    _, message = call(command)
    assert sign in message
    own = re.sub(r"panopticeval [a-z][^.]*", "", message)  # without what names another command
    flags = {flag for flag, _ in FLAG.findall(own)}
    assert flags <= (flags_of(name).keys() if caller == "shell" else set())
    for remedy in remedies:
        if remedy.startswith("repair"):
            assert f"panopticeval {remedy}" in message
            run("repair", dataset, tmp_path / "mended.json", *remedy.split()[1:])
            mended = command.replace(dataset, shlex.quote(str(tmp_path / "mended.json")))
        else:
            for flag, _ in FLAG.findall(remedy):
                keyword = flags_of(name)[flag].name.replace("force", "overwrite")
                assert flag in message or (caller == "python" and f"{keyword}=" in message)
            mended = f"{command} {remedy}" if remedy.startswith("--") else remedy
        has_run, after = call(mended)
        assert has_run and sign not in after, after


def test_every_rule_that_advises_an_option_or_repair_has_a_case():
    advice = {rule.code: ANY_COMMAND.advice(as_tuple(rule.remedy)) for rule in every_rule()}
    advising = {code for code, text in advice.items() if re.search("--|panopticeval repair", text)}
    assert advising - NOTHING_TO_MEND <= {row[0] for row in REMEDIES}


@pytest.mark.parametrize(
    "line",
    ["validate D", "diff D D", "merge D D -o out.json", "split D out", "stats D", "score D D"],
)
def test_help_names_the_split_that_is_read_by_default(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "val.json", [([[1]], [seg(1, CAT)])], CATEGORIES)
    write(tmp_path / "data.yaml", "annotations: {train: absent.json, val: val.json}")
    name, *words = line.replace("D", "data.yaml").split()
    reads_all = "absent.json" in run(name, *words).output
    assert f"[default: {'all' if reads_all else 'val'}" in flags_of(name)["--split"].help


def test_every_flag_in_any_message_exists():
    options = {name: flags_of(name) for name in cli.list_commands(click.Context(cli))}
    known = {
        "--help",
        "--help-all",
        "--version",
        *(flag for flags in options.values() for flag in flags),
    }
    for path in (ROOT / "panopticeval").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and path.name not in ("calls.py", "remedies.py"):
                assert {flag for flag, _ in FLAG.findall(text)} <= known, path
                for name, flag in re.findall(r"panopticeval ([a-z]+) (--[a-z-]+)", text):
                    assert flag in options[name], path


def options_in_source():
    """Each `Option("keyword", ...)` with its place. A value that is computed counts as none."""
    for path in (ROOT / "panopticeval").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_option = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Option"
            if not is_option or not isinstance(node.args[0], ast.Constant):
                continue
            value = node.args[1] if node.args[1:] else None
            if isinstance(value, ast.Constant):
                value = value.value
            elif isinstance(value, ast.Name) and value.id.isupper():
                value = getattr(remedies, value.id, None)
            else:
                value = None
            yield f"{path.name}:{node.lineno}", Option(node.args[0].value, value)


def keywords_of(function):
    function = function.__init__ if inspect.isclass(function) else function
    function = inspect.unwrap(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield name
        elif str(parameter.annotation).startswith("Unpack["):
            yield from typing.get_type_hints(function.__globals__[parameter.annotation[7:-1]])


def test_every_option_in_the_source_is_a_keyword_and_a_flag_that_takes_its_value():
    functions = [getattr(pe, name) for name in pe.__all__]
    functions += [getattr(adapters, name) for name in adapters.__all__]
    keywords = {keyword for function in functions for keyword in keywords_of(function)}
    keywords |= {"batch_size", "dtype", "size"}  # of Checkpoint, whose module needs transformers
    commands = [flags_of(name) for name in cli.list_commands(click.Context(cli))]
    options = list(options_in_source())
    assert len(options) > 50
    for place, option in options:
        assert option.keyword in keywords, place
        if option == Option("rule", "maskdino"):  # val loads no model with a sigmoid head
            continue
        flags = [flags[option.flag] for flags in commands if option.flag in flags]
        assert flags or option.keyword in ONLY_IN_PYTHON, place
        assert not flags or any(takes(flag, option.value) for flag in flags), place


def takes(flag, value):
    if value is None:
        return True
    if flag.is_flag or isinstance(value, bool):
        return flag.is_flag and isinstance(value, bool)
    is_chosen = isinstance(flag.type, click.Choice) and isinstance(value, str)
    return value in flag.type.choices if is_chosen else True


def test_diff_advises_the_option_of_new_for_a_folder(tmp_path):
    old = write_json(tmp_path / "old.json", [([[1]], [seg(1, CAT)])], CATEGORIES)
    save(tmp_path / "new/1.png", [[1, 2]])
    said = run("diff", old, tmp_path / "new").output
    assert "--new-from semantic" in said and "--from semantic" not in said
