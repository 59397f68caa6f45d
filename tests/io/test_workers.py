"""A command's worker processes: the same answers, and a clean end whatever is killed."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import panopticeval as pe
from tests.support import CAT, DEMO, ROOT, SKY, edit_json, seg, write_pair

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="commands fork only on Linux")
# Counts the forks, and makes small files as worth dividing as large ones.
COUNTING = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.register_at_fork(before=lambda: print("fork", file=sys.stderr))
from panopticeval.formats.coco_panoptic import regular
regular.PIECE_BYTES = 500
"""
COMMAND = COUNTING + "from panopticeval.cli import main; main()"


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300)


@pytest.fixture
def files(tmp_path):
    rng, entries = np.random.default_rng(0), [seg(1, CAT), seg(2, CAT), seg(3, SKY)]
    truths = rng.integers(0, 4, (200, 9, 9))
    guesses = np.where(rng.random(truths.shape) < 0.3, rng.integers(0, 4, truths.shape), truths)
    return write_pair(tmp_path, *([(ids, entries) for ids in side] for side in (truths, guesses)))


@on_linux
@pytest.mark.parametrize(
    ("command", "damaged"),
    [("score", False), ("score", True), ("validate", True), ("stats", False)],
)
def test_processes_change_no_digit_and_no_finding(files, command, damaged):
    if damaged:
        (files[0].with_suffix("") / "77.png").unlink()
        edit_json(files[0], lambda d: d["annotations"][150]["segments_info"][0].update(id="x"))
    arguments = [command, *files[: 1 + (command == "score")], "--json", "--workers"]
    alone, forked = (python(COMMAND, *arguments, workers) for workers in (1, 3))
    assert "fork\n" in forked.stderr and "fork\n" not in alone.stderr
    assert (forked.returncode, forked.stdout) == (alone.returncode, alone.stdout)
    assert bool(alone.returncode) == damaged
    if command == "score" and not damaged:
        assert json.loads(forked.stdout) == pe.score(*files, workers=2).to_dict()


@on_linux
@pytest.mark.parametrize(
    ("to", "name"), [("panoptic", "a.json"), ("instances", "a.json"), ("two-channel", "a")]
)
def test_processes_write_the_same_files(files, tmp_path, to, name):
    def written(workers):
        folder = tmp_path / str(workers)
        done = python(COMMAND, "convert", files[0], folder / name, "--to", to, "--workers", workers)
        assert done.returncode == 0 and ("fork\n" in done.stderr) == (workers > 1), done.stderr
        return {path.name: path.read_bytes() for path in folder.rglob("*.*")}

    assert written(1) == written(3) != {}


@on_linux
@pytest.mark.parametrize(
    "script",
    [
        "import panopticeval; panopticeval.score(*sys.argv[2:4], workers=2)",
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "from panopticeval.cli import main; main()",
        "import multiprocessing; multiprocessing.current_process().daemon = True\n"
        "from panopticeval.cli import main; main()",
    ],
    ids=["a library call", "a command beside another thread", "a command in a pool's worker"],
)
def test_who_never_forks(files, script):
    done = python(COUNTING + script, "score", *files, "--workers", 2)
    assert done.returncode == 0 and "fork\n" not in done.stderr


def test_default_scoring_leaves_slow_imports_alone():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from panopticeval.cli import main; main()"
    )
    pe.score(DEMO / "gt.json", DEMO / "pred.json")  # compiling would import them
    loaded = set(python(script, "score", DEMO / "gt.json", DEMO / "pred.json").stdout.split())
    loaded -= set(python("import numpy, sys; print(*sys.modules)").stdout.split())  # 1.26 loads ma
    assert "msgspec" in loaded and not loaded & {"pydantic", "numpy.ma", "PIL", "yaml", "jinja2"}


@on_linux
@pytest.mark.parametrize(
    ("victim", "sent", "status", "said"),
    [
        ("group", "SIGINT", 130, "Interrupted"),
        ("parent", "SIGTERM", -15, ""),
        ("parent", "SIGKILL", -9, ""),
        ("worker", "SIGKILL", 2, "A worker process ended early (Killed)"),
        ("worker", "SIGTERM", 2, "A worker process ended early (Terminated)"),
    ],
)
def test_an_end_by_signal_leaves_no_process_and_no_result(tmp_path, victim, sent, status, said):
    noise = (np.random.default_rng(0).integers(1, 3, (1000, 1000)), [seg(1, CAT), seg(2, CAT)])
    files = write_pair(tmp_path, [noise], [noise])

    def repeat(document):  # minutes of work
        first = document["annotations"][0]
        document["annotations"] = [{**first, "image_id": at} for at in range(15_000)]

    for path in files:
        edit_json(path, repeat)
    before = set(tmp_path.iterdir())
    arguments = ["score", *files, "--workers", "2", "-o", tmp_path / "out.json"]
    parent = psutil.Popen(
        [sys.executable, "-m", "panopticeval", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        start_new_session=True,
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while len(workers := parent.children()) < 2:
            assert parent.poll() is None, parent.communicate()
            time.sleep(0.02)
        target = {"group": -parent.pid, "parent": parent.pid, "worker": workers[1].pid}[victim]
        os.kill(target, getattr(signal, sent))
        out, err = parent.communicate(timeout=20)  # the pipes close with the last worker
    except BaseException:
        os.killpg(parent.pid, signal.SIGKILL)
        raise
    assert (parent.returncode, out) == (status, "") and said in err and "Traceback" not in err
    assert status == -9 or not any(worker.is_running() for worker in workers)
    assert set(tmp_path.iterdir()) == before
