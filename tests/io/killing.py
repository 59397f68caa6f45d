"""Signal a writing call before each of its steps on the disk: python -m tests.io.killing CASE DIR

A process of its own, which can fork for every step and so imports only once.
"""

import itertools
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

import panopticeval as pe
from panopticeval.io.renames import MARKER
from tests.sample import IMAGES, contents
from tests.support import CATEGORIES, write_json

OLD, NEW = Path("../old.json"), Path("../new.json")


def maps(source, force):
    pe.convert(source, "maps", to_format="semantic", overwrite=force, workers=1)


def maps_among_other_files():
    maps(OLD, False)
    Path("maps/notes.txt").write_text("mine")


def added_split():
    pe.convert(NEW, "val.json", data_yaml="data.yaml", workers=1)


def split(source, ratios):
    pe.split(source, "out", ratios=ratios, twins=False, overwrite=True, workers=1)


# What makes the earlier state; the call; and the file or folder by which a user finds its output.
CASES = {
    "maps": (lambda: maps(OLD, False), lambda: maps(NEW, True), "maps"),
    "maps among other files": (maps_among_other_files, lambda: maps(NEW, True), "maps"),
    "a new split in a data.yaml": (
        lambda: pe.convert(OLD, "train.json", data_yaml="data.yaml", split="train", workers=1),
        added_split,
        "data.yaml",
    ),
    "fewer splits": (
        lambda: split(OLD, "train=0.5,test=0.5"),
        lambda: split(NEW, "train=1"),
        "out/train.json",
    ),
}


def visible():
    return {path: data for path, data in contents(Path()).items() if ".partial-" not in str(path)}


def finished_despite(number, step, call):
    """Whether `call` had fewer steps. Otherwise it got the signal there, and at every later one."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def hook(event, arguments):
            is_step = event in ("os.rename", "os.remove", "shutil.rmtree")
            if is_step and next(steps) >= step:
                os.kill(os.getpid(), number)

        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(hook)
        try:
            call()
        except KeyboardInterrupt:
            os._exit(130)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 130, -number), status
    return status == 0


def check_after_kill(found_by, old, new):
    """What a user finds is the old output or the new one; or it is absent, or marked."""
    left, entry = visible(), Path(found_by)
    assert all(
        path in left for path in old if path.name == "notes.txt" or path == Path("data.yaml")
    )
    if not entry.exists() or (entry / MARKER).exists():
        return
    if entry.is_dir():
        assert left in (old, new)
        return
    state = old if left[entry] == old[entry] else new
    masks = entry.with_suffix("") if entry.suffix == ".json" else Path()
    assert all(left.get(path) == state[path] for path in state if path.is_relative_to(masks))


def main(case, folder):
    logging.disable(logging.WARNING)
    prepare, call, found_by = CASES[case]
    write_json(folder / OLD.name, {1: IMAGES[1], 2: IMAGES[2]}, CATEGORIES)
    write_json(folder / NEW.name, {2: IMAGES[1], 3: IMAGES[2]}, CATEGORIES)
    (folder / "start").mkdir()
    os.chdir(folder / "start")
    prepare()
    old = visible()
    os.chdir(shutil.copytree(folder / "start", folder / "end"))
    call()
    new = visible()
    for number in (signal.SIGKILL, signal.SIGHUP, signal.SIGINT):
        for step in itertools.count():
            os.chdir(shutil.copytree(folder / "start", folder / f"{number}-{step}"))
            if finished_despite(number, step, call):
                assert step > 4
                break
            print(number.name, "at step", step, file=sys.stderr)
            if number != signal.SIGKILL:
                assert contents(Path()) in (old, new)
                assert not list(Path().rglob("*.partial-*"))
                continue
            check_after_kill(found_by, old, new)
            if visible() != new:
                call()
            assert visible() == new


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
