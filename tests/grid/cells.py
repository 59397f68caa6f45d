"""The cells of the grid: which exist, which are refused, and a few that cover every pair."""

import itertools
import random
from collections import Counter
from functools import cache
from typing import NamedTuple

from tests.grid.plain import RULES
from tests.grid.routes import ADAPTERS, BENCHMARK_ARRAYS, ROUTES
from tests.grid.scene import THINGS
from tests.grid.writers import WRITERS, format_of, shared_classes


class Cell(NamedTuple):
    truth: str  # a key of WRITERS
    pred: str
    truth_pixels: str
    pred_pixels: str
    packing: str = "folder"
    options: tuple[str, ...] = ()  # of OPTIONS, two at most
    protocol: str = "default"
    route: str = "threads"

    @property
    def chosen(self):
        """{keyword: value} of the options."""
        return dict(option.split("=") for option in self.options)

    @property
    def counts_background(self):
        """Whether the truth's indices are the lines of a list that begins with the background."""
        is_voc = (self.truth, self.truth_pixels) == ("voc", "8-bit")
        is_roboflow = self.truth == "semantic" and self.truth_pixels != "RGB"
        return (is_voc or is_roboflow) and "categories" not in self.chosen

    def __str__(self):
        sides = [f"{self.truth}.{self.truth_pixels}", f"{self.pred}.{self.pred_pixels}"]
        words = [*sides, self.packing, *self.options, self.protocol, self.route]
        return ",".join(word.removesuffix(".own") for word in words)


def plainest(truth, pred, **changes):
    cell = Cell(truth, pred, WRITERS[truth].pixels[0], WRITERS[pred].pixels[0])
    return cell._replace(**changes)


# `stage` says what each does to the files and to their meaning.
OPTIONS = [
    "background=new",
    "background=stuff",
    "binary=connected",
    "binary=whole",
    "categories=renumbered",
    "categories=same",
    "class_attribute=kind",
    "crowds=keep",
    "crowds=objects",
    "from_ids=contiguous",
    "from_ids=raw",
    "images=file",
    "instance_zero=object",
    "instance_zero=void",
    "keep_images=some",
    "mapping=drop",
    "mapping=merge",
    "mapping=rename",
    "overlap=fail",
    "overlap=order",
    "overlap=score",
    "overlap=smaller",
    "pred_categories=own",  # no option: the predictions list and number their classes themselves
    "pred_ids=names",
    "pred_ids=raw",
    "pred_suffix=other",
    "split=other",
    "stuff=truck",
    "suffix=masks",
    "things=named",
    "track_ids=absent",
    "track_ids=present",
    "void=marked",
    "zero=void",
]
_OF_THE_TRUTH = ("crowds", "from_ids", "images", "instance_zero", "split")
_OF_EITHER_SIDE = ("binary", "class_attribute", "overlap", "suffix", "track_ids", "void", "zero")
_OF_PREDICTIONS = {"pred_categories", "pred_ids", "pred_suffix"}
_CHANGE_CLASSES = {
    *("background", "categories", "from_ids", "mapping", "pred_ids", "stuff", "things", "zero")
}
_STACKS = ("pannuke", "conic", "phenobench")


@cache
def _classes(truth, pred):
    return shared_classes(WRITERS[truth], WRITERS[pred])


@cache
def _applies(option, truth_key, pred_key):
    """Whether a user with these two formats could want this option."""
    truth, pred, classes = WRITERS[truth_key], WRITERS[pred_key], _classes(truth_key, pred_key)
    keyword = option.partition("=")[0]
    if not classes:
        return False
    if keyword in _OF_THE_TRUTH and keyword not in truth.takes.split():
        return False
    if keyword in _OF_EITHER_SIDE:
        return keyword in f"{truth.takes} {pred.takes}".split()
    match option:
        case "pred_suffix=other":
            return "suffix" in pred.takes.split()
        case "pred_categories=own":
            return pred.names_classes == "in truth"
        case "pred_ids=names":  # a bare class cannot be told from an object of class 0
            return pred.names_classes != "always" and "bare_stuff" not in pred.keywords
        case "pred_ids=raw":
            return pred.names_classes != "always"
        case "from_ids=contiguous":
            return truth.names_classes == "never"
        case "from_ids=raw":
            return truth.names_classes != "never"
        case "mapping=merge" | "mapping=drop":
            return len(set(classes.values())) > 1
        case "stuff=truck":
            return len(set(classes.values())) > 1 and "truck" in classes
        case "things=named":
            return not classes.keys().isdisjoint(THINGS)
        case "background=stuff":
            return "road" in classes and truth.unlabelled == pred.unlabelled == "void"
    return True


