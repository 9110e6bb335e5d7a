"""The power-flow case behind a graph of buses: everything that the grid's equations and limits depend on.

It excludes the results of an earlier power flow, names, costs and geodata.
"""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lipcore.errors import InputError, show

FORMAT_VERSION = 1

SCHEDULE = ("p_mw", "q_mvar", "vm_setpoint_pu")
"""The fields of a bus that a model can take as input features, under the same names."""

BusType = Literal["PQ", "PV", "slack"]
Parameters = dict[str, float | str]
"""Values by the file's own column names. Those that are empty, 0 or false are left out."""


@dataclass(frozen=True, kw_only=True)
class Bus:
    """A bus with its scheduled injection. A limit of None means no limit."""

    id: str
    """The id of its node in the graph."""
    in_service: bool
    type: BusType
    base_kv: float | None
    p_mw: float
    """Scheduled generation minus load. It excludes shunts, and whatever the power flow itself computes."""
    q_mvar: float
    vm_setpoint_pu: float
    """0 at a PQ bus."""
    slack_angle_degree: float
    """0 at a bus that is not a slack bus."""
    shunt_mw: float
    """Consumed at 1 pu: MATPOWER's Gs."""
    shunt_mvar: float
    """Injected at 1 pu: MATPOWER's Bs."""
    min_q_mvar: float | None
    """The sum of the reactive power limits of the generators that regulate its voltage."""
    max_q_mvar: float | None
    min_vm_pu: float | None
    max_vm_pu: float | None


@dataclass(frozen=True, kw_only=True)
class Circuit:
    """MATPOWER's branch model, per unit on the case's base: a π section behind an ideal transformer at the from end.

    With y = 1 / (r + jx) and t = tap · exp(j · shift), the admittances are Y_tt = y + (g + j · charging) / 2,
    Y_ff = Y_tt / |t|², Y_ft = −y / conj(t) and Y_tf = −y / t. A closed switch may have r = x = 0.
    """

    r: float
    x: float
    charging: float = 0.0
    g: float = 0.0
    tap: float = 1.0
    shift_degree: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A line, transformer or switch between two buses. A three-winding transformer is three branches with one id."""

    id: str
    """Its row in a MATPOWER case, from 1 ("17"), or pandapower's table and index ("line 3")."""
    ends: tuple[str, str]
    """The ids of its from and to buses."""
    closed: tuple[bool, bool]
    """Whether each end is closed. Out of service, neither is. A line with one closed end draws charging current."""
    circuit: Circuit | None
    """None if no π model is exact, as for three windings, or for a pandapower branch that is out."""
    rating_mva: float | None = None
    parameters: Parameters = field(default_factory=dict)
    """The branch's columns in a pandapower file."""


@dataclass(frozen=True, kw_only=True)
class Device:
    """An element in service that the buses and branches do not model, such as a DC line or a load model."""

    id: str
    """Its table and its index or row ("dcline 0")."""
    parameters: Parameters


@dataclass(frozen=True, kw_only=True)
class Case:
    base_mva: float
    buses: tuple[Bus, ...]
    branches: tuple[Branch, ...]
    devices: tuple[Device, ...]
    unvaried: dict[str, dict[str, float]] = field(default_factory=dict)
    """Only in a model's case: for each `SCHEDULE` feature, by bus, the values that were constant in training."""

    @cached_property
    def live_buses(self) -> dict[str, Bus]:
        """The buses in service, by id and in the file's order."""
        return {bus.id: bus for bus in self.buses if bus.in_service}

    @cached_property
    def cut_off(self) -> tuple[str, ...]:
        """The islanded buses: those in service with no path of closed branches to a slack bus."""
        position_of = {name: position for position, name in enumerate(self.live_buses)}
        ends = [[position_of[end] for end in branch.ends] for branch in self.branches if all(branch.closed)]
        adjacency = sparse.coo_array(
            (np.ones(len(ends)), np.array(ends, int).reshape(-1, 2).T), shape=(len(position_of),) * 2
        )
        island = connected_components(adjacency, directed=False)[1]
        supplied = {island[position_of[name]] for name, bus in self.live_buses.items() if bus.type == "slack"}
        return tuple(name for name in position_of if island[position_of[name]] not in supplied)

    @cached_property
    def hash(self) -> str:
        """A hash that excludes `unvaried`, so a data set and a model that was trained on it have the same one."""
        return hashlib.sha256(replace(self, unvaried={}).to_bytes()).hexdigest()

    def to_bytes(self) -> bytes:
        """Return canonical JSON. The ids of stored data sets depend on these bytes."""
        document = {"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in _hints(Case)}
        return json.dumps(document, default=vars, allow_nan=False, sort_keys=True, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse `to_bytes` output. Damage raises `ValueError`, and a later format its subclass `InputError`."""
        try:
            document = json.loads(content)
        except RecursionError:
            raise ValueError("the grid's case is nested too deeply") from None
        version = document.pop("format_version", None) if isinstance(document, dict) else None
        if type(version) is not int:
            raise ValueError("the grid's case has no format version")
        if version != FORMAT_VERSION:
            raise InputError(
                f"The grid's case has format version {show(version)}, but this release reads version "
                f"{FORMAT_VERSION}. Upgrade lipserve."
            )
        case: Self = _parser(Case)(document)
        case._check_references()
        return case

    def _check_references(self) -> None:
        ids = {bus.id for bus in self.buses}
        if not self.live_buses or len(ids) != len(self.buses) or self.base_mva <= 0:
            raise ValueError("the grid's case needs a positive base and buses with different ids")
        for branch in self.branches:
            for end, closed in zip(branch.ends, branch.closed, strict=True):
                if end not in (self.live_buses if closed else ids):
                    raise ValueError("a branch of the grid's case ends at no bus in service")


_hints = cache(get_type_hints)


@cache
def _parser(kind: Any) -> Callable[[Any], Any]:
    """Return a strict parser from JSON to the annotated type `kind`. It raises `ValueError`, and never coerces."""
    origin = get_origin(kind)
    arguments = get_args(kind)

    def parse(value: Any) -> Any:
        if kind in (str, bool, int, NoneType) and type(value) is kind:
            return value
        if kind is float and type(value) is float and math.isfinite(value):
            return value
        if origin is Literal and value in arguments:
            return value
        if origin is UnionType:
            member: Any = type(value) if type(value) in arguments else arguments[0]
            return _parser(member)(value)
        if origin is dict and type(value) is dict:
            return {name: _parser(arguments[1])(item) for name, item in value.items()}
        if origin is tuple and type(value) is list:
            kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
            if len(kinds) == len(value):
                return tuple(_parser(item_kind)(item) for item_kind, item in zip(kinds, value, strict=True))
        if isinstance(kind, type) and is_dataclass(kind) and type(value) is dict and set(value) == set(_hints(kind)):
            return kind(**{name: _parser(item_kind)(value[name]) for name, item_kind in _hints(kind).items()})
        raise ValueError(f"the grid's case has {show(value)} in place of a {getattr(kind, '__name__', 'value')}")

    return parse
