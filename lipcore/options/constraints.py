"""Constraints for pydantic's `Annotated` types, such as `Annotated[int, Range(1, 512)]`.

Validation is strict, so true is not a number and "3" is not 3. These constraints also accept the numpy and JSON forms
of a value, and convert them to plain, hashable Python.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, GetCoreSchemaHandler, GetPydanticSchema, InstanceOf

from lipcore.numerics.rounding import FLOAT32_MAX

JsonObject = InstanceOf[dict[str, Any]]


def require(predicate: Callable[[Any], object]) -> AfterValidator:
    def validate(value: Any) -> Any:
        if not predicate(value):
            raise ValueError
        return value

    return AfterValidator(validate)


def validate_as(annotation: Any) -> GetPydanticSchema:
    """Validate with this annotation, in place of the one that type checkers see."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(annotation))


def one_of(*choices: str | None) -> GetPydanticSchema:
    return validate_as(Literal[choices])


def key_of(table: Mapping[str, object]) -> GetPydanticSchema:
    """A key that the table has when the value is checked, which may be after more have been registered."""
    choices = Field(json_schema_extra=lambda schema: schema.update(enum=list(table)))
    return validate_as(Annotated[str, require(table.__contains__), choices])


def matching(pattern: str, title: str) -> GetPydanticSchema:
    """Text that matches the pattern as a whole. Error messages show the title in place of the pattern."""
    schema = Field(title=title, json_schema_extra={"pattern": f"^{pattern}$"})
    return validate_as(Annotated[str, require(re.compile(pattern).fullmatch), schema])


def items(max_length: int | None = None) -> GetPydanticSchema:
    """A tuple that may also be given as a list or an array."""
    length = Field(max_length=max_length, fail_fast=True)
    return GetPydanticSchema(lambda source, handler: handler(Annotated[source, length, BeforeValidator(_as_tuple)]))


@dataclass(frozen=True)
class Range:
    """A number from `low` to `high`, both included. As in JSON Schema, 3.0 is an integer."""

    low: float
    high: float

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        limits = Field(ge=self.low, le=self.high, strict=False)
        return handler(Annotated[source, limits, BeforeValidator(_require_real)])


def _as_tuple(value: Any) -> Any:
    is_list = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return tuple(value) if is_list else value


def _require_real(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float | Real):
        raise ValueError
    return value


_T = TypeVar("_T")
_ByName = Annotated[dict[str, _T], Field(title="an object of such values by name", fail_fast=True)]
PerFeature: TypeAlias = _T | Annotated[tuple[_T | None, ...], items()] | _ByName[_T]

Reading = Annotated[float, Range(-FLOAT32_MAX, FLOAT32_MAX)]
ReadingRange = Annotated[
    tuple[Reading, ...],
    items(2),
    require(lambda ends: len(ends) == 2 and ends[0] <= ends[1]),
    Field(title="a pair [low, high] of finite numbers with low ≤ high", json_schema_extra={"minItems": 2}),
]
NodeList = Annotated[tuple[Annotated[int, Range(0, 2**31)] | str, ...], items()]
