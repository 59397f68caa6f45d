"""Each format, written as its own tool writes it, and a table of what each format keeps.

A writer is given a folder and a `stage.Side`, whose images hold only what the format keeps. It
returns the path that a user would name.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import yaml
from scipy.io import savemat

from tests.grid import files
from tests.grid.plain import OBJECT, tissue_of
from tests.grid.scene import IGNORED, STUFF, THINGS, Category


class Writer(NamedTuple):
    write: Callable
    takes: str = ""  # the particular reading options that apply to it
    keywords: dict = {}  # noqa: RUF012  that it always needs; a Path lies within its folder
    pixels: tuple[str, ...] = ("own",)  # the first is the usual one

    # What it keeps of a scene.
    things: bool = True
    stuff: bool = True
    one_class: bool = False  # all things are of one class
    crowds: bool = False  # else a crowd becomes an ordinary object
    stuff_apart: bool = False  # else an image's segments of one stuff class are joined
    overlaps: bool = False  # it has a mask for each object
    stacks_in_order: bool = False  # by default a later mask lies on top
    objects: bool = True  # else a class is one segment, also of things
    scores: bool = False
    marks_void: bool = False  # apart from the unlabelled pixels
    unlabelled: str = "void"  # or "background"
    background_without_stuff: bool = False  # a truth that has only things has a background
    one_size: bool = False  # all images have one size
    points: bool = False  # an image is one row

    # How it tells classes and images.
    classes: list[Category] | None = None  # where they are fixed
    plays: dict = {}  # noqa: RUF012  its names for the scene's classes, where they differ
    names_classes: str = "always"  # or "in truth", or "never"
    says_isthing: bool = True
    first_id: int | None = None  # where a class's id is its place in a list
    predicts_indices: bool = False
    counts_from_one: bool = False  # by default it predicts indices plus 1
    only_predicts: bool = False  # it lacks the images in which nothing was found
    invents_ids: bool = False  # its files name their classes, but do not number them
    numbers_images: bool = False  # else an image's name is its id
    image_name: str | None = None  # where the pattern is fixed
    video_of: Callable | None = None  # the video that a split's frames are put in
    other_split: str = "train"


def numbered(stuff, things, *, things_first=False, ids=None):
    """From two lists of names with commas, by default numbered from 1."""
    kinds = [(name, False) for name in stuff.split(",") if name]
    kinds += [(name, True) for name in things.split(",")]
    kinds.sort(key=lambda kind: kind[1] != things_first)
    ids = ids or range(1, len(kinds) + 1)
    return [Category(i, *kind) for i, kind in zip(ids, kinds, strict=True)]


# COCO


def panoptic(folder, side):
    # Ids spread over every byte that the pixel type has.
    scale = {"RGB": 70001, "16-bit": 601}.get(side.pixels, 1)
    annotations = []
    for image in side.images:
        ids = image.fill(lambda segment: segment.id * scale)
        stem = folder / side.split / image.name
        if side.pixels == "RGB":
            files.save_channels(stem.with_suffix(".png"), ids & 255, ids >> 8 & 255, ids >> 16)
        else:
            files.save_map(stem, ids, side.pixels)
        entries = [{"id": s.id * scale, **_coco_fields(s, side)} for s in image.segments]
        names = {"image_id": image.id, "file_name": f"{image.name}.png"}
        annotations.append(names | {"segments_info": entries})
    document = {"annotations": annotations} | _coco_lists(side)
    path = files.save_json(folder / f"{side.split}.json", document)
    if not (side.is_truth and "split" in side.keywords):
        return path
    names = {record["id"]: record["name"] for record in document["categories"]}
    config = {
        "annotations": {own.stem: own.name for own in folder.glob("*.json")},
        "names": [names[category.id] for category in side.categories],
    }
    return files.save_lines(folder / "data.yaml", [yaml.safe_dump(config)])


def instances(folder, side):
    is_cvat = side.keywords.get("crowds") == "objects"  # which marks every mask as a crowd
    annotations = []
    for image in side.images:
        for segment in image.segments:
            record = {"image_id": image.id, **_coco_fields(segment, side)}
            if segment.crowd or is_cvat:
                record |= {"iscrowd": 1, "segmentation": files.plain_rle(segment.mask)}
            elif side.is_dataset and segment.id % 2:
                record["segmentation"] = [files.polygon(segment.mask)]
            else:
                record["segmentation"] = files.compressed_rle(segment.mask)
            annotations.append(record)
    if not side.is_dataset:
        return files.save_json(folder / "results.json", annotations)
    annotations = [{"id": at, **record} for at, record in enumerate(annotations, 1)]
    document = {"annotations": annotations} | _coco_lists(side)
    return files.save_json(folder / "instances.json", document)


def _coco_fields(segment, side):
    fields = {"category_id": side.numbers[segment.name]}
    if segment.score is not None:
        fields["score"] = segment.score
    if side.is_dataset:
        fields |= {"iscrowd": int(segment.crowd), **files.area_and_box(segment.mask)}
    return fields


def _coco_lists(side):
    if not side.is_dataset:
        return {}
    return {"images": side.image_records(), "categories": side.category_records()}


def two_channel(folder, side):
    for image in side.images:
        classes = image.fill(lambda segment: side.numbers[segment.name], side.void_class)
        numbers = image.fill(lambda segment: segment.id)
        path = folder / f"{image.name}{side.suffix}.png"
        files.save_channels(path, classes, numbers, np.zeros_like(classes))
    return folder


# Annotation tools


def yolo(folder, side):
    """A dataset, or what Ultralytics' save_txt leaves: the labels alone."""
    labels = folder / "labels" / side.split if side.is_dataset else folder / "labels"
    for image in side.images:
        lines = []
        for segment in image.segments:
            points = np.reshape(files.polygon(segment.mask), (-1, 2)) / image.shape[::-1]
            numbers = [side.numbers[segment.name], *points.ravel()]
            numbers += [] if segment.score is None else [segment.score]
            numbers += [len(lines) + 1] if side.keywords.get("track_ids") else []
            lines.append(" ".join(f"{number:g}" for number in numbers))
        if lines:
            files.save_lines(labels / f"{image.name}.txt", lines)
        elif not side.is_truth and side.is_dataset:
            files.save_lines(labels / f"{image.name}.txt", [])
        if side.is_dataset and "images" not in side.keywords:
            files.save_photograph(folder / "images" / side.split / f"{image.name}.jpg", image.shape)
    if not side.is_dataset:
        return labels
    config = {split.name: f"images/{split.name}" for split in (folder / "labels").iterdir()}
    config["names"] = {category.id: category.name for category in side.categories}
    return files.save_lines(folder / "data.yaml", [yaml.safe_dump(config)])


