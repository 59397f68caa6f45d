"""The keywords of `convert`, and the formats to which each applies."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.opening import is_yaml
from panopticeval.text import shown

Ids = Literal["raw", "contiguous"]
Names = str | list[str | int]
Model = TypeVar("Model", bound=BaseModel)

# Option: the formats that it can be read from, and written to. One of the two must fit.
_APPLIES = {
    "mask_dir": (("panoptic",), ()),
    "overlap": (("instances",), ()),
    "images": (("panoptic", "instances", "two-channel", "label-maps"), ()),
    "from_ids": (("panoptic", "instances", "two-channel", "label-maps"), ()),
    "category": (("label-maps",), ()),
    "class_dir": (("label-maps",), ()),
    "divisor": (("label-maps",), ()),
    "instance_zero": (("label-maps",), ()),
    "void": (("two-channel", "label-maps"), ("two-channel", "semantic")),
    "results": ((), ("instances",)),
    "data_yaml": ((), ("panoptic",)),
}


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    from_format: Literal[
        "panoptic", "instances", "two-channel", "cityscapes", "label-maps", "step"
    ] = "panoptic"
    to_format: Literal["panoptic", "instances", "semantic", "two-channel"] = "panoptic"
    split: str | None = None
    mask_dir: Path | None = None
    categories: Path | list[Any] | None = None
    images: Path | None = None
    image_dir: Path | None = None
    keep_images: Path | list[int | str] | None = None
    mapping: Path | dict[str | int, str | int | None] | None = None
    from_ids: Ids | None = None
    to_ids: Ids = "raw"
    things: Names | None = None
    stuff: Names | None = None
    background: Annotated[str, Field(min_length=1)] | None = None
    things_only: bool = False
    merge_stuff: bool | None = None
    overlap: Literal["smaller", "score", "order", "fail"] = "smaller"
    results: bool = False
    void: Annotated[int, Field(ge=0, le=65535)] | None = None
    category: Annotated[str, Field(min_length=1)] | None = None
    class_dir: Path | None = None
    divisor: Annotated[int, Field(ge=1)] | None = None
    instance_zero: Literal["crowd", "object", "void"] | None = None
    data_yaml: Path | None = None
    overwrite: bool = False

    def check(self, src: Path) -> None:
        """Refuse an option that would do nothing, and a source of the wrong kind."""
        for name, (sources, targets) in _APPLIES.items():
            is_given = getattr(self, name) != Request.model_fields[name].default
            if is_given and self.from_format not in sources and self.to_format not in targets:
                fitting = [*(f"--from {s}" for s in sources), *(f"--to {t}" for t in targets)]
                raise PanopticEvalError(f"{flag(name)} needs {' or '.join(fitting)}.")
        if self.from_format in ("panoptic", "instances") and src.is_dir():
            raise PanopticEvalError(
                f"{src} is a folder. Name the JSON, or say what the folder holds: --from "
                "two-channel, cityscapes, label-maps or step."
            )
        files = (src, self.categories, self.images, self.data_yaml)
        has_splits = any(isinstance(file, Path) and is_yaml(file) for file in files)
        if self.split and not has_splits and self.from_format not in ("cityscapes", "step"):
            raise PanopticEvalError("--split needs a data.yaml, or --from cityscapes or step.")

    @property
    def inputs(self) -> list[Path]:
        values = (getattr(self, name) for name in Request.model_fields if name != "data_yaml")
        return [value for value in values if isinstance(value, Path)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(model: type[Model], keywords: dict[str, Any]) -> Model:
    try:
        return model(**keywords)
    except ValidationError as error:
        detail = error.errors(include_url=False)[-1]
        name = detail["loc"][0]
        if detail["type"] == "extra_forbidden":
            known = ", ".join(model.model_fields)
            raise PanopticEvalError(f"There is no option {name!r}. Options: {known}.") from None
        wanted = detail["msg"].removeprefix("Input ")
        raise PanopticEvalError(f"{name} {wanted}, not {shown(detail['input'])}.") from None
