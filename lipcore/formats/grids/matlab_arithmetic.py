"""MATLAB's operators, indexing and elementary functions on real matrices, with a limit on the work that they take."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lipcore.errors import InputError, show

Matrix = NDArray[Any]
"""It always has two axes. It is float64, or boolean if a comparison made it."""

Subscript = Matrix | None
"""Positions counted from 1, or a boolean mask. None is the colon, which selects all."""

_MAX_TOKENS = 500_000

_OPERATORS: dict[str, Callable[[Matrix, Matrix], Matrix]] = {
    "+": np.add,
    "-": np.subtract,
    **dict.fromkeys(("*", ".*"), np.multiply),
    **dict.fromkeys(("/", "./"), np.divide),
    **dict.fromkeys(("^", ".^"), np.power),
    "==": np.equal,
    "~=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    **dict.fromkeys(("&", "&&"), np.logical_and),
    **dict.fromkeys(("|", "||"), np.logical_or),
}

_ENTRYWISE_FUNCTIONS: dict[str, Callable[[Matrix], Matrix]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "isinf", "isnan", "deg2rad", "rad2deg")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
}

FUNCTIONS = (*_ENTRYWISE_FUNCTIONS, "find", "size", "zeros", "ones")

NAMED_NUMBERS = {"pi": math.pi, "Inf": math.inf, "inf": math.inf, "NaN": math.nan, "nan": math.nan}
NAMED_NUMBERS |= {"true": True, "false": False}


class NotDataError(Exception):
    """A statement that cannot be interpreted. The message is a phrase that says why, such as "calls 'load'"."""


def scalar(value: float) -> Matrix:
    return np.array([[value]])


class Arithmetic:
    """Each operation is charged for its result before that is made, so time and memory are linear in the file."""

    def __init__(self, file_length: int) -> None:
        self._largest = 10_000 + file_length // 2
        self._entries_left = 1_000_000 + 8 * file_length
        self._tokens_left = _MAX_TOKENS

    def charge(self, *shape: float, weight: int = 1, tokens: int = 0) -> None:
        entries = math.prod(max(size, 1) for size in shape)
        self._entries_left -= int(min(entries, self._largest)) * weight
        self._tokens_left -= tokens
        if entries > self._largest or self._entries_left < 0 or self._tokens_left < 0:
            raise InputError(
                "grid computes far more than a case of its size needs. In MATPOWER, write the final values with "
                "savecase('plain.m', loadcase('yours.m'))."
            )

    def unary(self, operator: str, value: Matrix) -> Matrix:
        self.charge(*value.shape)
        return value == 0 if operator == "~" else value * (-1.0 if operator == "-" else 1.0)

    @np.errstate(all="ignore")
    def binary(self, operator: str, left: Matrix, right: Matrix) -> Matrix:
        is_scalar = [left.size == 1, right.size == 1]
        if not {"*": any(is_scalar), "/": is_scalar[1], "^": all(is_scalar)}.get(operator, True):
            raise NotDataError(f"uses {operator} as an operation of matrices, not entry by entry as .{operator} is")
        try:
            shape = np.broadcast_shapes(left.shape, right.shape)
        except ValueError:
            raise NotDataError(f"combines a {_size(left)} matrix with a {_size(right)} one") from None
        self.charge(*shape)
        result = _OPERATORS[operator](left.astype(float, copy=False), right.astype(float, copy=False))
        return _real(result, left, right) if operator.endswith("^") else result

    def colon(self, start: Matrix, step: Matrix, stop: Matrix) -> Matrix:
        first, stride, last = (_whole(value) for value in (start, step, stop))
        count = max((last - first) // stride + 1, 0) if stride else 0
        self.charge(count)
        return first + stride * np.arange(count, dtype=float)[None]

    def concatenate(self, parts: Sequence[Matrix], axis: int) -> Matrix:
        parts = [part for part in parts if part.size]
        if len({part.shape[1 - axis] for part in parts}) > 1:
            raise NotDataError(f"joins rows of different {'heights' if axis else 'lengths'}")
        self.charge(sum(part.size for part in parts))
        return np.concatenate(parts, axis=axis) if parts else np.zeros((0, 0))

    @np.errstate(all="ignore")
    def call(self, function: str, arguments: Sequence[Matrix]) -> Matrix:
        match function, arguments:
            case "find", [mask] if min(mask.shape) <= 1:
                self.charge(*mask.shape)
                positions = np.flatnonzero(mask)[:, None] + 1.0
                return positions.T if len(mask) == 1 else positions
            case "size", [value, axis] if _whole(axis) in (1, 2):
                return scalar(float(value.shape[_whole(axis) - 1]))
            case (("zeros" | "ones"), [rows, columns]):
                shape = max(_whole(rows), 0), max(_whole(columns), 0)
                self.charge(*shape)
                return np.full(shape, float(function == "ones"))
            case _, [value] if function in _ENTRYWISE_FUNCTIONS:
                self.charge(*value.shape)
                return _real(_ENTRYWISE_FUNCTIONS[function](value.astype(float, copy=False)), value)
        raise NotDataError(f"calls {show(function)} in a form that is not understood")

    def select(self, value: Matrix, subscripts: Sequence[Subscript]) -> Matrix:
        selected: Matrix = value[np.ix_(*self.positions(value, subscripts))]
        if len(subscripts) == 2:
            return selected
        # One subscript keeps a vector's direction, unless it is a colon or is itself a matrix.
        if (subscript := subscripts[0]) is None:
            return selected.reshape(-1, 1)
        takes_shape = subscript.dtype != bool and (value.size == 1 or min(subscript.shape) > 1)
        return selected.reshape(subscript.shape, order="F") if takes_shape else selected

    def assign(self, target: Matrix, subscripts: Sequence[Subscript], value: Matrix) -> None:
        rows, columns = self.positions(target, subscripts)
        shape = len(rows), len(columns)
        if value.size != 1 and [size for size in shape if size != 1] != [size for size in value.shape if size != 1]:
            raise NotDataError(f"puts a {_size(value)} matrix into {shape[0]}×{shape[1]} entries")
        target[np.ix_(rows, columns)] = value if value.size == 1 else value.reshape(shape)

    def positions(self, value: Matrix, subscripts: Sequence[Subscript]) -> tuple[Matrix, Matrix]:
        """The selected rows and columns, counted from 0."""
        if len(subscripts) == 1 and min(value.shape) == 1:
            subscripts = [None, *subscripts] if len(value) == 1 else [*subscripts, None]
        if len(subscripts) != 2:
            raise NotDataError("does not select by row and column")
        rows, columns = (
            self._axis_positions(subscript, size) for subscript, size in zip(subscripts, value.shape, strict=True)
        )
        self.charge(len(rows), len(columns))
        return rows, columns

    def _axis_positions(self, subscript: Subscript, size: int) -> Matrix:
        self.charge(size if subscript is None else subscript.size)
        if subscript is None:
            return np.arange(size)
        listed = subscript.ravel(order="F")
        numbers = np.flatnonzero(listed) + 1 if listed.dtype == bool else listed
        if len(wrong := numbers[(numbers < 1) | (numbers > size) | (numbers != np.floor(numbers))]):
            raise NotDataError(f"selects row or column {wrong[0]:g}, where there are {size}")
        return numbers.astype(np.int64) - 1


def _size(value: Matrix) -> str:
    return f"{value.shape[0]}×{value.shape[1]}"


def _whole(value: Matrix) -> int:
    if value.size != 1 or not float(value.item()).is_integer() or abs(value.item()) > 2**53:
        raise NotDataError("has a range or a size that is not a whole number")
    return int(value.item())


def _real(result: Matrix, *arguments: Matrix) -> Matrix:
    """NumPy gives NaN where MATLAB gives a complex number."""
    if np.isnan(result).any() and not any(np.isnan(argument).any() for argument in arguments):
        raise NotDataError("has a result that is not a real number")
    return result
