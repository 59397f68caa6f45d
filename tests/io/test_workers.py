"""Worker processes: the same answers, and a clean end whatever is killed."""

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
# Tells whether workers start, and makes small files as worth dividing as large ones.
WATCHING = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from panopticeval.data import batches
from panopticeval.formats.coco_panoptic import regular
from panopticeval.io import processes, workers
regular.PIECE_BYTES = 500
batches._REPAYING_IMAGES = workers.Repaying(10, 10)
start = processes.Processes.start
def watched(self, work, count, fork):
    started = start(self, work, count, fork=fork)
    how = "fork" if fork else "spawn"
    print(how if started else "failure", work.func.__name__, file=sys.stderr)
    return started
processes.Processes.start = watched
"""
MAIN = "from panopticeval.cli import main; main()"
A_THREAD = (
    "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
)
STARTS = {"fork": MAIN, "spawn": A_THREAD + MAIN}  # a command beside another thread cannot fork
each_start = pytest.mark.parametrize("start", [pytest.param("fork", marks=on_linux), "spawn"])


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def files(tmp_path):
    rng, entries = np.random.default_rng(0), [seg(1, CAT), seg(2, CAT), seg(3, SKY)]
    truths = rng.integers(0, 4, (200, 9, 9))
    guesses = np.where(rng.random(truths.shape) < 0.3, rng.integers(0, 4, truths.shape), truths)
    return write_pair(tmp_path, *([(ids, entries) for ids in side] for side in (truths, guesses)))


@each_start
@pytest.mark.parametrize(
    ("command", "damaged"),
    [("score", False), ("score", True), ("validate", True), ("stats", False)],
)
def test_processes_change_no_digit_and_no_finding(files, start, command, damaged):
    if damaged:
        (files[0].with_suffix("") / "77.png").unlink()
        edit_json(files[0], lambda d: d["annotations"][150]["segments_info"][0].update(id="x"))
    own = [files[1], "--metrics", "boundary"] if command == "score" else []
    arguments = [command, files[0], *own, "--json", "--workers"]
    alone, apart = (python(WATCHING + STARTS[start], *arguments, workers) for workers in (1, 2))
    assert f"{start} read_piece" in apart.stderr and start not in alone.stderr
    assert (f"{start} _do" in apart.stderr) == (command != "stats")  # which needs no lock
    assert (apart.returncode, apart.stdout) == (alone.returncode, alone.stdout)
    assert bool(alone.returncode) == damaged
    if command == "score" and not damaged:
        assert json.loads(apart.stdout) == pe.score(*files, metrics="boundary").to_dict()


@each_start
@pytest.mark.parametrize(
    "command",
    [
        "convert GT a.json",
        "convert GT a.json --to instances",
        "convert GT a --to two-channel",
        "convert GT a --to semantic",
        "convert GT a --for detectron2",
        "repair GT a.json",
        "merge GT GT -o a.json",
        "split GT a",
        "render GT -o a --limit 20",
    ],
)
def test_processes_write_the_same_files(files, tmp_path, start, command):
    edit_json(files[0], lambda d: d["annotations"][9]["segments_info"][0].update(note="é", area=1))

    def written(script, workers):
        folder = tmp_path / str(workers)
        folder.mkdir()
        arguments = [files[0] if word == "GT" else word for word in command.split()]
        script = f"{script}\nos.chdir({str(folder)!r})\n{STARTS[start]}"
        done = python(script, *arguments, "--workers", workers)
        assert done.returncode == 0, done.stderr
        assert (f"{start} _do" in done.stderr) == (workers > 1)
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    from_here = "import os, sys; sys.path.insert(0, os.getcwd())\n"
    assert written(from_here, 1) == written(from_here + WATCHING, 2) != {}


CALL = """
import panopticeval
print("once")
print(panopticeval.score(*sys.argv[1:], metrics="boundary", workers=2).pq)
"""


def test_a_call_spawns_without_running_the_script_again_or_importing_from_its_folder(files):
    folder = files[0].parent
    (folder / "pickle.py").write_text("raise SystemExit")
    (folder / "scripts").mkdir()
    (folder / "scripts/unguarded.py").write_text(WATCHING + CALL)
    command = [sys.executable, "scripts/unguarded.py", "gt.json", "pred.json"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
    assert "spawn _do" in done.stderr and "fork" not in done.stderr
    assert done.stdout.split() == ["once", str(pe.score(*files).pq)]


@pytest.mark.parametrize(
    ("cause", "tries"),
    [
        ("sys.frozen = True", False),
        ("sys.executable = '/usr/bin/uwsgi'", False),
        (
            "from PIL import Image; Image.register_open('HEIF', lambda *_: 0, lambda _: False)",
            False,
        ),
        ("sys.executable = '/absent/python'", True),
        ("processes.IDENTITY = b'another version'", True),
    ],
)
def test_threads_do_the_work_where_no_like_python_starts(files, cause, tries):
    done = python(WATCHING + cause + CALL, *files)
    assert "spawn" not in done.stderr and ("failure" in done.stderr) == tries
    assert done.stdout.split() == ["once", str(pe.score(*files).pq)]


@on_linux
def test_a_command_forks_though_a_job_script_asks_for_blas_threads(files, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    counting = "import os; os.register_at_fork(after_in_parent=lambda: os.write(2, b'<fork>'))\n"
    done = python(counting + MAIN, "validate", files[0], "--workers", 2)
    assert done.stderr.count("<fork>") == 2


def test_workers_for_json_start_without_numpy():
    script = "import sys, panopticeval.io.serving, panopticeval.formats.coco_panoptic.pieces\n"
    loaded = python(script + "print(*sys.modules)").stdout.split()
    assert "msgspec" in loaded and "numpy" not in loaded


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
@each_start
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
def test_an_end_by_signal_leaves_no_process_and_no_result(
    tmp_path, start, victim, sent, status, said
):
    noise = (np.random.default_rng(0).integers(1, 3, (1000, 1000)), [seg(1, CAT), seg(2, CAT)])
    files = write_pair(tmp_path, [noise], [noise])

    def repeat(document):  # minutes of work
        first = document["annotations"][0]
        document["annotations"] = [{**first, "image_id": at} for at in range(15_000)]

    for path in files:
        edit_json(path, repeat)
    before = set(tmp_path.iterdir())
    options = ["--metrics", "boundary", "--workers", "2", "-o", tmp_path / "out.json"]
    telling = WATCHING.replace("regular.PIECE_BYTES = 500", "")
    parent = psutil.Popen(
        [sys.executable, "-c", telling + STARTS[start], "score", *files, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        start_new_session=True,
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert parent.stderr.readline() == f"{start} _do\n"
        workers = parent.children()
        target = {"group": -parent.pid, "parent": parent.pid, "worker": workers[1].pid}[victim]
        os.kill(target, getattr(signal, sent))
        out, err = parent.communicate(timeout=20)
    except BaseException:
        os.killpg(parent.pid, signal.SIGKILL)
        raise
    assert (parent.returncode, out) == (status, "") and said in err and "Traceback" not in err
    deadline = time.monotonic() + 20 * (status == -9)  # orphans stop at their next image
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert set(tmp_path.iterdir()) == before
