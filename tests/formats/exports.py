"""One small scene, written in each format as its tool writes it."""

import json
import shutil

import numpy as np

from tests.conversion_support import box, rle, save
from tests.support import seg, write_json

SHAPE = HEIGHT, WIDTH = 24, 32
NAMES = ["car", "person", "road"]
CATEGORIES = [{"id": i, "name": n, "isthing": int(n != "road")} for i, n in enumerate(NAMES, 1)]
STEMS = ["000001", "000002"]


def scene(stem, shift=0):
    """Names and boxes (top, left, bottom, right), which do not overlap."""
    objects = [("car", (2, 2 + shift, 8, 10)), ("car", (2, 12, 9 - shift, 20))]
    return [
        *objects,
        ("road", (14, 0, 24, 32)),
        *[("person", (1, 24, 12, 28))] * (stem == "000001"),
    ]


def painted(objects, value, background=0):
    """`value` gives a pixel from a name and the object's number."""
    pixels = np.full((*SHAPE, *np.shape(background)), background)
    for number, (name, corners) in enumerate(objects, 1):
        pixels[box(*corners, SHAPE)] = value(name, number)
    return pixels


def class_id(name):
    return NAMES.index(name) + 1


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return path


def photograph(path):
    save(path, np.full((*SHAPE, 3), 128))


def zipped(path):
    """A folder; or a JSON, with the folder that holds it."""
    folder = path if path.is_dir() else path.parent
    folder = folder.parent if folder.name == "annotations" else folder
    if not (archive := folder.with_suffix(".zip")).exists():
        shutil.make_archive(folder, "zip", folder.parent, folder.name)
    return archive


def panoptic(root, scenes):
    images = {
        int(stem): (
            painted(objects, lambda _, number: number),
            [seg(number, class_id(name)) for number, (name, _) in enumerate(objects, 1)],
        )
        for stem, objects in scenes.items()
    }
    for stem in scenes:
        photograph(root / f"val/{int(stem)}.jpg")
    return write_json(root / "annotations/panoptic_val.json", images, CATEGORIES), {}


def instances(root, scenes):
    """CVAT's export."""
    images, annotations = [], []
    for number, (stem, objects) in enumerate(scenes.items(), 1):
        photograph(root / f"images/default/{stem}.jpg")
        images.append({"id": number, "file_name": f"{stem}.jpg", "height": HEIGHT, "width": WIDTH})
        for name, corners in objects:
            mask = {"segmentation": rle(box(*corners, SHAPE)), "iscrowd": 1}
            annotations.append({"image_id": number, "category_id": class_id(name), **mask})
    categories = [{"id": class_id(name), "name": name} for name in NAMES]
    document = {"images": images, "annotations": annotations, "categories": categories}
    path = write(root / "annotations/instances_default.json", document)
    return path, {"stuff": "road", "crowds": "objects"}


def cityscapes(root, scenes):
    def value(name, number):
        return {"car": 26000 + number, "person": 24000 + number, "road": 7}[name]

    for stem, objects in scenes.items():
        save(root / f"gtFine/val/ulm/{stem}_gtFine_instanceIds.png", painted(objects, value), "u2")
        photograph(root / f"leftImg8bit/val/ulm/{stem}_leftImg8bit.png")
    return root, {}


def step(root, scenes):
    def value(name, number):
        return {"car": (13, 0, number), "person": (11, 0, number), "road": (0, 0, 0)}[name]

    for stem, objects in scenes.items():
        save(root / f"panoptic_maps/val/0002/{stem}.png", painted(objects, value, (255, 0, 0)))
        photograph(root / f"images/val/0002/{stem}.png")
    return root, {}


def voc(root, scenes):
    """CVAT's mask export."""
    colours = {
        "background": (0, 0, 0),
        "car": (250, 50, 83),
        "person": (9, 9, 9),
        "road": (1, 2, 3),
    }
    lines = [f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in colours.items()]
    write(root / "labelmap.txt", "# label:color_rgb:parts:actions\n" + "".join(lines))
    for stem, objects in scenes.items():
        classes = painted(objects, lambda name, _: colours[name], (0, 0, 0))
        numbers = painted(
            objects, lambda _, n: (n & 1 and 128, n & 2 and 128, n & 4 and 128), (0,) * 3
        )
        save(root / f"SegmentationClass/{stem}.png", classes)
        save(root / f"SegmentationObject/{stem}.png", numbers)
        photograph(root / f"JPEGImages/{stem}.jpg")
    return root, {"stuff": "road"}


def labelme(root, scenes):
    for stem, objects in scenes.items():
        shapes = [
            {"label": name, "points": [[x, y], [x2 - 1, y2 - 1]], "shape_type": "rectangle"}
            for name, (y, x, y2, x2) in objects
        ]
        size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
        write(root / f"{stem}.json", {"shapes": shapes, "imagePath": f"{stem}.jpg", **size})
        photograph(root / f"{stem}.jpg")
    return root, {"stuff": "road"}


def yolo_text(objects):
    lines = []
    for name, (y, x, y2, x2) in objects:
        points = np.array([[x, y], [x2, y], [x2, y2], [x, y2]]) / (WIDTH, HEIGHT)
        lines.append(" ".join([str(NAMES.index(name)), *(f"{v:.6f}" for v in points.flat)]) + "\n")
    return "".join(lines)


def yolo(root, scenes):
    """Roboflow's export."""
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write(root / "data.yaml", f"{splits}\nnc: 3\nnames: {NAMES}\n")
    for stem, objects in scenes.items():
        write(root / f"valid/labels/{stem}.txt", yolo_text(objects))
        photograph(root / f"valid/images/{stem}.jpg")
    return root, {"stuff": "road"}


def bdd100k(root, scenes):
    def value(name, number):
        return {"car": 35, "person": 31, "road": 7}[name], 0, 0, number

    for stem, objects in scenes.items():
        save(root / f"labels/pan_seg/bitmasks/val/{stem}.png", painted(objects, value, (0,) * 4))
        photograph(root / f"images/10k/val/{stem}.jpg")
    return root, {}


def two_channel(root, scenes):
    for stem, objects in scenes.items():
        save(root / f"{stem}.png", painted(objects, lambda n, at: (class_id(n), at, 0), (0, 0, 0)))
    return root, {"categories": CATEGORIES}


def label_maps(root, scenes):
    """As Cellpose keeps them."""
    for stem, objects in scenes.items():
        numbers = painted(objects, lambda name, number: class_id(name) * 1000 + number)
        save(root / f"{stem}_masks.tif", numbers, "u2")
        photograph(root / f"{stem}.tif")
    return root, {"categories": CATEGORIES, "divisor": 1000, "suffix": "_masks"}


_WRITERS = (panoptic, instances, cityscapes, step, voc, labelme, yolo, bdd100k)
WRITERS = {w.__name__.replace("_", "-"): w for w in (*_WRITERS, two_channel, label_maps)}


def export(name, root, shift=0):
    """The path to give, and the options that read it."""
    path, options = WRITERS[name](root, {stem: scene(stem, shift) for stem in STEMS})
    return path, {"from_format": name, **options}
