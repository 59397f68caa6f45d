"""Ctrl-C, a full disk and a killed process lose nothing, and leave nothing that looks complete."""

import signal
import subprocess
import sys

import pytest

import panopticeval as pe
from panopticeval.io.outputs import staged, write_text
from tests.sample import IMAGES, Sample, contents
from tests.support import CATEGORIES

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Runs the CLI, and signals itself just before the given file operation.
SIGNALLED = """
import os, signal, sys
from panopticeval.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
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
# While masks are written, and before the first, middle and last of the five final renames.
MOMENTS = [("open", 1), ("os.rename", 0), ("os.rename", 2), ("os.rename", 4)]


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


@pytest.mark.parametrize("moment", MOMENTS[::2])
def test_sigterm_cleans_up_too(replace_old, moment):
    run, out, old = replace_old
    done = run(SIGNALLED, int(signal.SIGTERM), *moment)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, "")
    assert contents(out.parent) == old and len(list(out.parent.iterdir())) == 2


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_process_leaves_the_old_output_or_no_json(replace_old, moment):
    run, out, old = replace_old
    assert run(SIGNALLED, int(signal.SIGKILL), *moment).returncode == -signal.SIGKILL
    left = contents(out.parent)
    assert set(old.values()) <= set(left.values())
    if out.exists():
        assert {path: data for path, data in left.items() if str(path)[0] != "."} == old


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
