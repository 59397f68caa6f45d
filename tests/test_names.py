"""No two modules or classes share a name for different things."""

import ast
from collections import defaultdict

from panopticeval.cli import cli
from panopticeval.schema.protocol_table import BENCHMARKS
from tests.support import ROOT

PACKAGE = ROOT / "panopticeval"
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def shared(pairs):
    places = defaultdict(list)
    for name, place in pairs:
        places[name].append(place.as_posix())
    return {name: found for name, found in places.items() if len(found) > 1}


def test_modules_share_a_name_only_as_two_parts_of_one_thing():
    commands = cli.list_commands(None)

    def is_second_part(module):
        """A command's flags beside its code, or a benchmark's rules beside its format."""
        return module.stem in {"cli": commands, "protocols": BENCHMARKS}.get(module.parts[0], ())

    places = [module.parent if module.stem == "__init__" else module for module in MODULES]
    named = [(p.stem, p) for p in places if p.parts and not is_second_part(p)]
    assert shared(named) == {}


def test_no_class_shares_its_name_with_another_or_with_a_type_alias():
    classes, aliases = [], []
    for module in MODULES:
        for node in ast.parse((PACKAGE / module).read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                classes.append((node.name, module))
            elif isinstance(node, ast.Assign) and isinstance(
                node.value, (ast.Subscript, ast.BinOp)
            ):
                aliases.append((ast.unparse(node.targets[0]), module))
    public = {name for name, _ in classes if not name.startswith("_")}
    assert shared(classes + [alias for alias in aliases if alias[0] in public]) == {
        # The adapter stands in for torchmetrics' class of that name.
        "PanopticQuality": ["adapters/torchmetrics.py", "scoring/streaming/image_metric.py"]
    }