def labelme(folder, side):
    for image in side.images:
        shapes = []
        for segment in image.segments:
            boxes = files.rectangles(segment.mask)
            for left, top, right, bottom in boxes:
                right, bottom = right - 1, bottom - 1  # LabelMe draws the outline too
                if segment.id % 2 and left < right and top < bottom:
                    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
                    shape = {"shape_type": "polygon", "points": corners}
                else:
                    shape = {"shape_type": "rectangle", "points": [[left, top], [right, bottom]]}
                shape["label"] = "__ignore__" if segment.name == IGNORED else segment.name
                shape["group_id"] = segment.id if len(boxes) > 1 else None
                shapes.append(shape)
        page = {"version": "5.5.0", "flags": {}, "shapes": shapes, "imageData": None}
        page["imagePath"] = f"{image.name}.jpg"
        page["imageHeight"], page["imageWidth"] = image.shape
        files.save_json(folder / side.split / f"{image.name}.json", page)
    return folder


def _photographs(folder, side):
    if "images" not in side.keywords:
        for image in side.images:
            files.save_photograph(folder / f"{image.name}.jpg", image.shape)


def _bounds(mask):
    rows, columns = np.nonzero(mask)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


def _vertices(mask):
    return np.reshape(files.polygon(mask), (-1, 2))


def cvat(folder, side):
    root = Element("annotations")
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for name in dict.fromkeys(s.name for image in side.images for s in image.segments):
        SubElement(SubElement(labels, "label"), "name").text = name
    for image in side.images:
        height, width = map(str, image.shape)
        element = SubElement(root, "image", name=f"{image.name}.jpg", height=height, width=width)
        for segment in image.segments:
            if segment.id % 2:
                for left, top, right, bottom in files.rectangles(segment.mask):
                    points = f"{left},{top};{right},{top};{right},{bottom};{left},{bottom}"
                    group = str(segment.id)
                    SubElement(
                        element, "polygon", label=segment.name, points=points, group_id=group
                    )
                continue
            left, top, right, bottom = _bounds(segment.mask)
            counts = files.plain_rle(segment.mask[top:bottom, left:right].T)["counts"]
            box = {"left": left, "top": top, "width": right - left, "height": bottom - top}
            box = {key: str(value) for key, value in box.items()}
            SubElement(element, "mask", box, label=segment.name, rle=str(counts)[1:-1])
    ElementTree(root).write(files.made(folder / side.split / "annotations.xml"))
    return folder


