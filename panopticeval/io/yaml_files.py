"""YAML within stated limits, with every scalar as text."""

from __future__ import annotations

from typing import Any, ClassVar

import yaml

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.io.files import read_limited
from panopticeval.typedefs import StrPath

MAX_YAML_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000  # with aliases expanded
MAX_YAML_DEPTH = 20


class _TextLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Every scalar stays text, so that classes named `no`, `010` or `null` keep their names."""

    yaml_implicit_resolvers: ClassVar[Any] = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _check_limits(data: bytes) -> None:
    """Measure the document with its aliases expanded, without building it."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
            continue
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_YAML_DEPTH} deep")
        if values > MAX_YAML_VALUES:
            raise yaml.YAMLError(f"it expands to more than {MAX_YAML_VALUES:,} values")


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
