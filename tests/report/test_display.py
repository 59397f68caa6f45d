"""Results show themselves through hooks, however they were obtained."""

import pickle
import subprocess
import sys

import panopticeval as pe
from tests.support import DEMO

SHOW = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    result, stats, panoptic = pickle.load(file)
shown = [str(result), result._repr_html_(), result.per_image._repr_html_(), stats.to_html()]
with open(sys.argv[1], "wb") as file:
    pickle.dump([*shown, panoptic._repr_png_()], file)
"""


def test_unpickled_results_show_themselves_in_a_process_that_imported_nothing(tmp_path):
    result = pe.score(DEMO / "gt.json", DEMO / "pred.json")
    stats = pe.stats(DEMO / "gt.json")
    panoptic = pe.Panoptic([[1, 0]], [{"id": 1, "category_id": 1}])
    path = tmp_path / "results.pickle"
    path.write_bytes(pickle.dumps((result, stats, panoptic)))
    subprocess.run([sys.executable, "-c", SHOW, path], check=True)
    shown = [str(result), result._repr_html_(), result.per_image._repr_html_(), stats.to_html()]
    assert pickle.loads(path.read_bytes()) == [*shown, panoptic._repr_png_()]
