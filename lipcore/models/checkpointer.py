"""The state of unfinished work as bytes: safetensors for its arrays, and JSON metadata for the rest.

A state is made of dicts, lists, tuples, tensors, numpy arrays and JSON's scalars. It comes back with the same bits
and the same order in memory, since the order in which a sum is rounded follows that.
"""

import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch
from torch import Tensor

from lipcore.checkpoints import Checkpoints
from lipcore.errors import show
from lipcore.graph.arrays import Array
from lipcore.graph.graph import digest
from lipcore.models.storage import METADATA_KEY, metadata_text

FORMAT_VERSION = 1
"""Raise it with any change to what a state holds or means. Work with an older state then starts again."""

State = dict[str, Any]

_DAMAGE = (safetensors.SafetensorError, LookupError, RecursionError, TypeError, ValueError)

_log = logging.getLogger(__name__)


class Checkpointer:
    """Saves and loads the state of one piece of work. With no `checkpoints` it does neither, and costs nothing.

    `identify` gives a hash of all that the work's result depends on.
    """

    def __init__(self, checkpoints: Checkpoints | None, identify: Callable[[], str], device: torch.device) -> None:
        self._checkpoints = checkpoints
        self._device = device
        # Each kind of device has random generators of its own.
        self._work = "" if checkpoints is None else f"{identify()} on {device.type}"

    def offer(self, capture: Callable[[], State]) -> None:
        """The work could go on from here. `capture` is called only if a checkpoint is due."""
        if self._checkpoints is None or not self._checkpoints.due():
            return
        arrays: list[Array] = []
        tree = _pack(capture(), arrays)
        metadata = {"format_version": FORMAT_VERSION, "work": self._work, "state": tree, "hash": digest(tree, *arrays)}
        named = {str(position): array for position, array in enumerate(arrays)}
        self._checkpoints.save(safetensors.numpy.save(named, {METADATA_KEY: json.dumps(metadata)}))

    def load(self) -> State | None:
        """None if there is no state, or none that fits."""
        if self._checkpoints is None or (content := self._checkpoints.load()) is None:
            return None
        try:
            return self._read(content)
        except _DAMAGE as error:
            reason = error if isinstance(error, _UnfitError) else f"it is damaged ({type(error).__name__})"
            _log.warning("The checkpoint is ignored, and the work starts from the beginning: %s.", reason)
            return None

    def _read(self, content: bytes) -> State:
        named = safetensors.numpy.load(content)
        metadata = json.loads(metadata_text(content))
        if metadata["format_version"] != FORMAT_VERSION:
            raise _UnfitError(f"its format version is {show(metadata['format_version'])}, not {FORMAT_VERSION}")
        if metadata["work"] != self._work:
            raise _UnfitError("it is for other data, other options, another model or another kind of device")
        arrays = [named[str(position)] for position in range(len(named))]
        if metadata["hash"] != digest(metadata["state"], *arrays):
            raise _UnfitError("it is damaged (its content does not match its hash)")
        state: State = _unpack(metadata["state"], arrays, self._device)
        return state


class _UnfitError(ValueError):
    """The message says why a state cannot be used."""


def _pack(value: Any, arrays: list[Array]) -> Any:
    """As JSON, where a list starts with the kind of what it stands for. The arrays are added to `arrays`."""
    if isinstance(value, Tensor):
        return ["tensor", _pack(value.detach().cpu().numpy(), arrays)]
    if isinstance(value, np.ndarray):
        axes = sorted(range(value.ndim), key=lambda axis: -value.strides[axis])
        arrays.append(np.asarray(value.transpose(axes), order="C"))
        return ["array", len(arrays) - 1, *np.argsort(axes).tolist()]
    if isinstance(value, dict):
        return ["dict", *(_pack(pair, arrays) for pair in value.items())]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *(_pack(one, arrays) for one in value)]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(tree: Any, arrays: list[Array], device: torch.device) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, *parts = tree
    if kind == "array":
        return arrays[parts[0]].transpose(parts[1:]).copy(order="K")
    values = [_unpack(part, arrays, device) for part in parts]
    if kind == "tensor":
        return torch.from_numpy(values[0]).to(device, copy=True)
    return {"dict": dict, "list": list, "tuple": tuple}[kind](values)
