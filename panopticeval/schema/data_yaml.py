"""data.yaml: where each split's files are, and the names that give class indices."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

_BLANK = ("", "~", "null", "Null", "NULL")


class DataYaml(BaseModel):
    """Further keys, such as `train` and `val`, name each split's folder of photographs."""

    model_config = ConfigDict(extra="allow")

    path: str | None = None
    annotations: dict[str, str]  # the key "" stands for every split
    panoptic_dir: dict[str, str] = {}
    names: dict[Annotated[int, Field(ge=0, lt=2**31)], str] = {}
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
        if not self.annotations:  # YOLO's labels lie beside the photographs
            return [split for split in ("train", "val", "test") if self.photographs(split)]
        return [split or self.default_split() for split in self.annotations]

    def default_split(self) -> str:
        keys = [*self.annotations, *self.panoptic_dir]
        if "" in self.annotations or not self.annotations:
            keys += [split for split in ("train", "val", "test") if self.photographs(split)]
        named = set(keys) - {""}
        return named.pop() if len(named) == 1 else "val"

    def photographs(self, split: str) -> list[str]:
        given = (self.model_extra or {}).get(split)
        folders = given if isinstance(given, list) else [given]
        return [folder for folder in folders if isinstance(folder, str) and folder not in _BLANK]