def label_studio(folder, side):
    tasks = []
    for image in side.images:
        results = []
        for segment in image.segments:
            if segment.id % 2:
                points = 100 * _vertices(segment.mask) / image.shape[::-1]
                kind, value = "polygonlabels", {"points": points.tolist()}
            else:
                kind, value = "brushlabels", {"format": "rle", "rle": files.brush(segment.mask)}
            size = dict(zip(("original_height", "original_width"), image.shape, strict=True))
            value[kind] = [segment.name]
            results.append({"id": f"r{segment.id}", "type": kind, "value": value, **size})
        data = {"image": f"/data/upload/1/0f3c9a1b-{image.name}.jpg"}
        tasks.append({"id": image.number, "data": data, "annotations": [{"result": results}]})
    files.save_json(folder / side.split / "project-1.json", tasks)
    _photographs(folder / side.split / "images", side)
    return folder


def via(folder, side):
    images = {}
    for image in side.images:
        regions = []
        for segment in image.segments:
            xs, ys = _vertices(segment.mask).T.tolist()
            shape = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
            attributes = {"kind": segment.name}
            if "class_attribute" in side.keywords:  # else this one would be taken for the class
                attributes["name"] = f"object {segment.id}"
            regions.append({"shape_attributes": shape, "region_attributes": attributes})
        name = f"{image.name}.jpg"
        images[f"{name}631"] = {"filename": name, "size": 631, "regions": regions}
    files.save_json(folder / side.split / "via_region_data.json", images)
    _photographs(folder / side.split, side)
    return folder


def supervisely(folder, side):
    for image in side.images:
        objects = []
        for segment in image.segments:
            own = {"classTitle": segment.name, "instance": f"key{segment.id}"}
            if segment.id % 2:
                for left, top, right, bottom in files.rectangles(segment.mask):
                    xs, ys = (left, right - 1, right - 1, left), (top, top, bottom - 1, bottom - 1)
                    points = {"exterior": list(zip(xs, ys, strict=True)), "interior": []}
                    objects.append(own | {"geometryType": "polygon", "points": points})
                continue
            left, top, right, bottom = _bounds(segment.mask)
            data = files.packed_bitmap(segment.mask[top:bottom, left:right])
            bitmap = {"data": data, "origin": [left, top]}
            objects.append(own | {"geometryType": "bitmap", "bitmap": bitmap})
        size = dict(zip(("height", "width"), image.shape, strict=True))
        page = {"size": size, "tags": [], "objects": objects}
        files.save_json(folder / side.split / "ann" / f"{image.name}.jpg.json", page)
    return folder


def object_masks(folder, side):
    for image in side.images:
        own = folder / side.split / image.name
        files.save_photograph(own / "images" / f"{image.name}.png", image.shape)
        masks = [segment.mask for segment in image.segments] or [np.zeros(image.shape, bool)]
        for at, mask in enumerate(masks):
            white = 1 if side.pixels == "1-bit" else 255
            files.save_map(own / "masks" / f"{at:03}", mask * white, side.pixels)
    return folder


def ultralytics(folder, side):
    results = []
    for image in side.images:
        for segment in image.segments:
            record = {"image_id": image.name, "file_name": f"{image.name}.jpg"}
            record |= {"category_id": side.numbers[segment.name], "score": segment.score}
            results.append(record | {"segmentation": files.compressed_rle(segment.mask)})
    files.save_json(folder / "val" / "predictions.json", results)
    return folder


def semantic(folder, side):
    """In colours, as CamVid is; or in numbers, as Roboflow exports it."""
    in_colours, own = side.pixels == "RGB", folder / side.split
    names = [category.name for category in side.categories]
    void = len(names) + 1 if in_colours else side.keywords.get("void", 255)
    for image in side.images:
        classes, _ = _classes_and_instances(image, side, ignored=void)
        if in_colours:
            path = own / "labels" / f"{image.name}{side.suffix or '_L'}.png"
            files.save_channels(path, *np.moveaxis(files.PALETTE[classes], -1, 0))
        else:
            files.save_map(own / f"{image.name}{side.suffix or '_mask'}", classes, side.pixels)
    if in_colours:
        labels = zip(["background", *names, "Void"], files.PALETTE.tolist(), strict=False)
        files.save_lines(
            folder / "label_colors.txt", [f"{r} {g} {b}\t{n}" for n, (r, g, b) in labels]
        )
    else:
        rows = [f"{at}, {name}" for at, name in enumerate(["background", *names])]
        files.save_lines(own / "_classes.csv", ["Pixel Value, Class", *rows])
    _photographs(own, side)
    return folder


