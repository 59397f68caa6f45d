"""Pydantic, imported only once something needs validating or explaining.

Importing it takes as long as scoring 300 images, and regular files with default options need
none of it. So the schemas on that path use these stand-ins.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from typing_extensions import Self, dataclass_transform

Value = TypeVar("Value")

if TYPE_CHECKING:
    from pydantic import ValidationError as ValidationError
else:

    def __getattr__(name: str) -> Any:
        """`except deferred.ValidationError` looks the class up only when something is raised."""
        if name != "ValidationError":
            raise AttributeError(name)
        from pydantic import ValidationError

        return ValidationError


class Adapter(Generic[Value]):
    """Stands in for a `TypeAdapter`."""

    def __init__(self, schema: type[Value] | Any) -> None:
        self.schema = schema

    @cached_property
    def validate_python(self) -> Callable[[Any], Value]:
        from pydantic import TypeAdapter

        return TypeAdapter(self.schema).validator.validate_python


class Limits:
    """Stands in for a `Field` within `Annotated`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[source, Field(**self.settings)])


class Check:
    """Stands in for an `AfterValidator`, or for a `BeforeValidator`."""

    def __init__(self, function: Callable[[Any], Any], *, before: bool = False) -> None:
        self.function, self.before = function, before

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import AfterValidator, BeforeValidator

        validator = BeforeValidator if self.before else AfterValidator
        return validator(self.function).__get_pydantic_core_schema__(source, handler)


@dataclass_transform(frozen_default=True)
class FrozenModel:
    """Stands in for a frozen `BaseModel` whose fields all have defaults, as a dataclass."""

    defaults: ClassVar[dict[str, Any]]
    _adapter: ClassVar[Adapter[Any]]
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature, slowly
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        cls.defaults, cls._adapter = {field.name: field.default for field in fields}, Adapter(cls)

    @classmethod
    def validated(cls, values: Mapping[str, Any]) -> Self:
        """Raises ValidationError."""
        if all(map(cls._is_default, values, values.values())):
            return cls()
        return cls._adapter.validate_python(dict(values))

    @classmethod
    def _is_default(cls, name: str, value: Any) -> bool:
        default = cls.defaults.get(name, dataclasses.MISSING)
        return type(value) is type(default) and value == default

    @property
    def given(self) -> set[str]:
        """The fields that do not have their defaults."""
        return {name for name in self.defaults if not self._is_default(name, getattr(self, name))}

    def replaced(self, **changes: Any) -> Self:
        """A copy with these values, which are not validated."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
