"""The readings of a set of sensors, and how the ids in another file are matched to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lipcore.errors import show
from lipcore.graph.arrays import Array
from lipcore.graph.graph import Label


@dataclass(frozen=True)
class Sensors:
    x: Array
    """[N, F] or [S, N, F], with NaN for a missing reading."""
    ids: list[str] | None
    listed: list[str] | None
    """The ids in the order that a matrix without ids follows. None if the files show no such order."""
    y: Array | None = None
    """Shaped like `x`, with NaN for no label. A class is its position in `classes`."""
    classes: list[Label] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """More of the graph document."""

    def __len__(self) -> int:
        return int(self.x.shape[-2])

    @property
    def listed_count(self) -> int:
        return len(self.listed) if self.listed else len(self)

    def named(self, ids: list[str]) -> Self:
        return replace(self, ids=ids, listed=ids)

    def ordered(self, listed: list[str]) -> Self:
        """Those of `listed` that are here, in that order."""
        place = {name: position for position, name in enumerate(self.ids or ())}
        ids = [name for name in listed if name in place]
        order = [place[name] for name in ids]
        y = None if self.y is None else self.y[..., order, :]
        return replace(self, x=self.x[..., order, :], y=y, ids=ids, listed=listed)

    def document(self) -> dict[str, Any]:
        y = self.y
        if y is not None and self.classes is not None:
            y = np.array([*self.classes, None], object)[np.nan_to_num(y[..., 0], nan=-1).astype(np.int64)]
        return {"x": self.x, "missing": np.isnan(self.x), "node_ids": self.ids, "y": y, **self.fields}


def lookalike(name: str, ids: Sequence[str]) -> str:
    """A sentence on the id that `name` may have been meant for."""
    bare = name.casefold().lstrip("0")
    for other in ids:
        if other.casefold().lstrip("0") == bare:
            return f"Ids are matched as text, so it is not {show(other)}."
    return f"The ids there are {show(list(ids[:7]))}."