def voc(folder, side):
    """In colours with a labelmap.txt, as CVAT exports it; or in numbers, as LabelMe does."""
    in_colours = side.pixels != "8-bit"
    names = [category.name for category in side.categories]
    void = len(names) + 1 if in_colours else side.keywords.get("void", 255)
    for image in side.images:
        classes, objects = _classes_and_instances(image, side, ignored=void)
        for kind, values in (("SegmentationClass", classes), ("SegmentationObject", objects)):
            stem = folder / kind / image.name
            if side.pixels == "RGB":
                colours = np.moveaxis(files.PALETTE[values], -1, 0)
                files.save_channels(stem.with_suffix(".png"), *colours)
            else:
                files.save_map(stem, values, side.pixels)
    if in_colours:
        labels = zip(["background", *names, "ignored"], files.PALETTE.tolist(), strict=False)
        lines = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in labels]
        files.save_lines(folder / "labelmap.txt", ["# label:color_rgb:parts:actions", *lines])
    else:
        files.save_lines(folder / "class_names.txt", ["_background_", *names])
    listing = folder / "ImageSets" / "Segmentation" / f"{side.split}.txt"
    files.save_lines(listing, [image.name for image in side.images])
    return folder


# Label maps


def object_map(image, side):
    void = side.keywords.get("void")
    if side.is_binary:
        white = 1 if side.pixels == "1-bit" else 255
        return image.fill(lambda segment: void if segment.name == IGNORED else white)
    scale = 1 if side.pixels in ("8-bit", "palette") else 601
    return image.fill(lambda segment: void if segment.name == IGNORED else segment.id * scale)


def _classes_and_instances(image, side, ignored=None, blank=0):
    """Stuff, crowds and void have instance 0."""
    numbers = side.numbers | {IGNORED: ignored}
    classes = image.fill(lambda segment: numbers[segment.name], blank)
    return classes, image.fill(
        lambda s: s.id if s.isthing and s.name != IGNORED and not s.crowd else 0
    )


def class_and_instance_maps(image, side):
    blank = side.void_class if side.has_class_zero else 0
    return _classes_and_instances(image, side, side.void_class, blank)


def divided_map(image, side):
    classes, numbers = class_and_instance_maps(image, side)
    values = classes * side.keywords["divisor"] + numbers
    return np.where(numbers == 0, classes, values) if "bare_stuff" in side.keywords else values


def folder_of(map_of):
    """A writer of one map for each image. With a suffix, the photographs lie beside the maps."""

    def write(folder, side):
        for image in side.images:
            stem = folder / "maps" / f"{image.name}{side.suffix}"
            files.save_map(stem, map_of(image, side), side.pixels)
            if side.suffix:
                files.save_photograph(folder / "maps" / f"{image.name}.png", image.shape)
        return folder / "maps"

    return write


def class_dir(folder, side):
    for image in side.images:
        classes, numbers = class_and_instance_maps(image, side)
        files.save_map(folder / "classes" / f"{image.name}{side.suffix}", classes, side.pixels)
        files.save_map(folder / "objects" / f"{image.name}{side.suffix}", numbers, side.pixels)
    return folder / "objects"


# Driving

_CITY_STUFF = (
    "road,sidewalk,building,wall,fence,pole,traffic light,traffic sign,vegetation,terrain,sky"
)
_CITY_THINGS = "person,rider,car,truck,bus,train,motorcycle,bicycle"
_CITY_IDS = [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]
CITYSCAPES = numbered(_CITY_STUFF, _CITY_THINGS, ids=_CITY_IDS)
STEP = [Category(at, c.name, c.name in ("person", "car")) for at, c in enumerate(CITYSCAPES)]
BDD100K = numbered(
    "dynamic,ego vehicle,ground,static,parking,rail track,road,sidewalk,bridge,building,fence,"
    "garage,guard rail,tunnel,wall,banner,billboard,lane divider,parking sign,pole,polegroup,"
    "street light,traffic cone,traffic device,traffic light,traffic sign,traffic sign frame,"
    "terrain,vegetation,sky",
    "person,rider,bicycle,bus,car,caravan,motorcycle,trailer,train,truck",
)


