"""Say what was read and assumed, for every input but a panoptic file that was named itself."""

from __future__ import annotations

from panopticeval.calls import note_read
from panopticeval.checks.read_input import ReadInput
from panopticeval.formats import FORMATS
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.schema.protocol_table import BENCHMARKS


def describe(dataset: Dataset, reading: Reading) -> None:
    found = dataset.found
    if found is None or (FORMATS[found.format_name].is_native and not found.is_elsewhere):
        return
    if reading.for_benchmark:
        return
    splits = [dataset.split] if dataset.split else []
    is_within = found.path.is_relative_to(found.given)
    within = found.path.relative_to(found.given).as_posix() if is_within else found.path.name
    note_read(
        ReadInput(
            dataset.side,
            found.given.name or found.given.absolute().name,
            None if within == "." else within,
            found.format_name,
            splits,
            _classes(dataset) if dataset.side == "gt" else [],
            _assumed(dataset, reading),
        )
    )


def _classes(dataset: Dataset) -> list[str]:
    categories = dataset.categories
    return [name for i, name in categories.name_by_id.items() if i not in categories.backgrounds]


def _assumed(dataset: Dataset, reading: Reading) -> list[str]:
    assert dataset.found is not None
    found, categories, assumed = dataset.found, dataset.categories, []
    if "category" in found.options:
        assumed.append(f"each value is one {found.options['category']}")
    if "categories" in found.options:
        assumed.append(f"the {found.options['categories'].name} above it names the classes")
    if found.options.get("suffix"):
        assumed.append(f"the masks' names end in {found.options['suffix']}")
    if dataset.side == "pred":
        return assumed
    kinds = {
        isthing
        for i, isthing in zip(categories.ids, categories.isthing, strict=True)
        if i not in categories.backgrounds
    }
    default = FORMATS[found.format_name].isthing
    if kinds == {default} != {None} and reading.things is None and reading.stuff is None:
        assumed.append(f"all classes are {'things' if default else 'stuff'}")
    if dataset.file is None and reading.zero is None and reading.background is None:
        outside = "background" if categories.backgrounds else "void"
        assumed += [f"unlabelled pixels are {outside}"] if "zero" in reading.format.options else []
    if found.format_name in BENCHMARKS and reading.benchmark is None:
        assumed.append(f"COCO's rules apply, not those of the protocol {found.format_name}")
    return assumed
