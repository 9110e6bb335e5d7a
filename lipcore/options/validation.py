"""Validation by pydantic, with an `InputError` that names the option, its value and the values allowed."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from lipcore.errors import InputError, show, unknown_name
from lipcore.options.constraints import JsonObject

_TYPE_NAMES = {"boolean": "true or false", "null": "null", "object": "an object with named fields", "string": "text"}


def allowed_values(schema: Mapping[str, Any]) -> str:
    """A JSON Schema in words. A `title` replaces the usual wording."""
    match schema:
        case {"title": str(title)}:
            return title
        case {"anyOf": members}:
            return ", or ".join(map(allowed_values, members))
        case {"enum": choices}:
            return " or ".join(map(json.dumps, choices))
        case {"const": choice}:
            return json.dumps(choice)
        case {"type": "integer", "minimum": low, "maximum": high}:
            return f"a whole number from {low} to {high}"
        case {"type": "number", "minimum": low, "maximum": high}:
            return f"a number from {low:g} to {high:g}"
        case {"items": item, "maxItems": length}:
            return f"a list of up to {length} items, each {allowed_values(item)}"
        case {"items": item}:
            return f"a list, each {allowed_values(item)}"
    return _TYPE_NAMES[schema["type"]]


class Validator:
    """Checks values against one annotation. It is slow to build and quick to use, so build it once."""

    def __init__(self, annotation: Any) -> None:
        self._adapter = TypeAdapter[Any](annotation, config=ConfigDict(strict=True))

    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    def accepts(self, value: Any) -> bool:
        return self._adapter.validator.isinstance_python(value)

    def check(self, name: str, value: Any) -> Any:
        """Return the value in its canonical form, or raise `InputError`."""
        try:
            return self._adapter.validator.validate_python(value)
        except ValidationError:
            raise InputError(f"{name} is {show(value)}, but must be {allowed_values(self.schema())}.") from None


FLAG = Validator(bool)
OBJECT = Validator(JsonObject)


@dataclass(frozen=True, kw_only=True)
class BaseOptions:
    """A frozen dataclass whose fields are validated against their annotations.

    The docstring under a field becomes its description in the API schema, the client and the reference. After changing
    a field, run `python -m tools.reference`.
    """

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    def __post_init__(self) -> None:
        validators = self.validators()
        for option in fields(self):
            if (value := getattr(self, option.name)) is not option.default:
                object.__setattr__(self, option.name, validators[option.name].check(option.name, value))

    @classmethod
    @cache
    def validators(cls) -> dict[str, Validator]:
        return {option.name: Validator(option.type) for option in fields(cls)}

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        schemas = TypeAdapter(cls).json_schema()["properties"]
        return {name: schema["description"].replace("\n", " ") for name, schema in schemas.items()}

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Like `cls(**values)`, but an unknown or missing name raises `InputError`."""
        validators = cls.validators()
        for name in values:
            if name not in validators:
                raise unknown_name("option", name, validators)
        for option in fields(cls):
            if option.default is MISSING and option.name not in values:
                allowed = allowed_values(validators[option.name].schema())
                raise InputError(f"{option.name} is missing. It must be {allowed}.")
        return cls(**values)
