"""Operating limits: the range that each output should stay in, and the verdict of an interval against it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.arrays import Array, Ints, first, numbers
from lipcore.models.matching import MatchedInput
from lipcore.numerics.rounding import Floats

_VERDICTS = np.array(["undecided", "within", "outside"])
_NO_LIMIT = {"min": -np.inf, "max": np.inf}
_LISTS = (list, tuple, np.ndarray)


@dataclass(frozen=True, eq=False)
class Limits:
    """The limits as applied: [n, outputs] in raw units, and infinite where there is none."""

    min: Floats
    max: Floats

    def verdict(self, lower: Floats, upper: Floats) -> Array:
        """A limit itself counts as met, and so an output with no limit is `within`."""
        within = (lower >= self.min) & (upper <= self.max)
        outside = (upper < self.min) | (lower > self.max)
        return np.asarray(_VERDICTS[within + 2 * outside])


def read_limits(limits: object, matched: MatchedInput, rows: Ints, warnings: list[str]) -> Limits:
    """The `limits` of a request, laid out for `rows`, which are positions in the matched graph."""
    if matched.model.classes:
        raise InputError(
            "limits is for numbers, but the model predicts classes. Leave it out: tolerance gives a verdict."
        )
    if not isinstance(limits, Mapping):
        raise InputError(f'limits is {show(limits)}, but must be an object with min or max, such as {{"min": 35}}.')
    for name in limits:
        if name not in (*_NO_LIMIT, "nodes"):
            raise unknown_name("field of limits", name, (*_NO_LIMIT, "nodes"))
    sides = {side: _general(side, limits.get(side), matched, rows, warnings) for side in _NO_LIMIT}
    if limits.get("nodes") is not None:
        _apply_node_limits(limits["nodes"], sides, matched, rows)
    applied = Limits(**{side: np.where(np.isnan(table), _NO_LIMIT[side], table) for side, table in sides.items()})
    if (crossed := applied.min > applied.max).any():
        row, output = first(crossed)
        ids = matched.model.readout.row_ids(matched.graph)
        node = f" ({show(ids[rows[row]])})" if ids else ""
        raise InputError(
            f"limits.min is {applied.min[row, output]:g} and limits.max is {applied.max[row, output]:g} for row "
            f"{row}{node}, output {output}, so nothing can meet them. Swap them."
        )
    if np.isneginf(applied.min).all() and np.isposinf(applied.max).all():
        warnings.append("limits sets no limit on any row of this answer, so `within` says nothing. Give min or max.")
    return applied


def _general(side: str, value: Any, matched: MatchedInput, rows: Ints, warnings: list[str]) -> Floats:
    """`limits.min` or `limits.max` as [rows, outputs], with NaN for no limit."""
    name = f"limits.{side}"
    outputs = matched.model.network.outputs
    table = _as_table(name, value, matched, unnamed=np.full(outputs, np.nan))
    if table.shape == (outputs,):
        if isinstance(value, _LISTS) and outputs == matched.rows and len(np.unique(table)) > 1:
            warnings.append(f"{name} is read as one limit per output. For a limit per node, use limits.nodes.")
        return np.tile(table, (len(rows), 1))
    if table.shape == (matched.rows, outputs):
        return table[_listed_positions(matched, rows, warnings)]
    raise InputError(
        f"{name} has the shape {list(table.shape)}, but must be a number, [{outputs}] (one per output) or "
        f"[{matched.rows}, {outputs}] (one per output for every row of the input, whatever nodes picks). "
        "To give limits by id, use limits.nodes."
    )


def _listed_positions(matched: MatchedInput, rows: Ints, warnings: list[str]) -> Ints:
    """The place of each of `rows` in a list that the caller gave by position."""
    matched.refuse_positions("limits has a list by position", "Give them by id, with limits.nodes.")
    if not matched.model.readout.per_node:
        return rows
    remedy = "Check the limits in the answer, or give them by id with limits.nodes."
    return np.argsort(matched.listed_nodes("limits", remedy, warnings))[rows]


def _apply_node_limits(by_node: object, sides: dict[str, Floats], matched: MatchedInput, rows: Ints) -> None:
    """Replaces entries of `sides`. A node's limits are checked even if the node is not among `rows`."""
    example = 'such as {"s2": {"min": 45}}'
    if not matched.model.readout.per_node:
        raise InputError("limits.nodes is given, but the model answers for each graph. Send min or max as [G, T].")
    if not isinstance(by_node, Mapping):
        raise InputError(f"limits.nodes is {show(by_node)}, but must be an object by node id, {example}.")
    places: dict[int, list[int]] = {}
    for place, row in enumerate(rows.tolist()):
        places.setdefault(row, []).append(place)
    outputs = matched.model.network.outputs
    seen = set[int]()
    for node, own in by_node.items():
        name = f"limits.nodes[{show(node)}]"
        if (position := _find_node(node, matched)) in seen:
            raise InputError(f"{name} is a node that limits.nodes already has. Give each node once.")
        seen.add(position)
        if not isinstance(own, Mapping):
            raise InputError(f"{name} is {show(own)}, but must be an object with min or max, {example}.")
        here = places.get(position, [])
        for side, value in own.items():
            if side not in sides:
                raise unknown_name(f"field of {name}", side, sides)
            general = sides[side][here[0]] if here else np.full(outputs, np.nan)
            table = _as_table(f"{name}.{side}", value, matched, unnamed=general)
            if table.shape != (outputs,):
                raise InputError(
                    f"{name}.{side} has the shape {list(table.shape)}, but must be a number or [{outputs}] "
                    "(one per output)."
                )
            sides[side][here] = table


