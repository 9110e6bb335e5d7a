"""Rules for option values. Each one checks a value, says itself in words, and gives its JSON Schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from lipcore.errors import InputError, show, unknown_name


class Rule(ABC):
    """A set of allowed values."""

    @abstractmethod
    def accepts(self, value: Any) -> bool: ...

    @abstractmethod
    def words(self) -> str: ...

    @abstractmethod
    def schema(self) -> dict[str, Any]: ...

    def canonical(self, value: Any) -> Any:
        """The plain, hashable form of an accepted value."""
        return value

    def check(self, name: str, value: Any) -> Any:
        """Return the canonical value, or raise an error that names the option."""
        if not self.accepts(value):
            raise InputError(f"{name} is {show(value)}, but must be {self.words()}.")
        return self.canonical(value)


class Choice(Rule):
    """One of a few words; None stands for JSON's null."""

    def __init__(self, *choices: str | None) -> None:
        self.choices = choices

    def accepts(self, value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in self.choices

    def words(self) -> str:
        return " or ".join("null" if choice is None else f'"{choice}"' for choice in self.choices)

    def schema(self) -> dict[str, Any]:
        return {"enum": list(self.choices)}


class Registered(Choice):
    """One of the names that a table holds at the time."""

    def __init__(self, table: Mapping[str, object]) -> None:
        self._table = table

    @property
    def choices(self) -> tuple[str | None, ...]:  # type: ignore[override]
        return tuple(self._table)


class Flag(Rule):
    def accepts(self, value: Any) -> bool:
        return isinstance(value, bool)

    def words(self) -> str:
        return "true or false"

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}


class Mapped(Rule):
    """Named fields, whatever they hold."""

    def accepts(self, value: Any) -> bool:
        return isinstance(value, dict)

    def words(self) -> str:
        return "an object with named fields"

    def schema(self) -> dict[str, Any]:
        return {"type": "object"}


@dataclass(frozen=True)
class Text(Rule):
    """Text that matches a pattern as a whole."""

    pattern: str
    wording: str

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(self.pattern, value))

    def words(self) -> str:
        return self.wording

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "pattern": f"^{self.pattern}$"}


@dataclass(frozen=True)
class Number(Rule):
    """A number in a closed range."""

    low: float
    high: float

    def accepts(self, value: Any) -> bool:
        return isinstance(value, Real) and not isinstance(value, bool) and self._holds(value)

    def _holds(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)

    def canonical(self, value: Any) -> float:
        return float(value)

    def words(self) -> str:
        return f"a number from {self.low:g} to {self.high:g}"

    def schema(self) -> dict[str, Any]:
        return {"type": "number", "minimum": self.low, "maximum": self.high}


class Whole(Number):
    """A whole number in a closed range. As in JSON Schema, 3.0 is one."""

    def _holds(self, value: Any) -> bool:
        return super()._holds(value) and (isinstance(value, Integral) or float(value).is_integer())

    def canonical(self, value: Any) -> int:
        return int(value)

    def words(self) -> str:
        return f"a whole number from {self.low} to {self.high}"

    def schema(self) -> dict[str, Any]:
        return super().schema() | {"type": "integer"}


@dataclass(frozen=True)
class ListOf(Rule):
    """A list whose items all meet one rule."""

    item: Rule
    longest: int | None = None

    def accepts(self, value: Any) -> bool:
        listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        if not listed or (self.longest is not None and len(value) > self.longest):
            return False
        return all(self.item.accepts(item) for item in value)

    def canonical(self, value: Any) -> tuple[Any, ...]:
        return tuple(self.item.canonical(item) for item in value)

    def words(self) -> str:
        length = "" if self.longest is None else f" of up to {self.longest} items"
        return f"a list{length}, each {self.item.words()}"

    def schema(self) -> dict[str, Any]:
        length = {} if self.longest is None else {"maxItems": self.longest}
        return {"type": "array", "items": self.item.schema(), **length}


@dataclass(frozen=True)
class Pair(Rule):
    """A range: two numbers, the lower first."""

    item: Number

    def accepts(self, value: Any) -> bool:
        return ListOf(self.item).accepts(value) and len(value) == 2 and bool(value[0] <= value[1])

    def canonical(self, value: Any) -> tuple[Any, ...]:
        return ListOf(self.item).canonical(value)

    def words(self) -> str:
        return "a pair [low, high] of finite numbers with low ≤ high"

    def schema(self) -> dict[str, Any]:
        return ListOf(self.item, longest=2).schema() | {"minItems": 2}


@dataclass(frozen=True)
class ByName(Rule):
    """Named fields whose values all meet one rule."""

    item: Rule

    def accepts(self, value: Any) -> bool:
        return isinstance(value, dict) and all(isinstance(k, str) and self.item.accepts(v) for k, v in value.items())

    def canonical(self, value: Any) -> dict[str, Any]:
        return {name: self.item.canonical(item) for name, item in value.items()}

    def words(self) -> str:
        return "an object of such values by name"

    def schema(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": self.item.schema()}


class AnyOf(Rule):
    """A value that meets at least one of several rules."""

    def __init__(self, *rules: Rule) -> None:
        self.rules = rules

    def accepts(self, value: Any) -> bool:
        return any(rule.accepts(value) for rule in self.rules)

    def canonical(self, value: Any) -> Any:
        return next(rule.canonical(value) for rule in self.rules if rule.accepts(value))

    def words(self) -> str:
        return ", or ".join(rule.words() for rule in self.rules)

    def schema(self) -> dict[str, Any]:
        return {"anyOf": [rule.schema() for rule in self.rules]}


def declare(rule: Rule, meaning: str, *, chosen: bool = False) -> dict[str, Any]:
    """The metadata of an option. Where `chosen` is set, None means that lipcore picks the value."""
    return {"rule": AnyOf(rule, Choice(None)) if chosen else rule, "allowed": rule, "meaning": meaning}


@dataclass(frozen=True, kw_only=True)
class Declared:
    """Options whose fields each have the metadata from `declare`."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = option.metadata["rule"].check(option.name, getattr(self, option.name))
            object.__setattr__(self, option.name, value)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build options from names and values. An unknown name is an error."""
        known = {option.name: option for option in fields(cls)}
        for name in values:
            if name not in known:
                raise unknown_name("option", name, known)
        for name, option in known.items():
            if option.default is MISSING and name not in values:
                raise InputError(f"{name} is missing. It must be {option.metadata['rule'].words()}.")
        return cls(**values)
