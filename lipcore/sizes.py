"""The memory that a Python object holds, with the numpy arrays and torch tensors that it refers to."""

import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

Buffer = tuple[int, int]
"""The address and the length in bytes of an array's memory. Views of one array have the same buffer."""

_ARRAY_HEADER = 256
"""About what the object around a buffer takes."""

_SCALARS = (str, bytes, int, float, type(None))
_CODE = (type, FunctionType, MethodType, ModuleType)


def added_bytes(root: object, counted: set[Buffer], claim: Callable[[object], bool] = lambda _: True) -> int:
    """The bytes that can be reached from `root`, without the buffers in `counted`, to which the others are added.

    `claim` is asked about each instance that is hashed by identity. Where it says no, that instance is left out.
    """
    total = 0
    visited: dict[int, object] = {}
    pending: list[Any] = [root]
    while pending:
        item = pending.pop()
        if id(item) in visited or isinstance(item, _CODE):
            continue
        visited[id(item)] = item
        if isinstance(item, np.ndarray | torch.Tensor):
            buffer = _buffer_of(item)
            total += _ARRAY_HEADER + (0 if buffer in counted else buffer[1])
            counted.add(buffer)
            continue
        total += sys.getsizeof(item)
        if isinstance(item, WeakKeyDictionary):
            pending += item.values()
        elif isinstance(item, dict):
            pending += [tuple(item), tuple(item.values())]
        elif isinstance(item, tuple | list | set | frozenset):
            if all(issubclass(kind, _SCALARS) for kind in set(map(type, item))):
                total += sum(map(sys.getsizeof, item))  # A million node ids take this quicker way.
            else:
                pending += item
        elif hasattr(item, "__dict__") and (not _hashed_by_identity(type(item)) or claim(item)):
            total += sys.getsizeof(vars(item))
            pending += tuple(vars(item).values())
    return total


def _hashed_by_identity(kind: Any) -> bool:
    return kind.__hash__ is object.__hash__


def _buffer_of(array: Any) -> Buffer:
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray | torch.Tensor):
        array = array.base
    if isinstance(array, np.ndarray):
        return array.__array_interface__["data"][0], array.nbytes
    storage = (array.values() if array.is_sparse_csr else array).untyped_storage()
    return storage.data_ptr(), storage.nbytes()
