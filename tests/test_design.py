"""The shape that docs/architecture.md describes."""

import ast
import dataclasses
import re

import pytest

from panopticeval.cli import cli
from panopticeval.data.batches import Batch
from panopticeval.data.pairing import Pairing
from panopticeval.data.run import Run
from panopticeval.data.splits import Splits
from panopticeval.formats import READABLE, WRITABLE
from panopticeval.formats.dataset import Classes, Dataset, Masks
from panopticeval.formats.images import Images
from panopticeval.formats.reading import DECLARED, Reading
from panopticeval.formats.remap import Remap
from panopticeval.schema.keywords import declarations
from panopticeval.schema.options import Options, ScoringKeywords
from panopticeval.schema.protocol_table import BENCHMARKS
from tests.support import ROOT

SOURCES = {path: path.read_text("utf-8") for path in sorted((ROOT / "panopticeval").rglob("*.py"))}


def nodes(kind):
    for path, text in SOURCES.items():
        yield from ((path, node) for node in ast.walk(ast.parse(text)) if isinstance(node, kind))


def test_no_record_has_more_than_24_fields():
    sizes = {
        node.name: sum(isinstance(line, ast.AnnAssign) for line in node.body)
        for _, node in nodes(ast.ClassDef)
    }
    assert sizes["Dataset"] > 5
    assert {name: size for name, size in sizes.items() if size > 24} == {}


@pytest.mark.parametrize(
    "record", [Dataset, Images, Masks, Classes, Remap, Pairing, Batch, Splits, Reading, Run]
)
def test_the_central_records_are_frozen(record):
    assert dataclasses.is_dataclass(record) and record.__dataclass_params__.frozen


def test_there_is_one_context_variable():
    found = [path.name for path, text in SOURCES.items() for _ in re.findall(r"ContextVar\(", text)]
    assert found == ["calls.py"]


def test_only_the_formats_compare_a_formats_name():
    names = {*READABLE, *WRITABLE} - {*BENCHMARKS, "semantic"}  # also protocols, and a metric
    found = []
    for path, comparison in nodes(ast.Compare):
        constants = {n.value for n in ast.walk(comparison) if isinstance(n, ast.Constant)}
        is_about_format = "format" in ast.unparse(comparison) or "_from" in ast.unparse(comparison)
        if constants & names and is_about_format and "formats" not in path.parts:
            found.append(f"{path.name}:{comparison.lineno}")
    assert found == []


def test_each_declared_option_is_a_flag_of_score():
    scoring = declarations(ScoringKeywords)
    assert scoring.keys() == Options.defaults.keys()
    flags = {parameter.name for parameter in cli.get_command(None, "score").params}
    assert flags >= {*DECLARED, *scoring}
