"""Count wrong areas and boxes of a panoptic JSON, the way a script with Pillow and NumPy does."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def wrong_entries(path: Path) -> int:
    wrong = 0
    for annotation in json.loads(path.read_text())["annotations"]:
        rgb = np.asarray(Image.open(path.with_suffix("") / annotation["file_name"]), np.int32)
        ids = rgb[..., 0] + 256 * rgb[..., 1] + 65536 * rgb[..., 2]
        for entry in annotation["segments_info"]:
            mask = ids == entry["id"]
            xs, ys = (np.flatnonzero(mask.any(axis)) for axis in (0, 1))
            box = [xs[0], ys[0], xs[-1] - xs[0] + 1, ys[-1] - ys[0] + 1]
            wrong += int(np.count_nonzero(mask) != entry["area"]) + int(box != entry["bbox"])
    return wrong


if __name__ == "__main__":
    print(wrong_entries(Path(sys.argv[1])))
