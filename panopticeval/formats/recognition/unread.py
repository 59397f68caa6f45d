"""Sound files in formats that are not read: what each is, and what to export instead."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.recognition.documents import has_marks


class Unread(NamedTuple):
    name: str  # a pattern that the file's name fits
    marks: tuple[bytes, ...]  # patterns in its content
    what: str
    instead: str
    has_masks: bool = False  # the masks beside it are parts of it, and no dataset


_JSON = r"\.(geo|nd)?json$"
_NO_MASKS = "A box alone is not a mask. Export masks or polygons."
_AS_LABEL_MAPS = "Save each plane of labels as a PNG, TIFF or .npy file, which are read."
_BOX_ROWS = rb"\A\s*\d+(\.0*)?([ \t]+[01](\.\d[e\d-]*)?){4,5}[ \t]*(\r?\n|\Z)"

UNREAD = (
    Unread(
        _JSON,
        (rb'"item"\s*:', rb'"slots"\s*:'),
        "Darwin JSON, from V7",
        "Darwin's COCO export is read, and so are its semantic masks.",
    ),
    Unread(
        _JSON,
        (rb'"Feature"', rb'"(objectType|object_type|classification)"\s*:|"Path\w+Object"'),
        "QuPath's GeoJSON",
        "QuPath's labelled images are read: write them with its LabeledImageServer.",
    ),
    Unread(
        _JSON,
        (rb'"type"\s*:\s*"Feature(Collection)?"',),
        "GeoJSON",
        "Rasterise its shapes to a label map, as gdal_rasterize does. That is read.",
    ),
    Unread(
        _JSON,
        (rb'"project"\s*:', rb'"(pid|vid_list)"\s*:'),
        "a project of VIA 3",
        "The JSON of VIA 1 and 2 is read, and so is a COCO export.",
    ),
    Unread(r"\.csv$", (rb"region_shape_attributes",), "VIA's CSV", "VIA's JSON export is read."),
    Unread(
        r"\.[ct]sv$",
        (rb"annotation_id", rb"original_width"),
        "Label Studio's CSV",
        "Label Studio's JSON and COCO exports are read.",
    ),
    Unread(
        r"^task-\d+-annotation-\d+-by-.*\.npy$",
        (),
        "from Label Studio's export of brush labels to NumPy",
        "Label Studio's JSON export is read, and so are its brush labels as PNG.",
    ),
    Unread(
        _JSON,
        (rb'"(data_row|DataRow ID)"\s*:',),
        "a Labelbox export",
        "Convert it to COCO, which is read.",
    ),
    Unread(
        _JSON,
        (rb'"imgHeight"\s*:', rb'"objects"\s*:'),
        "Cityscapes' polygons",
        "The *_instanceIds.png files that cityscapesscripts draws from them are read.",
    ),
    Unread(
        _JSON,
        (rb'"items"\s*:', rb'"categories"\s*:\s*\{'),
        "in Datumaro's own format",
        "Datumaro's and CVAT's COCO exports are read.",
    ),
    Unread(
        _JSON,
        (rb'"description"\s*:\s*"ISAT"',),
        "ISAT's JSON",
        "ISAT converts it to COCO and to LabelMe, which are read.",
    ),
    Unread(_JSON, (rb'"category_id"', rb'"bbox"'), "only boxes, for detection", _NO_MASKS),
    Unread(_JSON, (rb'"coordinates"', rb'"width"', rb'"label"'), "CreateML's boxes", _NO_MASKS),
    Unread(
        r"\.xml$",
        (rb"<annotation[\s>]", rb"<(polygon|segm)>"),
        "the XML of LabelMe 3",
        "LabelMe's JSON is read, and so are CVAT's own XML and its COCO export.",
        has_masks=True,
    ),
    Unread(
        r"\.xml$",
        (rb"<annotation[\s>]",),
        "Pascal VOC's XML, which holds boxes",
        "VOC's masks are read: the folders SegmentationClass and SegmentationObject.",
    ),
    Unread(
        r"\.xml$",
        (rb"<(ASAP_)?Annotations[\s>]",),
        "ASAP's or ImageScope's XML",
        "Draw its regions into label maps, which are read.",
    ),
    Unread(r"\.txt$", (_BOX_ROWS,), "YOLO's detection labels, which are boxes", _NO_MASKS),
    Unread(
        r"^_classes\.csv$",
        (rb"\Afilename",),
        "Roboflow's export for classification, which has no masks",
        "Its exports for instance and semantic segmentation are read.",
    ),
    Unread(
        r"_seg\.npy$",
        (rb"'\|O'",),
        "Cellpose's pickled session",
        "Its masks are read: save them with --save_png or --save_tif.",
    ),
    Unread(r"\.roi$", (), "an ImageJ ROI", "Draw the ROIs into a label image, which is read."),
    Unread(r"\.(nii(\.gz)?|nrrd|mh[ad])$", (), "a medical volume", _AS_LABEL_MAPS),
    Unread(r"\.(h5|hdf5)$", (), "HDF5", _AS_LABEL_MAPS),
    Unread(r"\.(tfrecords?|parquet)$", (), "a table of records", "Export it as COCO JSON."),
    Unread(r"\.(tar|tgz|gz|7z|rar)$", (), "an archive", "Unpack it. ZIP files are read in place."),
)


def candidates_for(path: Path, beside_masks: bool = False) -> list[Unread]:
    kinds = [kind for kind in UNREAD if kind.has_masks or not beside_masks]
    return [kind for kind in kinds if re.search(kind.name, path.name, re.IGNORECASE)]


def refusal_of(path: Path, text: bytes, beside_masks: bool = False) -> PanopticEvalError | None:
    for kind in candidates_for(path, beside_masks):
        if has_marks(text, kind.marks):
            return PanopticEvalError(f"{path} is not read: it is {kind.what}.", kind.instead)
    return None
