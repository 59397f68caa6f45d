"""A small sound dataset with predictions, and ways to damage it."""

import json

import numpy as np
import yaml
from PIL import Image

import panopticeval as pe
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY, edit_json, seg, to_rgb, write_json

FIRST = np.array(
    [
        [300, 300, 300, 300, 300, 300],
        [300, 1, 1, 300, 2, 2],
        [4, 1, 0, 4, 2, 2],
        [4, 4, 4, 4, 4, 2],
    ]
)
SECOND = np.array([[5, 5, 5], [5, 6, 6]])
IMAGES = {
    1: (FIRST, [seg(1, CAT), seg(2, DOG), seg(300, SKY), seg(4, ROAD)]),
    2: (SECOND, [seg(5, SKY), seg(6, CAT)]),
}


class Sample:
    def __init__(self, folder):
        self.folder = folder
        self.gt = write_json(folder / "gt.json", IMAGES, CATEGORIES)
        self.pred = write_json(folder / "pred.json", IMAGES)
        self.dataset = self.gt

    def edit(self, change, side="gt"):
        edit_json(self.folder / f"{side}.json", change)

    def edit_entries(self, change, side="gt"):
        self.edit(lambda document: change(document["annotations"][0]["segments_info"]), side)

    def set(self, *path, side="gt", **values):
        """Update the object at `path`. The value ... removes its key."""

        def change(target):
            for step in path:
                target = target[step]
            target.update(values)
            for key in [key for key, value in values.items() if value is ...]:
                del target[key]

        self.edit(change, side)

    def set_entry(self, at, side="gt", **values):
        self.set("annotations", 0, "segments_info", at, side=side, **values)

    def repeat(self, key, side="gt", **values):
        self.edit(lambda document: document[key].append(document[key][0] | values), side)

    def mask(self, side="gt"):
        return self.folder / side / "1.png"

    def paint(self, ids, side="gt"):
        Image.fromarray(to_rgb(ids)).save(self.mask(side))

    def rewrite(self, images):
        write_json(self.gt, images, CATEGORIES)

    def use_yaml(self, **keys):
        names = [category["name"] for category in CATEGORIES]
        self.dataset = self.folder / "data.yaml"
        self.dataset.write_text(
            yaml.dump({"annotations": {"val": "gt.json"}, "names": names} | keys)
        )

    def add_train(self, images=None, categories=CATEGORIES, **keys):
        images = images or {7: (FIRST[::-1], IMAGES[1][1])}
        write_json(self.folder / "train.json", images, categories)
        self.use_yaml(annotations={"train": "train.json", "val": "gt.json"}, **keys)

    def add_photographs(self, name="photos", sizes=None, shade=0, orientation=None):
        (self.folder / name).mkdir(exist_ok=True)
        exif = Image.Exif()
        if orientation:
            exif[0x0112] = orientation
        for image_id, size in (sizes or {1: (6, 4), 2: (3, 2)}).items():
            Image.new("L", size, shade).save(self.folder / name / f"{image_id}.jpg", exif=exif)

    def as_video(self, side="gt"):
        """Make the two images the frames of one video, in VIPSeg's layout."""

        def change(document):
            document["annotations"] = [{"video_id": "v", "annotations": document["annotations"]}]
            if "images" in document:
                document["videos"] = [{"video_id": "v", "images": document.pop("images")}]

        self.edit(change, side)
        (self.folder / side).rename(self.folder / "v")
        (self.folder / side).mkdir()
        (self.folder / "v").rename(self.folder / side / "v")

    def document(self, side="gt"):
        return json.loads((self.folder / f"{side}.json").read_text())

    def validate(self, **keywords):
        return pe.validate(self.dataset, self.pred, workers=1, **keywords)


def codes(findings):
    return {finding.code for finding in findings}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
