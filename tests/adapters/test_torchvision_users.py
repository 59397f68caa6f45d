"""LibreYOLO and timm. The checks are in with_torchvision.py."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT


def test_libreyolo_and_timm(tmp_path):
    pytest.importorskip("transformers")
    pytest.importorskip("libreyolo")
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "tests.adapters.with_torchvision"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
