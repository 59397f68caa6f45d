"""Scoring on a real Dask cluster of processes, on loopback."""

import os
import signal

import pytest

import panopticeval as pe
from tests.support import DEMO, read_images, write_pair

distributed = pytest.importorskip("distributed")


def test_a_worker_killed_in_mid_run_changes_no_bit(tmp_path):
    sides = [list(read_images(DEMO / name).values()) * 8 for name in ("gt.json", "pred.json")]
    files = write_pair(tmp_path, *sides, pe.PanopticDataset(DEMO / "gt.json").categories)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]
        killed_at = []

        def kill_one(done, total):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)
                killed_at.append(done / total)

        there = pe.score(
            *files, metrics="boundary", executor=client.get_executor(), progress=kill_one
        )
    assert killed_at[0] < 0.5
    assert there == pe.score(*files, metrics="boundary")