def exists(cell):
    """Whether such files can be written, and such a call be made. If so, the cell is run."""
    truth, pred, chosen = WRITERS[cell.truth], WRITERS[cell.pred], cell.chosen
    if cell.truth_pixels not in truth.pixels or cell.pred_pixels not in pred.pixels:
        return False
    if truth.only_predicts or (pred.only_predicts and cell.route == "streaming"):
        return False
    if len(chosen) < len(cell.options):  # a keyword has one value
        return False
    if not all(_applies(option, cell.truth, cell.pred) for option in cell.options):
        return False
    if "pred_categories" in chosen and "pred_ids" in chosen:
        return False
    if chosen.get("mapping") == "merge" and "stuff" in chosen:  # the truck would be a car
        return False
    if "void" in chosen and "1-bit" in (cell.truth_pixels, cell.pred_pixels):
        return False
    if cell.route not in ("arrays", "streaming"):
        if "category" in f"{truth.takes} {pred.takes}".split() and (
            truth.keywords or pred.keywords
        ):
            return False  # the --category of one side would be a second rule for the other's maps
        # One call has one --divisor, and reads two folders of label maps alike.
        return cell.truth == cell.pred or format_of(cell.truth) != format_of(cell.pred)
    return _exists_in_memory(cell)


def _exists_in_memory(cell):
    is_benchmark = cell.truth == cell.pred == cell.protocol
    if not _classes(cell.truth, cell.pred) or (cell.protocol in _STACKS and not is_benchmark):
        return False
    if cell.protocol == "vipseg" or (cell.protocol, cell.route) == ("phenobench", "streaming"):
        return False  # the one needs the video metric, and the other its own maps
    if cell.route == "streaming":  # both sides are opened as datasets
        return _OF_PREDICTIONS.isdisjoint(cell.chosen)
    if cell.packing == "zip":
        return False
    if is_benchmark:
        return cell.protocol in BENCHMARK_ARRAYS and not cell.options
    has_adapters = cell.truth in ADAPTERS and cell.pred in ADAPTERS
    return has_adapters and cell.chosen.keys() <= {"zero", "binary"}


class Refusal(NamedTuple):
    reason: str
    pattern: str  # that the message must hold


NOT_A_STACK = Refusal("some benchmarks score only their own files", "its own files|stack")
NO_VIDEOS = Refusal("VIPSeg scores videos", "scores videos")
OWN_CLASSES = Refusal("a benchmark's own files have fixed classes", "own classes")
OTHER_CLASSES = Refusal("a metric for PanNuke or CoNIC needs all their classes", "do not fit")
NO_SCORES = Refusal("--overlap score needs a score on every mask", "PE6\\d\\d.*score|no score")
BOTH_KINDS = Refusal("--things and --stuff each settle every class", "things.* or .*stuff")
FROM_ZERO = Refusal("YOLO's class 0 may be the truth's background", "counts its classes from 0")
UNRELATED = Refusal("the two formats share no class", "categor|class|PE401|videos|frame")


def refusal(cell):
    """Why the product must refuse this cell, or None if it must give the plain count."""
    truth, pred, chosen = WRITERS[cell.truth], WRITERS[cell.pred], cell.chosen
    if cell.protocol in _STACKS and not cell.truth == cell.pred == cell.protocol:
        return NOT_A_STACK
    if not _classes(cell.truth, cell.pred):
        return UNRELATED
    is_own = cell.truth == cell.protocol and cell.route != "streaming"
    if is_own and not _CHANGE_CLASSES.isdisjoint(chosen):
        return OWN_CLASSES
    if chosen.get("overlap") == "score" and (truth.overlaps or not pred.scores):
        return NO_SCORES
    if "things" in chosen and "stuff" in chosen:
        return BOTH_KINDS
    loses_a_thing = "stuff" in chosen or chosen.get("mapping") in ("merge", "drop")
    if cell.protocol in _STACKS and loses_a_thing:
        return OTHER_CLASSES
    is_unsettled = cell.route != "streaming" and _OF_PREDICTIONS.isdisjoint(chosen)
    if cell.counts_background and pred.predicts_indices and is_unsettled:
        return FROM_ZERO
    if cell.protocol == "vipseg" and cell.truth not in ("step", "vipseg"):
        return NO_VIDEOS
    return None


def is_scored(cell):
    return exists(cell) and refusal(cell) is None


# Covering every pair of values


def _values(cell):
    """Most users have one format on both sides, so that counts as a value of its own."""
    values = [(field, value) for field, value in cell._asdict().items() if field != "options"]
    values += [("options", option) for option in cell.options]
    if cell.truth == cell.pred:
        values.append(("both", cell.truth))
    return sorted(values)


def pairs_in(cell):
    return set(itertools.combinations(_values(cell), 2))


_PIXELS = sorted({pixels for writer in WRITERS.values() for pixels in writer.pixels})
_AXES = {
    "truth_pixels": _PIXELS,
    "pred_pixels": _PIXELS,
    "packing": ["folder", "zip"],
    "options": OPTIONS,
    "protocol": list(RULES),
    "route": list(ROUTES),
}


def _with(cell, field, value):
    if field == "options":
        return cell._replace(options=tuple(sorted({*cell.options, value})))
    return cell._replace(**{field: value})


