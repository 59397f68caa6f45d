"""The kernel cache: its key, whom it trusts, and what happens where it cannot be used."""

import os
import pickle
import platform
import re
import sys

import llvmlite
import numpy as np
import pytest

from panopticeval.core import jit
from panopticeval.core.jit import cache, compiler, loader
from tests.core.test_processes import SCORE, finish, start

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
VALUES = np.arange(1000)
FACTOR = 3


def total(values):
    found = 0
    for value in range(len(values)):
        found += FACTOR * values[value]
    return found


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PANOPTICEVAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def built(sources=(b"source",)):
    kernel = loader.build(total, ((VALUES.dtype, 1, True),), list(sources)).unchecked
    assert kernel(VALUES) == 3 * VALUES.sum()
    return kernel


def key(sources=(b"source",), facts="facts"):
    return cache.path_of(total, list(sources), facts).name


def test_the_key_covers_all_that_changes_the_code(monkeypatch):
    keys = [key(), key(sources=[b"edited"]), key(facts="another CPU")]
    for name in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_OPT"):
        monkeypatch.setenv(name, "0")
        keys.append(key())
    for owner, name in ((np, "__version__"), (llvmlite, "__version__"), (total, "FACTOR")):
        monkeypatch.setitem(getattr(owner, "__globals__", vars(owner)), name, 4)
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_each_host_and_type_has_its_own_file(folder, monkeypatch):
    built()
    loader.build(total, ((np.dtype("i4"), 1, True),), [b"source"])
    triple, _, features = loader._host()
    monkeypatch.setattr(loader, "_host", lambda: (triple, "generic", features))
    built()
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("name", ["NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER"])
def test_the_key_leaves_out_what_differs_for_each_job(monkeypatch, name):
    before = key()
    monkeypatch.setenv(name, "7")
    assert key() == before


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")
@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": 0}])
def test_numbas_choice_of_cpu_reaches_the_cached_code(tmp_path, setting):
    script = """
import numpy as np, llvmlite.binding as llvm
from panopticeval.core.runs import runs_from_array
emit = llvm.TargetMachine.emit_object
llvm.TargetMachine.emit_object = lambda m, ir: print(m.emit_assembly(ir.clone())) or emit(m, ir)
runs_from_array(np.ones((2, 2), "i4"))
"""
    assembly, _ = finish(start("-c", script, PANOPTICEVAL_CACHE_DIR=tmp_path, **setting))
    assert "panopticeval_kernel" in assembly
    assert not re.search(r"^\s+v[a-z]|%[yz]mm", assembly, re.MULTILINE)


@posix
def test_nothing_is_loaded_that_others_can_write(folder, caplog):
    umask = os.umask(0)
    try:
        built()
    finally:
        os.umask(umask)
    (path,) = folder.iterdir()
    for shared, mode in ((folder, 0o770), (folder, 0o1777), (path, 0o664), (path, 0o646)):
        assert cache.read(path)
        before = shared.stat().st_mode
        shared.chmod(mode)
        assert cache.read(path) is None
        shared.chmod(before)
    path.unlink()
    folder.chmod(0o777)
    built()
    assert not list(folder.iterdir()) and "others can write" in caplog.text


@posix
def test_nothing_is_loaded_that_another_user_owns(folder, monkeypatch):
    built()
    (path,) = folder.iterdir()
    if os.geteuid():
        monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    else:
        os.chown(path, 12345, -1)
    assert cache.read(path) is None


def test_the_latest_build_takes_only_the_arrays_that_it_was_built_for(folder):
    kernel = jit.kernel(total)
    unaligned = np.frombuffer(b"\0" + VALUES.tobytes(), VALUES.dtype, offset=1)
    swapped = VALUES.astype(VALUES.dtype.newbyteorder())
    for misfit in (VALUES[::2], unaligned, swapped, VALUES.tolist(), None):
        assert kernel(VALUES) == 3 * VALUES.sum()
        with pytest.raises(TypeError, match="contiguous"):
            kernel(misfit)
    for other in (VALUES.astype("i2"), pickle.loads(pickle.dumps(VALUES)), VALUES.view(np.memmap)):
        assert kernel(other) == kernel(other) == kernel(VALUES) == 3 * VALUES.sum()
    checked = loader.build(total, ((VALUES.dtype, 1, True),), [b"source"]).checked
    assert (checked(VALUES), checked(VALUES[None])) == (3 * VALUES.sum(), jit.MISFIT)


def test_one_kernels_file_cannot_stand_in_for_anothers(folder):
    built()
    (path,) = folder.iterdir()
    assert cache.read(path) and cache.read(path.rename(folder / "other.o")) is None


@pytest.mark.parametrize("doubt", ["layout", "settings file", "no source"])
def test_in_doubt_a_kernel_is_an_ordinary_numba_function(folder, monkeypatch, doubt):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(loader, "_can_load", loader._can_load.__wrapped__)
    if doubt == "layout":
        monkeypatch.setattr(jit, "DTYPE", jit.DTYPE + 1)
    if doubt == "settings file":
        (folder.parent / ".numba_config.yaml").touch()
    kernel = built([b"" if doubt == "no source" else b"source"])
    assert kernel.py_func is total and not folder.exists()


def test_so_it_is_where_our_wrapper_no_longer_compiles(folder, monkeypatch):
    monkeypatch.setattr(compiler, "_view", None)
    with pytest.warns(RuntimeWarning, match="compiles it again"):
        assert built().py_func is total


def refusal(process):
    _, err = process.communicate(timeout=600)
    assert process.returncode == 2 and "Traceback" not in err, err
    assert "Numba cannot start" in err and "NUMBA_DISABLE_JIT=1" in err
    return err


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_a_broken_numba_gets_a_message(tmp_path, package):
    (tmp_path / f"{package}.py").write_text("raise ImportError('needs an older NumPy')")
    process = start(*SCORE, PYTHONPATH=tmp_path, PANOPTICEVAL_CACHE_DIR=tmp_path)
    assert "older NumPy" in refusal(process)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_where_executable_memory_is_forbidden():
    """As under systemd's MemoryDenyWriteExecute; before Linux 6.3, by failing llvmlite's probe."""
    script = """
import ctypes, sys
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE
    from llvmlite.binding import ffi
    ffi.lib.LLVMPY_TryAllocateExecutableMemory = lambda: 13
from panopticeval.cli import main
main()
"""
    scored, _ = finish(start(*SCORE))  # and fills the cache
    assert "executable memory" in refusal(start("-c", script, *SCORE[2:]))
    assert finish(start("-c", script, *SCORE[2:], NUMBA_DISABLE_JIT=1))[0] == scored