def cityscapes(folder, side):
    def value_of(segment):
        label = side.numbers[segment.name]
        return label * 1000 + segment.id if label >= 24 and not segment.crowd else label

    for image in side.images:
        stem = folder / "gtFine" / side.split / "ulm" / f"{image.name}_gtFine_instanceIds"
        files.save_map(stem, image.fill(value_of, blank=4), "16-bit")  # 4 is not evaluated
    return folder


def step_video(split):
    return "0002"


def step(folder, side):
    video = folder / "panoptic_maps" / side.split / step_video(side.split)
    for image in side.images:
        classes, numbers = _classes_and_instances(image, side, blank=255)
        tracks = numbers * 601
        files.save_channels(video / f"{image.name}.png", classes, tracks >> 8, tracks & 255)
    return folder


def bitmask(image, side):
    classes = image.fill(lambda segment: side.numbers[segment.name])
    crowd, ignore, occluded = 2, 1, 4
    flags = image.fill(lambda s: (crowd, ignore)[s.id % 2] if s.crowd else occluded * (s.id % 2))
    ids = image.fill(lambda segment: segment.id * 601)
    return np.stack([classes, flags, ids >> 8, ids & 255], axis=-1).astype(np.uint8)


def bdd100k(folder, side):
    for image in side.images:
        path = folder / "labels/pan_seg/bitmasks" / side.split / f"{image.name}{side.suffix}.png"
        files.save_channels(path, *np.moveaxis(bitmask(image, side), -1, 0))
    return folder


# LiDAR

SEMANTICKITTI = numbered(
    "road,parking,sidewalk,other-ground,building,fence,vegetation,trunk,terrain,pole,traffic-sign",
    "car,bicycle,motorcycle,truck,other-vehicle,person,bicyclist,motorcyclist",
    things_first=True,
)
NUSCENES = numbered(
    "driveable_surface,other_flat,sidewalk,terrain,manmade,vegetation",
    "barrier,bicycle,bus,car,construction_vehicle,motorcycle,pedestrian,traffic_cone,trailer,truck",
    things_first=True,
)


def kitti_scan(image, side):
    raw = {"car": (10, 252), "truck": (18, 258), "person": (30, 254), "road": (40, 60)}
    raw["vegetation"] = (70, 70)
    values = image.fill(lambda s: s.id * 601 << 16 | raw[s.name][s.id % 2], blank=52)
    return values.ravel().astype("<u4")


def kitti_sequence(split):
    return {"val": "08", "train": "00"}.get(split, split)


def semantickitti(folder, side):
    sequence = kitti_sequence(side.split)
    scans = folder / "sequences" / sequence / ("labels" if side.is_truth else "predictions")
    for image in side.images:
        kitti_scan(image, side).tofile(files.made(scans / f"{image.name}.label"))
    return folder


def nuscenes_scan(image, side):
    """The truth has fine classes, and predictions the evaluated ones."""
    fine = {"car": 17, "truck": 23, "pedestrian": 3, "driveable_surface": 24, "vegetation": 30}
    classes, void = (fine, 31) if side.is_truth else (side.numbers, 0)
    values = image.fill(lambda segment: classes[segment.name] * 1000 + segment.id, void * 1000)
    return values.ravel().astype(np.uint16)


def nuscenes(folder, side):
    version = "v1.0-mini"
    scenes = [{"token": f"scene{n}", "name": f"scene-010{n}"} for n in range(2)]
    tables = {"scene": scenes, "sample": [], "sample_data": [], "panoptic": []}
    for image in side.images:
        token, sample = image.name, f"sample{image.number}"
        name = f"panoptic/{version if side.is_truth else side.split}/{token}_panoptic.npz"
        np.savez_compressed(files.made(folder / name), data=nuscenes_scan(image, side))
        tables["sample"].append({"token": sample, "scene_token": f"scene{image.number % 2}"})
        tables["sample_data"].append({"token": token, "sample_token": sample})
        tables["panoptic"].append({"token": token, "sample_data_token": token, "filename": name})
    if side.is_truth:
        for name, rows in tables.items():
            files.save_json(folder / version / f"{name}.json", rows)
    return folder


# Rooms

