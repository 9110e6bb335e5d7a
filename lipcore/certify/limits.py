"""The range that each output should stay in, and whether an interval does."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lipcore.certify.inputs import Matched
from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.arrays import Array, Ints, first, numbers
from lipcore.rounding import Floats

_VERDICTS = np.array(["undecided", "within", "outside"])


@dataclass(frozen=True, eq=False)
class Limits:
    """[n, outputs], in raw units, and infinite where there is no limit."""

    least: Floats
    most: Floats

    def verdict(self, lower: Floats, upper: Floats) -> Array:
        """A limit itself counts as met."""
        within, outside = (lower >= self.least) & (upper <= self.most), (upper < self.least) | (lower > self.most)
        return np.asarray(_VERDICTS[within + 2 * outside])


def read_limits(limits: object, matched: Matched, rows: Ints) -> Limits:
    if matched.model.classes:
        raise InputError(
            "limits is for numbers, but the model predicts classes. Leave it out: tolerance gives a verdict."
        )
    if not isinstance(limits, Mapping):
        raise InputError(f'limits is {show(limits)}, but must be an object with min or max, such as {{"min": 35}}.')
    for name in limits:
        if name not in ("min", "max"):
            raise unknown_name("field of limits", name, ("min", "max"))
    least, most = (
        np.where(np.isnan(side := _side(f"limits.{name}", limits.get(name), matched, rows)), none, side)
        for name, none in (("min", -np.inf), ("max", np.inf))
    )
    if (crossed := least > most).any():
        row, output = first(crossed)
        raise InputError(
            f"limits.min is {least[row, output]:g} and limits.max is {most[row, output]:g} for row {row}, output "
            f"{output}, so nothing can meet them. Swap them."
        )
    return Limits(least, most)


def _side(name: str, value: Any, matched: Matched, rows: Ints) -> Floats:
    """NaN is no limit."""
    nodes, outputs, names = matched.rows, matched.model.network.outputs, matched.model.output_names or ()
    if isinstance(value, Mapping):
        if strangers := [key for key in value if key not in names]:
            known = f"Its outputs are {show(names)}." if names else "Its outputs have no names: send a list."
            raise InputError(f"{name} names {show(strangers[0])}, which the model does not predict. {known}")
        if listed := [key for key in value if isinstance(value[key], list | tuple | np.ndarray)]:
            raise InputError(
                f"{name} has a list for {show(listed[0])}, but takes one number per name. For a limit per node, "
                f"send [{nodes}, {outputs}]."
            )
        value = [value.get(key) for key in names]
    elif value is None or (isinstance(value, Real) and not isinstance(value, bool)):
        value = [value] * outputs
    elif not isinstance(value, list | tuple | np.ndarray):
        raise InputError(f"{name} is {show(value)}, but must be a number, a list of numbers, or null for no limit.")
    table, nulls = numbers(name, value)
    if (np.isnan(table) & ~nulls).any():
        raise InputError(f"{name} holds NaN, but must hold numbers. Use null for no limit.")
    table = table.astype(np.float64)
    if table.shape == (outputs,):
        return np.tile(table, (len(rows), 1))
    if table.shape == (nodes, outputs):
        return table[matched.rows_as_sent(rows)]
    raise InputError(
        f"{name} has the shape {list(table.shape)}, but must be a number, [{outputs}] (one per output) or "
        f"[{nodes}, {outputs}] (one per output for every row of the input, whatever nodes picks)."
    )
