"""Polygons of many parts, and on huge images."""

import subprocess
import sys

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import panopticeval as pe
from tests.conversion_support import checked, load, write_instances
from tests.support import CAT, ROOT

# The limit is set after the imports, which reserve more address space on more cores.
CAPPED = """
import resource, sys, psutil, numba, panopticeval as pe
pe.convert
cap = psutil.Process().memory_info().vms + (2 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
pe.convert(sys.argv[1], sys.argv[2], "instances", workers=1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_two_small_triangles_on_a_huge_image(tmp_path):
    triangles = [[10, 10, 30, 10, 10, 30], [32000, 32000, 32020, 32000, 32000, 32020]]
    source = write_instances(tmp_path / "i.json", [(CAT, triangles)], shape=(32768, 32768))
    subprocess.run(
        [sys.executable, "-c", CAPPED, source, tmp_path / "p.json"], cwd=ROOT, check=True
    )
    (segment,) = load(tmp_path / "p.json")["annotations"][0]["segments_info"]
    assert segment["area"] == coco_mask.area(coco_mask.frPyObjects(triangles, 32768, 32768)).sum()


@pytest.mark.parametrize("count", [2, 40, 3000])
def test_parts_are_united_as_by_pycocotools_without_its_quadratic_merge(
    tmp_path, monkeypatch, count
):
    random = np.random.default_rng(count)
    corners = random.uniform(-5, 300, (count, 1, 2)) + random.uniform(0, 12, (count, 3, 2))
    parts = corners.reshape(count, 6).tolist()
    wanted = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(parts, 290, 300)))
    monkeypatch.delattr(coco_mask, "merge")
    source = write_instances(tmp_path / "i.json", [(CAT, []), (CAT, parts)], shape=(290, 300))
    ids, _ = checked(pe.convert(source, tmp_path / "p.json", "instances"))[1]
    assert np.array_equal(ids > 0, wanted)