SCANNET = numbered(
    "wall,floor",
    "cabinet,bed,chair,sofa,table,door,window,bookshelf,picture,counter,desk,curtain,refrigerator,"
    "showercurtrain,toilet,sink,bathtub,otherfurniture",
    ids=range(20),
)
_S3DIS = "ceiling,floor,wall,beam,column,window,door,table,chair,sofa,bookcase,board,clutter"
S3DIS = [Category(at, name, 7 <= at <= 11) for at, name in enumerate(_S3DIS.split(","))]
_IN_A_ROOM = {"car": "chair", "person": "table", "truck": "sofa"}
_IN_A_ROOM |= {"road": "floor", "vegetation": "wall"}


def room_maps(image, side):
    """ScanNet's truth has NYU40 ids."""
    classes, void = side.numbers, len(side.writer.classes)
    if side.is_truth and side.key == "scannet":
        classes, void = {"wall": 1, "floor": 2, "chair": 5, "sofa": 6, "table": 7}, 40
    return {
        "semantic_mask": image.fill(lambda segment: classes[segment.name], void).ravel(),
        "instance_mask": image.fill(lambda segment: segment.id - 1).ravel(),
    }


def rooms(folder, side):
    for image in side.images:
        for name, values in room_maps(image, side).items():
            values.astype("<i8").tofile(files.made(folder / name / f"{image.name}.bin"))
    return folder


# Fields

PHENOBENCH = numbered("", "crop,weed,partial crop,partial weed")
PASTIS = numbered(
    "",
    "meadow,soft winter wheat,corn,winter barley,winter rapeseed,spring barley,sunflower,grapevine,"
    "beet,winter triticale,winter durum wheat,fruits and vegetables and flowers,potatoes,"
    "leguminous fodder,soybeans,orchard,mixed cereal,sorghum",
)


def phenobench_maps(image, side):
    maps = {
        "semantics": image.fill(lambda segment: side.numbers[segment.name]).astype(np.uint16),
        "plant_instances": image.fill(lambda segment: segment.id * 601).astype(np.uint16),
    }
    if side.is_truth:
        maps["plant_visibility"] = image.fill(lambda s: 127 if s.crowd else 128).astype(np.uint8)
    return maps


def phenobench(folder, side):
    for image in side.images:
        for name, values in phenobench_maps(image, side).items():
            stem = folder / (side.split if side.is_truth else "") / name / image.name
            files.save_map(stem, values, "8-bit" if values.dtype == np.uint8 else "16-bit")
    return folder


def pastis_maps(image, side):
    classes = image.fill(lambda s: 19 if s.name == IGNORED else side.numbers[s.name])
    return {"target": classes, "instances": image.fill(lambda s: s.id * (s.name != IGNORED))}


def pastis(folder, side):
    for image in side.images:
        classes, parcels = pastis_maps(image, side).values()
        target = np.stack([classes, parcels, parcels]).astype("u1") if side.is_truth else classes
        np.save(files.made(folder / f"ANNOTATIONS/TARGET_{image.name}.npy"), target)
        np.save(
            files.made(folder / f"INSTANCE_ANNOTATIONS/INSTANCES_{image.name}.npy"), 1.0 * parcels
        )
    if side.is_truth:
        rows = [{"properties": {"ID_PATCH": i.name, "Fold": 1 + i.number % 5}} for i in side.images]
        files.save_json(folder / "metadata.geojson", {"features": rows})
    return folder


# Videos


def vipseg(folder, side):
    """An id keeps its class through the video."""
    video = side.images[0].id.partition("/")[0]
    masks = "panomasksRGB" if side.is_truth else "pan_pred"
    frames = []
    for image in side.images:
        id_of = {s: 70001 * s.id + side.numbers[s.name] for s in image.segments}
        ids, name = image.fill(id_of.get), f"{image.name}.png"
        files.save_channels(folder / masks / video / name, ids & 255, ids >> 8 & 255, ids >> 16)
        entries = [{"id": id_of[s], **_coco_fields(s, side)} for s in image.segments]
        frames.append({"image_id": image.name, "file_name": name, "segments_info": entries})
    document = {"annotations": [{"video_id": video, "annotations": frames}]}
    if side.is_dataset:
        images = [{"id": f["image_id"], "file_name": f["file_name"]} for f in frames]
        document["videos"] = [{"video_id": video, "images": images}]
        document["categories"] = side.category_records()
    name = f"panoptic_gt_VIPSeg_{side.split}.json" if side.is_truth else "pred.json"
    files.save_json(folder / name, document)
    return folder


