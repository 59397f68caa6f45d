"""data.yaml: where each split's files are, and the names that give class indices."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.io.files import fatal, read_limited
from panopticeval.schema.coco import problems
from panopticeval.text import place
from panopticeval.typedefs import StrPath

MAX_YAML_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000  # with aliases expanded
MAX_YAML_DEPTH = 20
_BLANK = ("", "~", "null", "Null", "NULL")


class SplitPaths(NamedTuple):
    name: str
    annotations: Path
    masks: Path | None
    images: Path | None


class DataYaml(BaseModel):
    """Further keys, such as `train` and `val`, name each split's folder of photographs."""

    model_config = ConfigDict(extra="allow")

    path: str | None = None
    annotations: dict[str, str]  # the key "" stands for every split
    panoptic_dir: dict[str, str] = {}
    names: dict[Annotated[int, Field(ge=0, lt=2**31)], str]
    nc: int | None = None

    @field_validator("path", "nc", mode="before")
    @classmethod
    def _blank_is_absent(cls, value: Any) -> Any:
        return None if value in _BLANK else value

    @field_validator("annotations", "panoptic_dir", mode="before")
    @classmethod
    def _by_split(cls, value: Any) -> Any:
        paths = {"": value} if isinstance(value, str) else value
        if isinstance(paths, dict):
            return {split: path for split, path in paths.items() if path not in _BLANK}
        return paths

    @field_validator("names", mode="before")
    @classmethod
    def _by_index(cls, value: Any) -> Any:
        return dict(enumerate(value)) if isinstance(value, list) else value

    @property
    def splits(self) -> list[str]:
        """The annotated splits. One JSON for all of them counts as the default split."""
        return [split or self.default_split() for split in self.annotations]

    def default_split(self) -> str:
        keys = [*self.annotations, *self.panoptic_dir]
        if "" in self.annotations:
            keys += [split for split in ("train", "val", "test") if self.photographs(split)]
        named = set(keys) - {""}
        return named.pop() if len(named) == 1 else "val"

    def photographs(self, split: str) -> str | None:
        folder = (self.model_extra or {}).get(split)
        return folder if isinstance(folder, str) and folder not in _BLANK else None

    def root(self, yaml_path: Path) -> Path:
        folder = yaml_path.parent
        if self.path is None:
            return folder
        given = _path(self.path)
        repeats_folder = folder.absolute().parts[-len(given.parts) :] == given.parts
        return folder if repeats_folder and not (folder / given).is_dir() else folder / given

    def locate(self, yaml_path: Path, split: str | None, report: Reporter) -> SplitPaths:
        split = split or self.default_split()
        root = self.root(yaml_path)
        annotations = self.annotations.get(split) or self.annotations.get("")
        if annotations is None:
            known = ", ".join(self.annotations) or "none"
            message = f"annotations has no split {split!r}; it has {known}."
            raise fatal(report, rules.SPLIT_ABSENT, message)
        masks = self.panoptic_dir.get(split) or self.panoptic_dir.get("")
        images = self.photographs(split)
        return SplitPaths(
            split,
            root / _path(annotations),
            root / _path(masks) if masks else None,
            root / _path(images) if images else None,
        )


def _path(text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path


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


def read_data_yaml(path: StrPath, report: Reporter) -> DataYaml:
    document = load_yaml(path, report)
    if not isinstance(document, dict):
        raise fatal(report, rules.WRONG_STRUCTURE, "should hold the keys annotations and names.")
    try:
        config = DataYaml.model_validate(document)
    except ValidationError as error:
        message = " ".join(f"{place(*at)} {problem}" for at, problem in problems(error))
        raise fatal(report, rules.WRONG_STRUCTURE, message) from None
    paths = (config.path, *config.annotations.values(), *config.panoptic_dir.values())
    if any("\0" in str(text) for text in (*paths, *map(config.photographs, config.splits))):
        message = "a path holds a null character: within double quotes, \\ starts an escape."
        raise fatal(report, rules.WRONG_STRUCTURE, message)
    if len(config.names) < len(document["names"]):
        raise fatal(report, rules.WRONG_STRUCTURE, "names gives one index twice.")
    if config.nc and config.nc != len(config.names):
        report(rules.WRONG_CLASS_COUNT, f"nc is {config.nc}, but names has {len(config.names)}.")
    return config
