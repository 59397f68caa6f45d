"""What only whole processes show: imports, the kernel cache, terminals and signals."""

import os
import select
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from panopticeval import __version__
from panopticeval.core.counting import _count_pairs
from tests.support import CAT, DEMO, ROOT, edit_json, seg, write_pair

SCORE = ["-m", "panopticeval", "score", DEMO / "gt.json", DEMO / "pred.json"]


def start(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
    )


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, out + err
    return out, err


def imported(*arguments, **variables):
    _, err = finish(start("-X", "importtime", *arguments, **variables))
    return {line.split("|")[-1].strip().split(".")[0] for line in err.splitlines()}


@pytest.mark.parametrize("arguments", [("-c", "import panopticeval"), ("-m", "panopticeval", "-h")])
def test_nothing_heavy_is_loaded_until_needed(arguments):
    assert imported(*arguments) & {"panopticeval", "numba", "pydantic", "numpy"} == {"panopticeval"}


def test_version():
    assert __version__ in finish(start("-m", "panopticeval", "--version"))[0]


def test_cold_starts_at_once_then_a_warm_and_a_damaged_cache(tmp_path):
    cold = [start(*SCORE, PANOPTICEVAL_CACHE_DIR=tmp_path) for _ in range(4)]
    outputs, errors = zip(*map(finish, cold), strict=True)
    assert len(set(outputs)) == 1 and "Compiling" in "".join(errors)
    assert imported(*SCORE, PANOPTICEVAL_CACHE_DIR=tmp_path) & {"llvmlite", "numba"} == {"llvmlite"}
    cached = next(tmp_path.iterdir())
    cached.write_bytes(cached.read_bytes()[:-9])
    out, err = finish(start(*SCORE, PANOPTICEVAL_CACHE_DIR=tmp_path))
    assert out == outputs[0] and "Compiling" in err
    assert finish(start(*SCORE, PANOPTICEVAL_CACHE_DIR=tmp_path)) == (out, "")


def test_nowhere_to_write_the_cache(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    out, _ = finish(start(*SCORE, PANOPTICEVAL_CACHE_DIR=tmp_path / "file" / "cache"))
    assert out == finish(start(*SCORE))[0]


def test_a_kernel_refuses_memory_that_it_would_misread():
    strided = np.zeros(8, np.int32)[::2]
    with pytest.raises(TypeError, match="contiguous"):
        _count_pairs(*[strided] * 6)


def test_bounds_checking_is_really_on():
    overrun = (
        "import numpy as np; from panopticeval.core.counting import _count_pairs as count;"
        "a = np.ones(1, int); count(a, a[:0], a, a, np.ones(4, int), np.ones((1, 3), int))"
    )
    assert "IndexError" in start("-c", overrun, NUMBA_BOUNDSCHECK=1).communicate()[1]


@pytest.mark.parametrize("mode", ["NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT"])
def test_kernels_bounds_checked_and_uncompiled(mode):
    out, _ = finish(
        start("-m", "pytest", "-q", "-m", "kernels", "-p", "no:cacheprovider", **{mode: 1})
    )
    assert " passed" in out


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_on_a_terminal_and_ctrl_c(tmp_path):
    noise = (np.random.default_rng(0).integers(1, 3, (300, 300)), [seg(1, CAT), seg(2, CAT)])
    files = write_pair(tmp_path, [noise], [noise])

    def repeat(document):
        first = document["annotations"][0]
        document["annotations"] = [{**first, "image_id": at} for at in range(50_000)]

    for path in files:
        edit_json(path, repeat)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "panopticeval", "score", *files, "-o", tmp_path / "out.json"]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    process = subprocess.Popen(
        command, stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    shown = b""
    try:
        while b"/50000" not in shown and select.select([screen], [], [], 60)[0]:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 130
    finally:
        process.kill()
    shown += os.read(screen, 1 << 16)
    assert b"Scoring" in shown and b"Interrupted" in shown and b"Traceback" not in shown
    assert not (tmp_path / "out.json").exists()


def test_an_upgrade_beneath_a_running_process_does_not_poison_the_cache(tmp_path):
    shutil.copytree(ROOT / "panopticeval", tmp_path / "panopticeval")
    source = tmp_path / "panopticeval" / "core" / "runs.py"
    new = source.read_text("utf-8")
    source.write_text(new.replace("ids[count] = ids[run]", "ids[count] = 7"), "utf-8")
    (tmp_path / "new.py").write_text(new, "utf-8")
    script = (
        f"import sys, shutil; sys.path.insert(0, {str(tmp_path)!r});"
        "from panopticeval.core.runs import Runs;"
        f"shutil.copy({str(tmp_path / 'new.py')!r}, {str(source)!r});"
        "runs = Runs.filled((1, 1), 5); print(runs.relabel(runs.ids).ids[0])"
    )
    printed = [finish(start("-Bc", script, PANOPTICEVAL_CACHE_DIR=tmp_path))[0] for _ in range(2)]
    assert printed == ["7\n", "5\n"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles_hangs_neither_side(tmp_path):
    script = """
import faulthandler, os, signal, threading, time
import numpy as np
from panopticeval.core import jit
from panopticeval.core.runs import runs_from_array
import panopticeval.core.jit.compiler

faulthandler.dump_traceback_later(40, exit=True)
threading.Thread(target=runs_from_array, args=(np.ones((2, 2), "i4"),)).start()
while not jit._lock.locked():
    time.sleep(0.001)
if not os.fork():
    signal.alarm(30)
    os._exit(len(runs_from_array(np.ones((3, 2), "i8")).ids))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert finish(start("-c", script, PANOPTICEVAL_CACHE_DIR=tmp_path))[0] == "3\n"