# Nuclei

PANNUKE = numbered("", "neoplastic,inflammatory,connective,dead,epithelial")
CONIC = numbered("", "neutrophil,epithelial,lymphocyte,plasma,eosinophil,connective")


def pannuke_channels(image, side):
    numbers, classes = np.moveaxis(conic_channels(image, side), -1, 0)
    # A large object 1 in the first channel would look like a misplaced background.
    channels = [7 * numbers * (classes == category.id) for category in PANNUKE]
    return np.stack([*channels, classes == 0], axis=-1).astype(np.float64)


def pannuke(folder, side):
    images = sorted(side.images, key=lambda image: image.number)
    np.save(files.made(folder / "masks.npy"), [pannuke_channels(image, side) for image in images])
    if side.is_truth:
        np.save(folder / "types.npy", [tissue_of(image.number) for image in images])
    return folder / "masks.npy"


def conic_channels(image, side):
    classes = image.fill(lambda segment: side.numbers[segment.name])
    return np.stack([image.fill(lambda segment: segment.id), classes], axis=-1).astype(np.uint16)


def conic(folder, side):
    images = sorted(side.images, key=lambda image: image.number)
    np.save(files.made(folder / "labels.npy"), [conic_channels(image, side) for image in images])
    return folder / "labels.npy"


def hovernet(folder, side):
    for image in side.images:
        path = files.made(folder / f"{image.name}{side.suffix}.mat")
        savemat(path, {"inst_map": object_map(image, side).astype(np.float64)})
    return folder


_MAPS = ("16-bit", "8-bit", "palette", "TIFF", "npy")
_SHAPES = {"overlaps": True, "unlabelled": "background", "says_isthing": False}
_CLASS_MAPS = {"crowds": True, "unlabelled": "background", "names_classes": "never"}
_NUCLEI = {"stuff": False, "unlabelled": "background"}
_STACK = _NUCLEI | {"one_size": True, "image_name": "{}"}
_ROOMS = {"stuff_apart": True, "points": True, "plays": _IN_A_ROOM}
_OBJECTS = _NUCLEI | {"classes": [Category(1, OBJECT, True)], "one_class": True}

