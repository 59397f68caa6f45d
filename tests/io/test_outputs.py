"""Ctrl-C, a full disk and a killed process lose nothing, and leave nothing that looks complete."""

import shutil
import signal
import subprocess
import sys

import pytest

import panopticeval as pe
from panopticeval.io.outputs import staged, write_text
from tests.io.killing import CASES
from tests.sample import IMAGES, Sample, contents
from tests.support import CATEGORIES, DEMO, ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Runs the CLI, and signals itself just before the given file operation.
SIGNALLED = """
import os, signal, sys
from panopticeval.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and nohup this one
number, event, skip = int(sys.argv.pop(1)), sys.argv.pop(1), [int(sys.argv.pop(1))]
def hook(name, arguments):
    if name == event and ".partial-" in str(arguments):
        skip[0] -= 1
        if skip[0] == -1:
            os.kill(os.getpid(), number)
sys.addaudithook(hook)
main()
"""
LIMITED = """
import resource, sys
from panopticeval.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)), resource.RLIM_INFINITY))
main()
"""
# While masks are written, and before the first, middle and last of the four final renames. The
# first rename of all moves a staging.
MOMENTS = [("open", 1), ("os.rename", 1), ("os.rename", 3), ("os.rename", 4)]


@pytest.fixture
def replace_old(tmp_path):
    """Run a script that repairs a dataset over an older output, in a folder of its own."""
    sample = Sample(tmp_path / "in")
    pe.repair(sample.gt, tmp_path / "warm.json")  # so that kernels are compiled
    out = tmp_path / "out" / "out.json"
    with pe.PanopticWriter(out, CATEGORIES) as writer:
        writer.add(pe.Panoptic(*IMAGES[2]), 9)

    def run(script, *arguments):
        command = [*arguments, "repair", sample.gt, out, "--force", "--workers=1"]
        return subprocess.run(
            [sys.executable, "-c", script, *map(str, command)], capture_output=True, text=True
        )

    return run, out, contents(out.parent)


@pytest.mark.parametrize("moment", MOMENTS)
def test_ctrl_c_restores_the_old_output(replace_old, moment):
    run, out, old = replace_old
    done = run(SIGNALLED, int(signal.SIGINT), *moment)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted.")
    assert contents(out.parent) == old
    assert len(list(out.parent.iterdir())) == 2


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGUSR1"])
def test_other_signals_clean_up_too(replace_old, name):
    run, out, old = replace_old
    number = getattr(signal, name)
    done = run(SIGNALLED, int(number), *MOMENTS[2])
    assert (done.returncode, done.stderr) == (-number, "")
    assert contents(out.parent) == old and len(list(out.parent.iterdir())) == 2


@pytest.mark.parametrize("case", CASES)
def test_a_signal_at_any_step_leaves_all_or_none_and_a_rerun_works(tmp_path, case):
    command = [sys.executable, "-m", "tests.io.killing", case, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("most_bytes", [10, 500], ids=["in a mask", "in the JSON"])
def test_a_full_disk_is_named_and_leaves_the_old_output(replace_old, most_bytes):
    run, out, old = replace_old
    done = run(LIMITED, most_bytes)
    assert (done.returncode, done.stderr) == (2, f"Error: {out}: File too large.\n")
    assert contents(out.parent) == old


def test_an_error_in_the_with_block_leaves_nothing(tmp_path):
    writer = pe.PanopticWriter(tmp_path / "out.json", CATEGORIES)
    with pytest.raises(KeyboardInterrupt), writer:
        writer.add(pe.Panoptic(*IMAGES[1]), 1)
        assert [path for path in tmp_path.iterdir() if path.name[0] != "."] == []
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_replaced_unless_asked(tmp_path):
    path = tmp_path / "out.json"
    with (
        pytest.raises(pe.PanopticEvalError, match="exists"),
        staged([path], overwrite=False) as (new,),
    ):
        new.write_text("mine")
        path.write_text("written meanwhile")
    assert path.read_text() == "written meanwhile"
    write_text(path, "asked", overwrite=True)
    assert contents(tmp_path) == {path.relative_to(tmp_path): b"asked"}


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.tex").write_text("")
    writer = pe.PanopticWriter(tmp_path / "out.json", CATEGORIES, overwrite=True)
    with pytest.raises(pe.PanopticEvalError, match="thesis"), writer:
        pass


def killed_before_the_json_arrives(replace_old):
    run, out, _ = replace_old
    assert run(SIGNALLED, int(signal.SIGKILL), *MOMENTS[-1]).returncode == -signal.SIGKILL
    assert not out.exists()
    return out


def test_what_was_edited_after_a_kill_is_not_undone(replace_old):
    out = killed_before_the_json_arrives(replace_old)
    (out.with_suffix("") / "1.png").write_bytes(b"retouched")
    with pytest.raises(pe.PanopticEvalError, match="never replaced"):
        pe.convert(DEMO / "gt.json", out, overwrite=True)
    assert {b"retouched", *replace_old[2].values()} <= set(contents(out.parent).values())


def test_a_copy_of_a_killed_runs_folder_does_not_touch_the_original(replace_old, tmp_path):
    out = killed_before_the_json_arrives(replace_old)
    before = contents(out.parent)
    copy = shutil.copytree(out.parent, tmp_path / "copy")
    shutil.rmtree(copy / "out")
    pe.convert(DEMO / "gt.json", copy / "out.json")
    assert contents(out.parent) == before and pe.validate(copy / "out.json").passed()
