"""Limits on the size of an input, which a reader checks before it allocates memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.errors import TooLargeError
from lipcore.graph.arrays import MAX_AXES


@dataclass(frozen=True)
class Cap:
    """One upper limit."""

    most: float = math.inf
    setting: str = "the limit"
    """The setting that raises this limit, as the error message names it."""

    def check(self, amount: float, what: str, remedy: str = "Send less data") -> None:
        """Raise `TooLargeError` if `amount` exceeds the limit. `what` starts the message, with {} for the amount."""
        if amount > self.most:
            start, _, end = what.rpartition("{}")
            raise TooLargeError(
                f"{start}{int(amount):,}{end}, past the limit of {int(self.most):,}. {remedy}, or raise {self.setting}."
            )


UNLIMITED = Cap()


@dataclass(frozen=True, kw_only=True)
class Caps:
    unpacked: Cap = UNLIMITED
    """The bytes of data in a file, once it is decompressed."""
    memory: Cap = UNLIMITED
    """The bytes of the Python objects that text is parsed into."""
    nodes: Cap = UNLIMITED
    edges: Cap = UNLIMITED
    features: Cap = UNLIMITED

    @staticmethod
    def of(limit: "int | Caps") -> "Caps":
        """Return `Caps` unchanged. An integer limits only the unpacked bytes."""
        return limit if isinstance(limit, Caps) else Caps(unpacked=Cap(limit))

    def check_shape(self, name: str, shape: Sequence[int]) -> None:
        """Check the size of one field of a graph document. Other faults in its shape are left to its reader."""
        if name == "x" and len(shape) > 1:
            self.nodes.check(shape[-2], "x has {} nodes", "Send a part of the graph")
        if name in ("x", "edge_attr") and len(shape) > 1:
            self.features.check(shape[-1], f"{name} has {{}} columns", "Send fewer columns")
        if name in ("edge_index", "edges", "edge_weight") and shape:
            self.edges.check(max(shape), f"{name} lists {{}} edges", "Send a part of the graph")

    def check_document(self, document: Mapping[str, Any]) -> None:
        shapes = {name: _shape(document.get(name)) for name in ("x", "edge_index", "edges", "edge_attr", "y")}
        for name, shape in shapes.items():
            self.check_shape(name, shape)
        if len(shapes["y"]) == len(shapes["x"]) > 1:
            self.features.check(shapes["y"][-1], "y has {} targets", "Send fewer targets")


def _shape(value: Any) -> tuple[int, ...]:
    """Return the shape of an array, or of nested lists as their first entries suggest it."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list | tuple) and value and len(shape) < MAX_AXES:
        shape = (*shape, len(value))
        value = value[0]
    return shape + value.shape if isinstance(value, np.ndarray) else shape