# A key is a format's name, and after a colon its layout where it has several.
WRITERS = {
    "panoptic": Writer(
        panoptic,
        "images split from_ids",
        pixels=("RGB", "8-bit", "palette", "16-bit"),
        crowds=True,
        stuff_apart=True,
        scores=True,
        names_classes="in truth",
        numbers_images=True,
    ),
    "instances": Writer(
        instances,
        "images overlap crowds from_ids",
        background_without_stuff=True,
        crowds=True,
        overlaps=True,
        scores=True,
        names_classes="in truth",
        says_isthing=False,
        numbers_images=True,
    ),
    "two-channel": Writer(two_channel, "images suffix void from_ids", names_classes="never"),
    "yolo": Writer(
        yolo,
        "images split overlap zero track_ids",
        **_SHAPES,
        scores=True,
        names_classes="in truth",
        first_id=0,
        predicts_indices=True,
    ),
    "labelme": Writer(
        labelme, "images split overlap zero", **_SHAPES, marks_void=True, invents_ids=True
    ),
    "cvat": Writer(cvat, "images split overlap zero", **_SHAPES, invents_ids=True),
    "label-studio": Writer(label_studio, "images split overlap zero", **_SHAPES, invents_ids=True),
    "via": Writer(via, "images split overlap zero class_attribute", **_SHAPES, invents_ids=True),
    "supervisely": Writer(
        supervisely, "images split overlap zero", **_SHAPES, invents_ids=True, stacks_in_order=True
    ),
    "object-masks": Writer(
        object_masks,
        "images split overlap zero category",
        pixels=("8-bit", "1-bit"),
        **_NUCLEI,
        overlaps=True,
        one_class=True,
    ),
    "ultralytics": Writer(
        ultralytics,
        "overlap",
        overlaps=True,
        scores=True,
        names_classes="never",
        only_predicts=True,
        counts_from_one=True,
    ),
    "semantic": Writer(
        semantic,
        "images split suffix zero void",
        pixels=("8-bit", "RGB", "palette", "16-bit", "TIFF", "npy"),
        objects=False,
        marks_void=True,
        unlabelled="background",
        says_isthing=False,
        first_id=1,
    ),
    "voc": Writer(
        voc,
        "images split zero void instance_zero",
        pixels=("palette", "RGB", "8-bit"),
        crowds=True,
        marks_void=True,
        unlabelled="background",
        says_isthing=False,
        first_id=1,
    ),
    "label-maps:category": Writer(
        folder_of(object_map),
        "images suffix zero void binary category",
        pixels=(*_MAPS, "1-bit"),
        **_NUCLEI,
        one_class=True,
    ),
    "label-maps:class-dir": Writer(
        class_dir,
        "images suffix zero void instance_zero from_ids",
        {"class_dir": Path("classes")},
        _MAPS,
        **_CLASS_MAPS,
    ),
    "label-maps:divisor": Writer(
        folder_of(divided_map),
        "images suffix zero void instance_zero from_ids",
        {"divisor": 100},
        ("16-bit", "TIFF", "npy"),
        **_CLASS_MAPS,
    ),
    "label-maps:bare-stuff": Writer(
        folder_of(divided_map),
        "images suffix zero void instance_zero",
        {"divisor": 1000, "bare_stuff": True},
        ("16-bit", "TIFF", "npy"),
        **_CLASS_MAPS,
    ),
    "cityscapes": Writer(cityscapes, "split", crowds=True, classes=CITYSCAPES),
    "step": Writer(
        step, "split", crowds=True, classes=STEP, image_name="{:06}", video_of=step_video
    ),
    "bdd100k": Writer(
        bdd100k, "images split suffix", crowds=True, stuff_apart=True, classes=BDD100K
    ),
    "semantickitti": Writer(
        semantickitti,
        "split",
        stuff_apart=True,
        points=True,
        classes=SEMANTICKITTI,
        image_name="{:06}",
        video_of=kitti_sequence,
        other_split="03",
    ),
    "nuscenes": Writer(
        nuscenes,
        stuff_apart=True,
        points=True,
        classes=NUSCENES,
        plays={"person": "pedestrian", "road": "driveable_surface"},
    ),
    "pannuke": Writer(
        pannuke,
        **_STACK,
        classes=PANNUKE,
        plays={"car": "neoplastic", "person": "connective", "truck": "epithelial"},
    ),
    "conic": Writer(
        conic,
        **_STACK,
        classes=CONIC,
        plays={"car": "neutrophil", "person": "connective", "truck": "epithelial"},
    ),
    "scannet": Writer(rooms, **_ROOMS, classes=SCANNET, image_name="scene0000_{:02}"),
    "s3dis": Writer(rooms, **_ROOMS, classes=S3DIS, image_name="Area_5_office_{}"),
    "phenobench": Writer(
        phenobench,
        **_NUCLEI,
        crowds=True,
        classes=PHENOBENCH,
        plays={"car": "crop", "person": "weed", "truck": "partial weed"},
    ),
    "pastis": Writer(
        pastis,
        **_NUCLEI,
        marks_void=True,
        classes=PASTIS,
        plays={"car": "meadow", "person": "corn", "truck": "sorghum"},
        image_name="{}",
    ),
    "vipseg": Writer(
        vipseg,
        "split",
        crowds=True,
        stuff_apart=True,
        scores=True,
        names_classes="in truth",
        image_name="{}",
        video_of=step_video,
    ),
    "hovernet": Writer(hovernet, "suffix", **_OBJECTS, plays=dict.fromkeys(THINGS, OBJECT)),
    "stardist": Writer(
        folder_of(object_map),
        "suffix",
        pixels=("TIFF", "16-bit", "8-bit", "palette", "npy", "1-bit"),
        **_OBJECTS,
        plays=dict.fromkeys(THINGS, OBJECT),
    ),
}


def format_of(key):
    return key.partition(":")[0]


def shared_classes(*writers):
    """{the scene's class: its name in the files}, for those that all these formats can hold."""
    names = {}
    for name in (*THINGS, *STUFF):
        isthing = name in THINGS
        fixed = [writer for writer in writers if writer.classes]
        own = {writer.plays.get(name, name) for writer in fixed} or {name}
        is_kept = all(writer.things if isthing else writer.stuff for writer in writers)
        is_listed = all((*own, isthing) in [c[1:] for c in writer.classes] for writer in fixed)
        if is_kept and is_listed:
            names[name] = own.pop()
    if names and any(writer.one_class for writer in writers):
        return dict.fromkeys(THINGS, next(iter(names.values())))
    return names
