"""Converts nested lists and arrays to validated numpy arrays, with errors that name the faulty entry."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lipcore.errors import InputError, show
from lipcore.numerics.rounding import FLOAT32_MAX

Array = NDArray[Any]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

MAX_AXES = 3
LARGEST_WHOLE = 2**53
"""Larger integers lose digits in float64, which is what many JSON parsers read them as."""

_LISTS = {list, tuple}
_MAX_NORMALISED_LENGTH = 1000
_BLOCK = 2**16
_OBJECT_BLOCK = 2**13
_SIDE_BY_SIDE = 2**10


def place(name: str, index: Sequence[Any]) -> str:
    """Format an entry for a message: the name x and the index (3, 1) give `x[3][1]`."""
    return name + "".join(f"[{int(position)}]" for position in index)


def first(mask: Bools) -> tuple[int, ...]:
    """Return the index of the first true entry."""
    return tuple(int(position) for position in np.unravel_index(int(mask.argmax()), mask.shape))


def reduce_columns(function: np.ufunc, values: Array) -> Array:
    """Reduce all axes but the last. numpy is slow on short rows, so many rows are laid side by side first."""
    rows = values.reshape(-1, values.shape[-1])
    count = max(_SIDE_BY_SIDE // rows.shape[1], 1)
    if whole := len(rows) // count * count:
        reduced = function.reduce(rows[:whole].reshape(-1, count * rows.shape[1]))
        rows = np.concatenate([reduced.reshape(count, -1), rows[whole:]])
    return np.asarray(function.reduce(rows))


def _in_blocks(items: Sequence[Any] | Array) -> Iterable[Any]:
    """Iterate over a list or a flattened array in blocks, so that other threads can run.

    A loop in C holds the GIL. With this iterator it returns to Python, and can release the GIL, after each block.
    """
    flat = items.reshape(-1) if isinstance(items, np.ndarray) else items
    if len(flat) <= _OBJECT_BLOCK:
        return flat
    return chain.from_iterable(flat[start : start + _OBJECT_BLOCK] for start in range(0, len(flat), _OBJECT_BLOCK))


def as_array(name: str, value: Any) -> Array:
    """Return a numpy array unchanged, or convert rectangular nested lists to an object array."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value
    if type(value) not in _LISTS:
        raise InputError(f"{name} is {show(value)}, but must be a list or an array.")
    if value and all(isinstance(row, np.ndarray) for row in value):
        value = [row.tolist() for row in value]
    shape = [len(value)]
    items = value
    while set(map(type, _in_blocks(items))) & _LISTS:
        if len(shape) == MAX_AXES:
            raise InputError(f"{name} is nested more than {MAX_AXES} lists deep. Remove the extra brackets.")
        shape.append(_row_length(name, items, shape))
        items = list(chain.from_iterable(_in_blocks(items) if shape[-1] <= _OBJECT_BLOCK else map(_in_blocks, items)))
    return np.fromiter(_in_blocks(items), dtype=object, count=len(items)).reshape(shape)


def _row_length(name: str, rows: Sequence[Any], shape: list[int]) -> int:
    lengths = np.fromiter((len(row) if type(row) in _LISTS else -1 for row in rows), np.int64, len(rows))
    expected = int(np.bincount(lengths[lengths >= 0]).argmax())
    if (lengths == expected).all():
        return expected
    if np.count_nonzero(lengths == lengths[0]) == np.count_nonzero(lengths == expected) and lengths[0] >= 0:
        expected = int(lengths[0])
    index = first((lengths != expected).reshape(shape))
    length = int(lengths.reshape(shape)[index])
    problem = "is not a list" if length < 0 else f"has {length} entries"
    raise InputError(
        f"Row {place(name, index)} {problem}, but {expected} entries are expected. Give every row the same length."
    )


def is_instance(array: Array, *kinds: type) -> Bools:
    """Apply `isinstance` to each entry of an object array."""
    present = {kind: issubclass(kind, kinds) for kind in set(map(type, _in_blocks(array)))}
    if len(set(present.values())) <= 1:
        return np.full(array.shape, any(present.values()))
    return np.fromiter((present[type(item)] for item in array.flat), bool, array.size).reshape(array.shape)


