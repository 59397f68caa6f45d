"""YAML within stated limits, with every scalar as text."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar, NamedTuple

import yaml

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.io.files import read_limited
from panopticeval.typedefs import StrPath

# Each limit holds with aliases expanded.
MAX_YAML_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000
MAX_YAML_DEPTH = 20
_LONGEST_INTEGER = 100  # characters; the time to read one grows with the square of its length
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class _TextLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Every scalar stays text, so that classes named `no`, `010` or `null` keep their names."""

    yaml_implicit_resolvers: ClassVar[Any] = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML does not check that a value fits its explicit tag, as in `!!bool x`."""
        kind = node.tag.rpartition(":")[2]
        if kind != "int" or len(node.value) <= _LONGEST_INTEGER:
            with contextlib.suppress(*_MISFITS):
                return super().construct_object(node, deep)
        problem = f"a value does not fit its tag, !!{kind}"
        raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        for key in (key for key, _ in pairs if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Size(NamedTuple):
    """Of a node, with its aliases expanded."""

    values: int
    characters: int
    depth: int

    def holding(self, part: _Size) -> _Size:
        depth = max(self.depth, part.depth + 1)
        return _Size(self.values + part.values, self.characters + part.characters, depth)


def _check_limits(data: bytes) -> None:
    """Measure the document with its aliases expanded, without building it."""
    anchored: dict[str | None, _Size] = {}
    opened: list[tuple[str | None, _Size]] = []  # the collections that have not ended
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size(1, 0, 1)))
            _check_size(_Size(1, 0, len(opened)))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, size = opened.pop()
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size = event.anchor, _Size(1, len(event.value), 0)
        elif not isinstance(event, yaml.AliasEvent):
            continue
        elif event.anchor in anchored:
            anchor, size = event.anchor, anchored[event.anchor]
        else:
            raise yaml.YAMLError(f"the alias *{event.anchor} is undefined, or holds itself")
        anchored[anchor] = size
        if opened:
            parent_anchor, parent = opened[-1]
            opened[-1] = parent_anchor, parent.holding(size)
            _check_size(opened[-1][1])


def _check_size(size: _Size) -> None:
    if size.depth > MAX_YAML_DEPTH:
        raise yaml.YAMLError(f"it is nested more than {MAX_YAML_DEPTH} deep")
    if size.values > MAX_YAML_VALUES:
        raise yaml.YAMLError(f"it expands to more than {MAX_YAML_VALUES:,} values")
    if size.characters > MAX_YAML_BYTES:
        raise yaml.YAMLError(f"it expands to more than {MAX_YAML_BYTES:,} characters")


def load_yaml(path: StrPath, report: Reporter) -> Any:
    """Parse a YAML file within limits, with every scalar as text; or report and raise Refused."""
    data = read_limited(path, MAX_YAML_BYTES, report)
    try:
        _check_limits(data)
        return yaml.load(data, _TextLoader)
    except yaml.reader.ReaderError as error:
        problem = f"it is not Unicode text (byte {error.position}); save it as UTF-8"
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).replace('in "<byte string>",', "at").split())
        mark = getattr(error, "problem_mark", None)
        if mark is not None and b"\t" in b"".join(data.splitlines()[mark.line : mark.line + 1]):
            problem += "; that line holds a tab, but YAML is indented with spaces"
    raise fatal(report, rules.UNREADABLE_FILE, f"cannot be read as YAML: {problem}.")