def _plainest_with(pair, formats):
    """For each two formats that allow it, the plainest cell that has both these values."""
    wanted = dict(pair)
    if "truth" in wanted or "both" in wanted:
        formats = [own for own in formats if own[0] == wanted.get("truth", wanted.get("both"))]
    if "pred" in wanted or "both" in wanted:
        formats = [own for own in formats if own[1] == wanted.get("pred", wanted.get("both"))]
    for truth, pred in formats:
        cell = plainest(truth, pred)
        for field, value in pair:
            if field in _AXES:
                cell = _with(cell, field, value)
        needs_own_rules = cell.route == "arrays" and truth == pred and truth in BENCHMARK_ARRAYS
        if needs_own_rules and "protocol" not in wanted:
            cell = cell._replace(protocol=truth)
        if exists(cell) and set(pair) <= set(_values(cell)):
            yield cell


def _enriched(cell, fixed, covered, rng):
    """Each further axis takes the value that covers the most new pairs."""
    for field in (
        "options",
        "options",
        "protocol",
        "truth_pixels",
        "pred_pixels",
        "packing",
        "route",
    ):
        if len(cell.options) == 2 if field == "options" else field in fixed:
            continue
        others = [v for v in _values(cell) if v[0] != field or field == "options"]

        def gain(value, field=field, others=others):
            own = (field, value)
            return sum((min(own, v), max(own, v)) not in covered for v in others if v != own)

        # Spawning costs as much as thirty other cells, so only its own pairs ask for it.
        values = [value for value in _AXES[field] if value != "spawned"]
        rng.shuffle(values)
        for value in sorted(values, key=gain, reverse=True):
            if is_scored(_with(cell, field, value)):
                cell = _with(cell, field, value)
                break
    return cell


def _benchmark_cells():
    """A benchmark's own files under its own rules take paths that no other cell does."""
    for protocol in RULES.keys() & WRITERS.keys():
        routes = [route for route in ROUTES if route != "spawned"]
        for pixels, route in itertools.product(WRITERS[protocol].pixels, routes):
            yield Cell(protocol, protocol, pixels, pixels, protocol=protocol, route=route)
        for option in OPTIONS:
            yield plainest(protocol, protocol, protocol=protocol, options=(option,))


@cache
def covering_cells():
    """Every pair of values that a scored cell can have is in one of these that is scored. Every
    other pair that exists is in one that is refused."""
    rng = random.Random(0)
    formats = list(itertools.product(WRITERS, repeat=2))
    values = [(field, key) for field in ("truth", "pred", "both") for key in WRITERS]
    values += [(field, value) for field, own in _AXES.items() for value in own]
    # S3DIS has ScanNet's reader and rules, so it needs only its own benchmark's cells.
    values = [value for value in values if value[1] != "s3dis"]
    pairs = list(itertools.combinations(sorted(values), 2))
    pairs = [(a, b) for a, b in pairs if a[0] != b[0] or a[0] == "options"]
    # First the costly cells, and those with little freedom.
    pairs.sort(key=lambda pair: (("route", "spawned") not in pair, pair[0][0] != "both"))
    cells = sorted(filter(exists, _benchmark_cells()))
    covered = set().union(*map(pairs_in, filter(is_scored, cells)))
    for pair in pairs:
        if pair in covered:
            continue
        rng.shuffle(formats)
        scored = filter(is_scored, _plainest_with(pair, formats))
        if candidates := list(itertools.islice(scored, 20)):
            best = max(candidates, key=lambda cell: len(pairs_in(cell) - covered))
            cells.append(_enriched(best, dict(pair), covered, rng))
            covered |= pairs_in(cells[-1])
        else:
            cells += itertools.islice(_plainest_with(pair, formats), 1)
    return list(dict.fromkeys(cells))


# The full cross


def _option_sets(truth, pred):
    options = [option for option in OPTIONS if _applies(option, truth, pred)]
    return [own for count in range(3) for own in itertools.combinations(options, count)]


def _axes_of(truth, pred):
    pixels = WRITERS[truth].pixels, WRITERS[pred].pixels
    return *pixels, _AXES["packing"], _option_sets(truth, pred), list(RULES), list(ROUTES)


def all_cells(truth, pred):
    cells = (Cell(truth, pred, *values) for values in itertools.product(*_axes_of(truth, pred)))
    return filter(exists, cells)


def random_cells(count):
    """Scored cells only, and none that spawns."""
    rng, cells = random.Random(1), {}
    while len(cells) < count:
        truth, pred = rng.choices(list(WRITERS), k=2)
        pred = truth if rng.random() < 0.3 else pred
        cell = Cell(truth, pred, *map(rng.choice, _axes_of(truth, pred)))
        if is_scored(cell) and cell.route != "spawned":
            cells[cell] = None
    return list(cells)


def _print_numbers(title, cells):
    numbers = Counter(map(refusal, cells))
    print(f"{title}: {numbers.total():,} cells, of which {numbers.pop(None):,} are scored")
    for refused, number in numbers.most_common():
        print(f"  {number:,} refused: {refused.reason}", flush=True)


if __name__ == "__main__":
    _print_numbers("Every pair", covering_cells())
    crosses = itertools.starmap(all_cells, itertools.product(WRITERS, repeat=2))
    _print_numbers("Full cross", itertools.chain.from_iterable(crosses))