def _find_node(node: object, matched: MatchedInput) -> int:
    """JSON's keys are always text, so on a graph without ids, digits are a position."""
    graph = matched.graph
    if graph.node_ids and isinstance(node, str):
        if node not in graph.position_of:
            raise InputError(
                f"limits.nodes names {show(node)}, which the graph lacks. Its ids are {show(graph.node_ids[:7])}. "
                "Correct the id, or remove it."
            )
        return graph.position_of[node]
    if graph.node_ids:
        raise InputError(f"limits.nodes has the key {show(node)}, but a key is an id, which is text. Put it in quotes.")
    text = str(node)
    if not (text.isascii() and text.isdecimal() and len(text) < 19 and int(text) < graph.nodes):
        raise InputError(
            f"limits.nodes names {show(node)}, but the graph has no node_ids. Use positions from 0 to "
            f"{graph.nodes - 1}."
        )
    return int(matched.order[int(text)])


def _as_table(name: str, value: Any, matched: MatchedInput, *, unnamed: Floats) -> Floats:
    """One `min` or `max` as an array, with NaN for no limit. An output that an object leaves out takes `unnamed`."""
    outputs = matched.model.network.outputs
    names = matched.model.output_names or ()
    if isinstance(value, Mapping):
        if strangers := [key for key in value if key not in names]:
            known = f"Its outputs are {show(names)}." if names else "Its outputs have no names: send a list."
            raise InputError(f"{name} names {show(strangers[0])}, which the model does not predict. {known}")
        if listed := [key for key in value if isinstance(value[key], _LISTS)]:
            raise InputError(
                f"{name} has a list for {show(listed[0])}, but takes one number per name. For a limit per node, "
                f"use limits.nodes, or send [{matched.rows}, {outputs}]."
            )
        entries = [None if np.isnan(limit) else limit for limit in unnamed.tolist()]
        for key, limit in value.items():
            entries[names.index(key)] = limit
        value = entries
    elif value is None or (isinstance(value, Real) and not isinstance(value, bool)):
        value = [value] * outputs
    elif not isinstance(value, _LISTS):
        raise InputError(f"{name} is {show(value)}, but must be a number, a list of numbers, or null for no limit.")
    table, nulls = numbers(name, value)
    if (np.isnan(table) & ~nulls).any():
        raise InputError(f"{name} holds NaN, but must hold numbers. Use null for no limit.")
    return table.astype(np.float64)
