"""One cell's two sides: what their files hold, the keywords that read them, and what they mean."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tests.grid import files, plain
from tests.grid.plain import BACKGROUND
from tests.grid.scene import HEIGHT, IGNORED, WIDTH, Category, Image
from tests.grid.writers import WRITERS, Writer, format_of, shared_classes

RENAMED = "vehicle"
# The particular options, and the values of those whose label is not their value.
_PARTICULAR = (
    *("binary", "class_attribute", "crowds", "instance_zero", "overlap", "suffix", "void", "zero"),
)
_VALUES = {"suffix": "_masks", "void": 200}


@dataclass(frozen=True)
class Side:
    """All that a writer needs."""

    key: str
    writer: Writer
    pixels: str
    is_truth: bool
    is_dataset: bool  # it lists its images and categories, as a truth does
    keywords: dict  # that read it alone
    images: list[Image]
    categories: list[Category]
    numbers: dict[str, int]  # what the files hold for each class
    split: str

    @property
    def suffix(self):
        return self.keywords.get("suffix", "")

    @property
    def is_binary(self):
        return "binary" in self.keywords or (self.pixels == "1-bit" and not self.writer.overlaps)

    @property
    def has_class_zero(self):
        return 0 in self.numbers.values()

    @property
    def void_class(self):
        return self.keywords.get("void", 255 if self.has_class_zero else 0)

    @property
    def has_background(self):
        """Whether a pixel outside all segments is background, and not void."""
        is_zero_taken = self.writer.names_classes == "never" and self.has_class_zero
        is_zero_void = is_zero_taken or self.keywords.get("zero") == "void"
        return self.writer.unlabelled == "background" and not is_zero_void

    def image_records(self):
        return [
            {"id": i.id, "file_name": f"{i.name}.jpg", "height": i.shape[0], "width": i.shape[1]}
            for i in self.images
        ]

    def category_records(self):
        """As the side's own files have them: wrong wherever an option is to put them right."""
        records = records_of(self.categories)
        for record in records:
            if self.keywords.get("from_ids") == "raw":
                record["name"] = f"class {record['id']}"
            if "things" in self.keywords or "stuff" in self.keywords:
                record["isthing"] = int("stuff" in self.keywords)
            if not self.writer.says_isthing:
                del record["isthing"]
        return records


def records_of(categories):
    """Not in the order of the ids, on which nothing may depend."""
    return [{"id": c.id, "name": c.name, "isthing": int(c.isthing)} for c in categories[::-1]]


def _numbered(categories, first):
    return [category._replace(id=at) for at, category in enumerate(categories, first)]


def _renumbered(categories):
    """Other ids, in another order. A stuff class stays first, since an index may then be 0."""
    return _numbered([categories[0], *categories[:0:-1]], 4)


