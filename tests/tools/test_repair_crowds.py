import panopticeval as pe
from tests.support import CATEGORIES, SKY, read_images, seg, write_json


def test_merging_stuff_leaves_a_crowd_apart(tmp_path):
    """A crowd is not scored, so to join it would change the truth."""
    entries = [seg(1, SKY), seg(2, SKY, iscrowd=1), seg(3, SKY)]
    truth = write_json(tmp_path / "gt.json", [([[1, 2, 3]], entries)], CATEGORIES)
    pe.repair(truth, tmp_path / "out.json", merge_stuff=True)
    ids, repaired = read_images(tmp_path / "out.json")[1]
    assert ids.tolist() == [[1, 2, 1]]
    assert [(entry["id"], entry["iscrowd"]) for entry in repaired] == [(1, 0), (2, 1)]
