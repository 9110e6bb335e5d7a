"""The tables in a pandapower file. It names Python classes to build, and those names are never followed."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.grids.grid import Grid

_REMEDY = "Write it with pandapower.to_json, from version 2 on."


@dataclass(frozen=True)
class Element:
    """One row of a table."""

    table: str
    index: int
    cells: Mapping[str, Any]

    def fault(self, column: str, rule: str) -> InputError:
        value = self.cells.get(column)
        found = "missing" if value is None else show(value)
        return InputError(
            f"In grid, the {column} of {self.table} {self.index} is {found}, but must be {rule}. Correct it."
        )

    def number(self, column: str, default: float | None = None) -> float:
        value = self.cells.get(column)
        if default is not None and (value is None or value != value):
            return default
        if not isinstance(value, int | float) or not abs(value) < 1e30:
            raise self.fault(column, "a finite number")
        return float(value)

    def positive(self, column: str, default: float | None = None) -> float:
        if (value := self.number(column, default)) < 1e-30:
            raise self.fault(column, "positive")
        return value

    def flag(self, column: str, default: bool = False) -> bool:
        return bool(self.number(column, float(default)))

    def word(self, column: str) -> str:
        return value if isinstance(value := self.cells.get(column), str) else ""

    def bus(self, column: str, grid: Grid) -> int:
        if (number := self.number(column)) not in grid.buses:
            raise self.fault(column, "the index of a bus")
        return int(number)


class Network:
    def __init__(self, text: str) -> None:
        document = _parsed(text, "grid")
        content = document.get("_object") if document.get("_class") == "pandapowerNet" else document
        self._parts = _parsed(content, "grid")
        if "bus" not in self._parts:
            raise InputError(f"grid is JSON, but not a pandapower network: it has no table of buses. {_REMEDY}")

    @property
    def base_mva(self) -> float:
        value = self._parts.get("sn_mva")
        value = value.get("_object") if isinstance(value, dict) else value
        try:
            if math.isfinite(base := float(value)) and base > 0:  # type: ignore[arg-type]
                return base
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"In grid, sn_mva is {show(value)}, but must be a positive number. {_REMEDY}")

    def all(self, table: str) -> list[Element]:
        if (part := self._parts.get(table)) is None:
            return []
        what = f"In grid, the table {table}"
        frame = _parsed(_parsed(part, what).get("_object"), what)
        try:
            elements = [
                Element(table, index, dict(zip(frame["columns"], row, strict=True)))
                for index, row in zip(frame["index"], frame["data"], strict=True)
            ]
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{what} does not have columns, an index and data of matching lengths. {_REMEDY}"
            ) from None
        if len({element.index for element in elements if _is_index(element.index)}) != len(elements):
            raise InputError(f"{what} must have a different whole number as the index of each row. Reset its index.")
        return elements

    def in_service(self, table: str) -> list[Element]:
        return [element for element in self.all(table) if element.flag("in_service", True)]


def _is_index(value: Any) -> bool:
    """Larger numbers can share a hash, which makes a set of them slow."""
    return type(value) is int and abs(value) < 2**63


def _parsed(value: Any, what: str) -> dict[str, Any]:
    """An object, which may be held as JSON text."""
    try:
        document = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON ({str(error)[:120]}). {_REMEDY}") from None
    if not isinstance(document, dict):
        raise InputError(f"{what} is {show(document)}, but must be a JSON object. {_REMEDY}")
    return document
