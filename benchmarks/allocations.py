"""The peak of the bytes that a computation allocates, counting Python's objects, numpy's arrays and torch's tensors.

`tracemalloc` sees the first two. Each tensor that a torch operation returns is reported to it as well, so the peak is
that of their sum. It is the same on every run. Scratch space inside one call of LAPACK or MKL is not seen.
"""

import ctypes
import tracemalloc
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_DOMAIN = ctypes.c_uint(1)
"""tracemalloc keeps each allocator's addresses apart by a number. Python's own is 0."""


def _storages(values: object) -> list[torch.UntypedStorage]:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return [tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided]


class _TraceTensors(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operation imports torch's compiler, and that would be measured."""
        return False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        given = {storage.data_ptr() for storage in _storages([args, kwargs])}
        for storage in _storages(result):
            if storage.data_ptr() not in given:
                address = ctypes.c_size_t(storage.data_ptr())
                ctypes.pythonapi.PyTraceMalloc_Track(_DOMAIN, address, ctypes.c_size_t(storage.nbytes()))
                weakref.finalize(storage, ctypes.pythonapi.PyTraceMalloc_Untrack, _DOMAIN, address)
        return result


def allocated_bytes(work: Callable[[], object]) -> tuple[int, int]:
    """What `work` allocates and still holds once it has returned, and the most that it holds at any time."""
    tracemalloc.start()
    try:
        with _TraceTensors():  # type: ignore[no-untyped-call]
            work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