class Stage:
    def __init__(self, cell, scene, mapping=None, changed_rules=None):
        self.cell, self.scene, self.chosen = cell, scene, cell.chosen
        self.writers = WRITERS[cell.truth], WRITERS[cell.pred]
        self.classes = shared_classes(*self.writers)
        # A class that is a thing in the files, and that --stuff makes stuff.
        self.made_stuff = self.classes["truck"] if "stuff" in self.chosen else None
        self.mapping = mapping or self._mapping()
        self.own_categories = self._own_categories(scene)
        self.categories = self._categories()
        self.kept = [image.number for image in scene.truth]
        if "keep_images" in self.chosen:
            self.kept = [number for number in self.kept if number % 4 != 1]
        self.rules = plain.RULES[cell.protocol]._replace(**changed_rules or {})
        self.rule_keywords = dict(changed_rules or {})
        if "average_by" in self.rule_keywords:
            tissues = {number: {"tissue": plain.tissue_of(number)} for number in self.kept}
            self.rule_keywords["attributes"] = tissues
        self.truth = self._truth()
        self.pred = self._pred()

    def swapped(self):
        """The stage whose truth is this one's prediction: that, written as a dataset."""
        cell, scene = self.cell, self.scene
        cell = cell._replace(truth=cell.pred, truth_pixels=cell.pred_pixels)
        cell = cell._replace(pred=self.cell.truth, pred_pixels=self.cell.truth_pixels)
        takes = self.writers[1].takes.split()
        options = [option for option in cell.options if not option.startswith("from_ids")]
        if "images" not in takes:
            options = [option for option in options if not option.startswith("images")]
        scene = scene._replace(truth=scene.pred, pred=scene.truth)
        return Stage(cell._replace(options=tuple(options)), scene)

    # Categories

    def _mapping(self):
        names = list(dict.fromkeys(self.classes.values()))
        things = [self.classes[name] for name in ("car", "person", "truck") if name in self.classes]
        stuff = [name for name in names if name not in things]
        match self.chosen.get("mapping"):
            case "merge":
                return {own[-1]: own[0] for own in (things, stuff) if len(own) > 1}
            case "drop":
                return {own[-1]: None for own in (things, stuff) if len(own) > 1}
            case "rename":
                return {names[0]: RENAMED}
        return {}

    def _own_categories(self, scene):
        """Those of the truth's files. They are the prediction's, if only that has fixed ones."""
        truth, pred = self.writers
        if truth.classes:
            categories = truth.classes
        elif truth.one_class:
            categories = [Category(1, self.classes["car"], True)]
        elif pred.classes:
            categories = _renumbered(pred.classes)
        else:
            categories = scene.categories
        if truth.first_id is not None:
            categories = _numbered(categories, truth.first_id)
        return [c._replace(isthing=c.isthing and c.name != self.made_stuff) for c in categories]

    def _categories(self):
        """Those whose ids a prediction uses: of --categories where that is given."""
        if self.chosen.get("categories") == "renumbered" and self.chosen.get("from_ids") != "raw":
            return _renumbered(self.own_categories)
        return self.own_categories

    def _names_after_mapping(self, isthing):
        names = [c.name for c in self.categories if c.isthing == isthing]
        if self.writers[0].invents_ids and not self._needs_categories():
            drawn = {self.classes.get(s.name) for image in self.scene.truth for s in image.segments}
            names = [name for name in names if name in drawn]
        names = [self.mapping.get(name, name) for name in names]
        return list(dict.fromkeys(filter(None, names)))

    def _needs_categories(self):
        truth, pred = self.writers
        if "categories" in self.chosen or self.chosen.get("from_ids") == "raw":
            return True
        if truth.names_classes == "never":
            return "images" not in self.chosen
        is_numbered = pred.names_classes != "always" and "pred_categories" not in self.chosen
        return truth.invents_ids and is_numbered

    # The two sides

    def _truth(self):
        writer, chosen = self.writers[0], self.chosen
        keywords = self._keywords(self.cell.truth, self.cell.truth_pixels)
        for keyword in ("from_ids", "images"):
            if keyword in chosen and keyword in writer.takes.split():
                keywords[keyword] = chosen[keyword]
        if self.mapping:
            keywords["mapping"] = self.mapping
        if "background" in chosen:
            is_new = chosen["background"] == "new"
            keywords["background"] = BACKGROUND if is_new else self.classes["road"]
        if "stuff" in chosen and "things" not in chosen and self._names_after_mapping(False):
            keywords["stuff"] = self._names_after_mapping(False)
        elif "things" in chosen or "stuff" in chosen or not writer.says_isthing:
            keywords["things"] = self._names_after_mapping(True)
        if "things" in chosen and "stuff" in chosen:
            keywords["stuff"] = self._names_after_mapping(False)
        categories = self.categories if writer.names_classes == "never" else self.own_categories
        is_indexed = keywords.get("from_ids") == "contiguous"
        numbers = _numbered(categories, 0) if is_indexed else categories
        return self._side(True, True, keywords, categories, numbers)

    def _pred(self):
        writer, chosen = self.writers[1], self.chosen
        keywords = self._keywords(self.cell.pred, self.cell.pred_pixels)
        if "pred_suffix" in chosen:
            keywords["suffix"] = "_cp_masks"
        if writer.names_classes == "always" or "pred_categories" in chosen:
            categories = writer.classes or _renumbered(self.categories)
            if writer.first_id is not None:
                categories = _numbered(categories, writer.first_id)
            return self._side(False, True, keywords, categories, categories)
        is_read_alike = self.cell.pred == self.cell.truth and chosen.get("from_ids") == "contiguous"
        usual = "names" if writer.predicts_indices or is_read_alike else "raw"
        is_indexed = chosen.get("pred_ids", usual) == "names"
        # A detector never counts the background, though the truth's list may begin with it.
        first = 1 if self.cell.counts_background and not writer.overlaps else 0
        if writer.counts_from_one and "pred_ids" not in chosen:
            is_indexed, first = True, first + 1
        numbers = _numbered(self.categories, first) if is_indexed else self.categories
        return self._side(False, False, keywords, self.categories, numbers)

    def _keywords(self, key, pixels):
        writer = WRITERS[key]
        takes = writer.takes.split()
        keywords = {"from_format": format_of(key), **writer.keywords}
        for keyword in _PARTICULAR:
            if keyword in self.chosen and keyword in takes:
                keywords[keyword] = _VALUES.get(keyword, self.chosen[keyword])
        if "track_ids" in self.chosen and "track_ids" in takes:
            keywords["track_ids"] = self.chosen["track_ids"] == "present"
        if "split" in self.chosen and "split" in takes:
            keywords["split"] = self._split()
        if "category" in takes:
            keywords["category"] = self.classes["car"]
        if "binary" in takes and self._is_any_map_one_bit():
            keywords.setdefault("binary", "connected")
        return keywords

    def _is_any_map_one_bit(self):
        pixels = self.cell.truth_pixels, self.cell.pred_pixels
        sides = zip(self.writers, pixels, strict=True)
        return any("binary" in writer.takes.split() and own == "1-bit" for writer, own in sides)

    def _split(self):
        return self.writers[0].other_split if "split" in self.chosen else "val"

    def _side(self, is_truth, is_dataset, keywords, categories, numbers):
        cell = self.cell
        key, pixels = (cell.truth, cell.truth_pixels) if is_truth else (cell.pred, cell.pred_pixels)
        numbers = {category.name: category.id for category in numbers}
        writer, split = WRITERS[key], self._split()
        side = Side(
            key, writer, pixels, is_truth, is_dataset, keywords, [], categories, numbers, split
        )
        images = self.scene.truth if is_truth else self.scene.pred
        return replace(side, images=[self._named(self._held(image, side)) for image in images])

    # What the files hold

    def _held(self, image, side):
        writer = side.writer
        classes = self.classes or shared_classes(writer)
        is_map = writer.unlabelled == "background" and not writer.overlaps
        if writer.marks_void or (is_map and "void" in side.keywords):
            classes = classes | {IGNORED: IGNORED}
        keeps_crowds = writer.crowds and side.keywords.get("crowds") != "objects"
        segments = []
        for segment in image.segments:
            if segment.name in classes:
                name = classes[segment.name]
                isthing = segment.isthing and name != self.made_stuff
                crowd = segment.crowd and keeps_crowds and isthing
                score = segment.score if writer.scores else None
                segments.append(
                    replace(segment, name=name, isthing=isthing, crowd=crowd, score=score)
                )
        image = image.with_segments(segments)
        is_unranked = self.cell.route == "arrays" and side.is_truth
        if not writer.overlaps or side.keywords.get("overlap") == "fail" or is_unranked:
            image = plain.painted(image)
        image = plain.joined(image, [self.made_stuff] if writer.objects else classes.values())
        if side.keywords.get("binary") == "connected":
            image = plain.blobs(self._reshaped(image))
        elif side.is_binary:
            image = plain.joined(image, self.classes.values())
        return self._reshaped(image)

    def _reshaped(self, image):
        """Both sides take the shape that either format needs."""
        if any(writer.one_size for writer in self.writers):
            padding = (0, HEIGHT - image.shape[0]), (0, WIDTH - image.shape[1])
            if image.shape[0] > 1:
                segments = [replace(s, mask=np.pad(s.mask, padding)) for s in image.segments]
                image = replace(image, shape=(HEIGHT, WIDTH), segments=segments)
        if any(writer.points for writer in self.writers):
            segments = [replace(s, mask=s.mask.reshape(1, -1)) for s in image.segments]
            image = replace(image, shape=(1, image.shape[0] * image.shape[1]), segments=segments)
        return image

    def _named(self, image):
        """An id differs from the name's number wherever it may, so that the names must pair."""
        truth, pred = self.writers
        pattern = truth.image_name or pred.image_name
        name = (pattern or "img_{:03}").format(image.number)
        if truth.video_of and self.cell.pred == "instances":  # a results list has only ids
            return replace(image, name=name, id=f"{truth.video_of(self._split())}/{name}")
        if "vipseg" in (self.cell.truth, self.cell.pred):  # as a panoptic JSON, it pairs by id
            video = (truth.video_of or pred.video_of)(self._split())
            return replace(image, name=name, id=f"{video}/{name}")
        if pattern:
            return replace(image, name=name, id=image.number if name.isdecimal() else name)
        has_ids = truth.numbers_images or "images" in self.chosen
        return replace(image, name=name, id=900 - image.number if has_ids else name)

    # What they mean

    def meaning(self, side):
        """The images that are to be scored, as the documentation says they are read."""
        return [self._meaning(image, side) for image in side.images if image.number in self.kept]

    def _meaning(self, image, side):
        dropped = [name for name, new in self.mapping.items() if new is None]
        if side.writer.overlaps:  # what lies below a dropped mask shows through
            image = image.with_segments(s for s in image.segments if s.name not in dropped)
            usual = "order" if side.writer.stacks_in_order else None
            image = plain.painted(image, side.keywords.get("overlap", usual))
        instance_zero = side.keywords.get("instance_zero")
        segments = []
        for segment in image.segments:
            name = self.mapping.get(segment.name, segment.name)
            if name is None or (segment.crowd and instance_zero == "void"):
                name = IGNORED
            segments.append(replace(segment, name=name, crowd=segment.crowd and not instance_zero))
        image = image.with_segments(segments)
        stuff = {segment.name for segment in segments if not segment.isthing}
        if side.writer.stuff_apart:  # then only what the mapping merged is joined
            stuff &= set(self.mapping.values()) - {RENAMED}
        image = plain.joined(image, stuff)
        if side.has_background or self._lists_only_objects(side):
            image = plain.filled(image, BACKGROUND)
        if "background" in self.chosen:
            image = image.with_segments(s for s in image.segments if s.name != IGNORED)
            name = self.truth.keywords["background"]
            image = plain.filled(plain.joined(image, [name]), name)
        return image

    def _lists_only_objects(self, side):
        may_have_background = side.is_truth and side.writer.background_without_stuff
        has_stuff = self._names_after_mapping(False) or "background" in self.chosen
        return may_have_background and not has_stuff

    def count(self):
        pred = self.swapped().truth if self.cell.route == "streaming" else self.pred
        return plain.count(self.meaning(self.truth), self.meaning(pred), self.rules)

    # Writing

    def write_truth(self, folder):
        """Its path, and the keywords that open it as a dataset."""
        path, keywords = self._write(self.truth, folder / "truth")
        records = records_of(self.categories)
        if "images" in keywords:
            document = {"images": self.truth.image_records()}
            if self.writers[0].names_classes == "never":
                document["categories"] = records
            keywords["images"] = files.save_json(folder / "images.json", document)
        if self._needs_categories():
            if RENAMED in self.mapping.values() and self._is_matched_by_name():
                renamed = next(r for r in records if self.mapping.get(r["name"]) == RENAMED)
                records.append(renamed | {"id": 60, "name": RENAMED})
            keywords["categories"] = files.save_json(folder / "categories.json", records)
        if "keep_images" in self.chosen:
            kept = [image for image in self.truth.images if image.number in self.kept]
            keywords["keep_images"] = [image.name for image in kept]
        return path, keywords

    def _is_matched_by_name(self):
        """Then --categories must list the names that the mapping gives."""
        return self.writers[0].names_classes != "never" and self.chosen.get("from_ids") != "raw"

    def write(self, folder):
        """Both paths, and the keywords of `score`."""
        truth, keywords = self.write_truth(folder)
        pred, own = self._write(self.pred, folder / "pred")
        keywords["pred_from"] = own.pop("from_format")
        if "class_dir" in own:
            keywords["pred_class_dir"] = own.pop("class_dir")
        if "pred_suffix" in self.chosen:
            keywords["pred_suffix"] = own.pop("suffix")
        if "pred_ids" in self.chosen:
            keywords["pred_ids"] = self.chosen["pred_ids"]
        elif self.pred.writer.counts_from_one:
            if self.cell.truth != "yolo" or "categories" in self.chosen:
                keywords["pred_ids"] = "from-one"
        elif self.cell.truth == "panoptic" and "split" in self.chosen and not self.pred.is_dataset:
            # Against a data.yaml, numbers may be ids or indices.
            keywords["pred_ids"] = "names" if self.pred.writer.predicts_indices else "raw"
        elif (self.cell.truth, self.cell.pred) == (
            "yolo",
            "instances",
        ) and not self.pred.is_dataset:
            keywords["pred_ids"] = "raw"  # no result is of class 0, so they may count from 1
        if self.cell.protocol != "default":
            keywords["protocol"] = self.cell.protocol
        return truth, pred, keywords | own | self.rule_keywords

    def _write(self, side, folder):
        if "split" in side.keywords and (side.is_dataset or side.writer.classes):
            # The usual split holds other images, which must stay out.
            others = [replace(i, number=i.number + 500) for i in side.images if i.segments][:2]
            side.writer.write(
                folder, replace(side, split="val", images=[*map(self._named, others)])
            )
        path = side.writer.write(folder, side)
        root = folder
        if self.cell.packing == "zip":
            archive = Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))
            shutil.rmtree(folder)
            root = archive / folder.name
            stands_for_it = path == folder or path.suffix == ".json"
            is_one_of_many = path != folder and "split" in side.keywords
            path = (
                archive if stands_for_it and not is_one_of_many else root / path.relative_to(folder)
            )
        keywords = {k: root / v if isinstance(v, Path) else v for k, v in side.keywords.items()}
        return path, keywords
