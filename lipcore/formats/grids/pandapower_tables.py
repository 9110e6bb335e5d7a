"""Parses the tables in a pandapower JSON file. The Python classes that the file names are never imported."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.grids.grid import Grid
from lipcore.powerflow.case import Device, Parameters

_REMEDY = "Write it with pandapower.to_json, from version 2 on."

_TEXT_COLUMNS = re.compile(r"tap2?_(side|changer_type)|loss_side|control_mode.*")
_IGNORED_COLUMNS = re.compile(
    r"name|std_type|type|geo|coords|in_service|closed|df|in_ka|max_i_ka|max_loading_percent|(.*_)?bus_name|.*_id"
)
"""Columns that do not affect the power flow, or that the case holds in another form."""

_IGNORED_TABLES = re.compile(
    r"_?(empty_)?res_.*|.*_geodata|.*_cost|measurement|group|substation|loadcases|output_writer"
)


@dataclass(frozen=True)
class Element:
    """One row of a table."""

    table: str
    index: int
    cells: Mapping[str, Any]

    def cell_error(self, column: str, rule: str) -> InputError:
        value = self.cells.get(column)
        shown = "missing" if value is None else show(value)
        return InputError(
            f"In grid, the {column} of {self.table} {self.index} is {shown}, but must be {rule}. Correct it."
        )

    def number(self, column: str, default: float | None = None) -> float:
        value = self.cells.get(column)
        if default is not None and (value is None or value != value):
            return float(default)
        if not isinstance(value, int | float) or not abs(value) < 1e30:
            raise self.cell_error(column, "a finite number")
        return float(value)

    def positive(self, column: str, default: float | None = None) -> float:
        if (value := self.number(column, default)) < 1e-30:
            raise self.cell_error(column, "positive")
        return value

    def flag(self, column: str, default: bool = False) -> bool:
        return bool(self.number(column, float(default)))

    def text(self, column: str) -> str:
        return value if isinstance(value := self.cells.get(column), str) else ""

    def limit(self, column: str) -> float:
        """Return the value in a column, or NaN if it is absent or not a finite number."""
        value = self.cells.get(column)
        return float(value) if isinstance(value, int | float) and abs(value) < 1e30 else math.nan

    @property
    def id(self) -> str:
        return f"{self.table} {self.index}"

    def parameters(self) -> Parameters:
        """Return the values that may affect the power flow.

        Every non-zero number is kept, since an unknown column may matter. Most text is only a label, and is left out.
        """
        parameters: Parameters = {}
        for column, value in self.cells.items():
            if not isinstance(column, str) or not value or value != value or _IGNORED_COLUMNS.fullmatch(column):
                continue
            if isinstance(value, int | float):
                parameters[column] = float(value) if abs(value) < 1e30 else show(value)
            elif isinstance(value, str) and _TEXT_COLUMNS.fullmatch(column):
                parameters[column] = value
            elif column == "object":
                parameters[column] = _fingerprint(value)
        return parameters

    def bus(self, column: str, grid: Grid) -> int:
        if (number := self.number(column)) not in grid.buses:
            raise self.cell_error(column, "the index of a bus")
        return int(number)


class Network:
    """The tables and scalars of a pandapower network."""

    def __init__(self, text: str) -> None:
        document = _json_object(text, "grid")
        content = document.get("_object") if document.get("_class") == "pandapowerNet" else document
        self._parts = _json_object(content, "grid")
        if "bus" not in self._parts:
            raise InputError(f"grid is JSON, but not a pandapower network: it has no table of buses. {_REMEDY}")

    def positive(self, name: str, default: float | None = None) -> float:
        """Return a positive scalar of the network, such as `sn_mva`."""
        value = self._parts.get(name, default)
        value = value.get("_object") if isinstance(value, dict) else value
        try:
            if math.isfinite(base := float(value)) and base > 0:  # type: ignore[arg-type]
                return base
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"In grid, {name} is {show(value)}, but must be a positive number. {_REMEDY}")

    def all(self, table: str) -> list[Element]:
        if (part := self._parts.get(table)) is None:
            return []
        what = f"In grid, the table {table}"
        frame = _json_object(_json_object(part, what).get("_object"), what)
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

    def other_parts(self, known: Collection[str]) -> Iterator[Device]:
        """Yield a hash of the solver options and of each non-empty table outside `known`, so changes are noticed."""
        for name, part in self._parts.items():
            if name in known or _IGNORED_TABLES.fullmatch(name) or not isinstance(part, dict) or not part:
                continue
            if part.get("_class") == "DataFrame":
                if rows := _json_object(part.get("_object"), f"In grid, the table {show(name)}").get("data"):
                    yield Device(id=f"the table {show(name)}", parameters={"content": _fingerprint(rows)})
            elif name == "user_pf_options":
                yield Device(id=name, parameters={"content": _fingerprint(part)})


def _fingerprint(value: Any) -> str:
    try:
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
    except RecursionError:
        raise InputError(f"grid is nested too deeply. {_REMEDY}") from None


def _is_index(value: Any) -> bool:
    """Accept only 64-bit integers. Larger ones can share a hash, which makes a set of them slow."""
    return type(value) is int and abs(value) < 2**63


def _json_object(value: Any, what: str) -> dict[str, Any]:
    """Return a JSON object, which pandapower may have nested as a string."""
    try:
        document = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON ({str(error)[:120]}). {_REMEDY}") from None
    if not isinstance(document, dict):
        raise InputError(f"{what} is {show(document)}, but must be a JSON object. {_REMEDY}")
    return document
