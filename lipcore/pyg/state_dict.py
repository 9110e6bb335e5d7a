"""Reads the tensors of PyG's layers from a `state_dict`."""

from collections.abc import Mapping
from itertools import islice

import torch
from torch import Tensor

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.caps import Cap
from lipcore.networks.layered import Layer

_NAMES_SHOWN = 500
_LONGEST_NAME = 200

_TENSOR_KEYS = {
    "GCNConv": ({1: "lin.weight"}, "bias"),
    "SAGEConv": ({0: "lin_r.weight", 1: "lin_l.weight"}, "lin_l.bias"),
    "GraphConv": ({0: "lin_root.weight", 1: "lin_rel.weight"}, "lin_rel.bias"),
    "Linear": ({0: "weight"}, "bias"),
}
"""For each layer type, the `state_dict` key of the weight for each hop, and the key of the bias."""


class StateDictReader:
    """Builds layers from tensors, and records which tensors were used and their total size."""

    def __init__(self, tensors: Mapping[str, Tensor], size: Cap) -> None:
        self._tensors = tensors
        self.used = set[str]()
        self._size = size
        self._bytes = 0

    def _take(self, name: str, *shape: int | None, default: float | None = None) -> Tensor:
        name = name.removeprefix(".")
        if (tensor := self._tensors.get(name)) is None:
            if default is None:
                known = [key[:_LONGEST_NAME] for key in islice(self._tensors, _NAMES_SHOWN)]
                raise unknown_name("tensor", name, known)
            return torch.full([size or 0 for size in shape], default, dtype=torch.float64)
        fits = tensor.ndim == len(shape) and all(
            expected in (None, actual) and actual > 0 for expected, actual in zip(shape, tensor.shape, strict=True)
        )
        if not fits or not tensor.is_floating_point():
            wanted = [size or "any" for size in shape]
            raise InputError(
                f"The tensor {show(name)} is {tensor.dtype} {list(tensor.shape)}, but must be floats of shape "
                f"{wanted}. List the layers in the order that they run."
            )
        self.used.add(name)
        self.reserve(tensor.numel())
        return tensor.detach().cpu().double()

    def reserve(self, entries: int) -> None:
        self._bytes += 4 * entries
        self._size.check(self._bytes, "The layers of the description take {} bytes or more", "Send a smaller model")

    def layer(self, kind: str, name: str, inputs: int | None) -> Layer:
        parts, bias = _TENSOR_KEYS[kind]
        main = self._take(f"{name}.{parts[max(parts)]}", None, inputs)
        present = {hop: part for hop, part in parts.items() if f"{name}.{part}".removeprefix(".") in self._tensors}
        weights = {hop: self._take(f"{name}.{part}", *main.shape) for hop, part in present.items()}
        return Layer(weights, self._take(f"{name}.{bias}", len(main), default=0))

    def batch_norm(self, name: str, width: int, eps: float) -> tuple[Tensor, Tensor, Tensor]:
        """The mean μ, the factor γ / √(σ² + ε) and the shift β of a batch norm in evaluation mode."""
        mean = self._take(f"{name}.running_mean", width)
        variance = self._take(f"{name}.running_var", width)
        gain = self._take(f"{name}.weight", width, default=1)
        return mean, gain / (variance + eps).sqrt(), self._take(f"{name}.bias", width, default=0)