def numbers(name: str, value: Any) -> tuple[Array, Bools]:
    """Return the entries as float32 or float64, with NaN for None, and a mask of the entries that were None."""
    array = as_array(name, value)
    if array.dtype.kind in "biuf":
        narrow = np.can_cast(array.dtype, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            return array.astype(np.float32 if narrow else np.float64, copy=False), np.zeros(array.shape, bool)
    if array.dtype != object:
        raise InputError(f"{name} has the type {array.dtype}, but must hold real numbers. Convert it.")
    wrong = ~is_instance(array, int, float, np.integer, np.floating, np.bool_, type(None))
    if wrong.any():
        index = first(wrong)
        raise InputError(f"{place(name, index)} is {show(array[index])}, but must be a number.")
    try:
        floats = _floats(array)
    except OverflowError:
        overflows = np.array([item is not None and abs(item) > FLOAT32_MAX for item in array.flat])
        infinities = np.array([-np.inf if item is not None and item < 0 else np.inf for item in array.flat])
        floats = np.where(overflows, infinities, array.ravel()).astype(np.float64).reshape(array.shape)
    nulls = np.isnan(floats)
    nulls[nulls] = is_instance(array[nulls], type(None))
    return floats, nulls


def _floats(objects: Array) -> Array:
    """Convert an object array to float64, in blocks so that other threads can run."""
    flat = objects.reshape(-1)
    floats = np.empty(len(flat))
    for start in range(0, len(flat), _OBJECT_BLOCK):
        floats[start : start + _OBJECT_BLOCK] = flat[start : start + _OBJECT_BLOCK]
    return floats.reshape(objects.shape)


def check_finite(values: Array, describe: Callable[[tuple[int, ...]], str], *, remedy: str) -> None:
    """Refuse NaN, infinities, and numbers that become infinite in float32."""
    if values.size and not (values.min() >= -FLOAT32_MAX and values.max() <= FLOAT32_MAX):
        index = first(~(np.abs(values) <= FLOAT32_MAX))
        raise InputError(
            f"{describe(index)} is {float(values[index]):g}, but must be finite and within ±3.4e38. {remedy}"
        )


def narrowest_float(values: Array) -> Array:
    """Return float32 values if that is lossless, and otherwise float64, so that equal numbers hash equally."""
    result = values
    if values.dtype != np.float32 and _fits_float32(values.flat[:_OBJECT_BLOCK]) and _fits_float32(values):
        result = values.astype(np.float32)
    return np.ascontiguousarray(result + 0)  # Adding zero turns −0.0 into 0.0.


def _fits_float32(values: Array) -> bool:
    return bool(((values.astype(np.float32) == values) | np.isnan(values)).all())


def finite_copy(values: Array) -> Array | None:
    """Do `check_finite` and `narrowest` in one pass, for contiguous finite float32 values. Others give None."""
    if values.dtype != np.float32 or not values.flags.c_contiguous:
        return None
    flat = values.reshape(-1)
    result = np.empty(values.size, np.float32)
    for start in range(0, len(flat), _BLOCK):
        block = result[start : start + _BLOCK]
        block[:] = flat[start : start + _BLOCK]
        if not (block.min() >= -FLOAT32_MAX and block.max() <= FLOAT32_MAX):
            return None
        block += 0
    return result.reshape(values.shape)


def wholes(name: str, value: Any, *, copy: bool = True) -> Ints:
    """Return the entries as int64. 3.0 is accepted; 3.5 and None are not."""
    array = as_array(name, value)
    if array.dtype.kind in "iu" and (not array.size or array.max() <= LARGEST_WHOLE):
        return array.astype(np.int64, copy=copy)
    floats, _ = numbers(name, array)
    wrong = ~(np.abs(floats) <= LARGEST_WHOLE) | (floats != np.rint(floats))
    if wrong.any():
        index = first(wrong)
        raise InputError(f"{place(name, index)} is {show(array.item(index))}, but must be a whole number.")
    return floats.astype(np.int64)


def flags(name: str, value: Any) -> Bools:
    """Return the entries as booleans. 0 and 1 are accepted."""
    if isinstance(value, np.ndarray) and value.ndim and value.dtype == bool:
        return np.asarray(value.view(np.uint8) != 0)
    values = wholes(name, value)
    wrong = (values != 0) & (values != 1)
    if wrong.any():
        index = first(wrong)
        raise InputError(f"{place(name, index)} is {values[index]}, but must be true or false.")
    return values.astype(bool)


def as_text(where: str, item: Any) -> str:
    """Return a name or a label as valid Unicode without NUL. An integer becomes its digits."""
    if isinstance(item, int) and not isinstance(item, bool):
        return str(item)
    try:
        text = item.decode() if isinstance(item, bytes) else item
        if isinstance(text, str) and b"\0" not in text.encode():
            return str(text)
    except UnicodeError:
        pass
    raise InputError(f"{where} is {show(item)}, but must be text: valid Unicode with no NUL character.")


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Apply Unicode normalisation. Very long text is left as it is, since a run of accents takes quadratic time."""
    return unicodedata.normalize(form, text) if len(text) <= _MAX_NORMALISED_LENGTH else text


def texts(name: str, value: Any, *, count: int | None, of: str) -> tuple[str, ...]:
    """Validate a list of `count` distinct names. `of` says what they name, for messages."""
    array = as_array(name, value)
    check_shape(name, array, (array.size if count is None else count,), f"one entry per {of}")
    result = tuple(array.tolist())
    if set(map(type, result)) != {str} or not "".join(result).isprintable():
        result = tuple(as_text(f"{name}[{position}]", item) for position, item in enumerate(result))
    if len(set(result)) == len(result):
        return result
    seen: dict[str, int] = {}
    for position, text in enumerate(result):
        if seen.setdefault(text, position) != position:
            raise InputError(
                f"{name} lists {show(text)} twice, at {seen[text]} and {position}. Make each entry unique."
            )
    return result


def check_shape(name: str, array: Array, shape: tuple[int, ...], meaning: str) -> None:
    if array.shape != shape:
        raise InputError(f"{name} has the shape {list(array.shape)}, but must be {list(shape)}: {meaning}.")
