"""The node features and labels that a table gives, before they are joined to the edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.tables.text_arrays import IdIndex
from lipcore.graph.arrays import Array, normalised
from lipcore.graph.graph import Label


@dataclass(frozen=True)
class NodeData:
    x: Array
    """[N, F] or [S, N, F], with NaN for a missing reading."""
    ids: list[str] | None
    listed: list[str] | None
    """The node order that an adjacency matrix without ids is assumed to follow, or None if the files show none."""
    y: Array | None = None
    """Has the leading axes of `x`, with NaN for no label. A class is stored as its index in `classes`."""
    classes: list[Label] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """Further fields of the graph document, such as `timestamps`."""
    unread: dict[str, str] = field(default_factory=dict)
    """The columns of a wide table that hold only text, each with the error to give if it turns out to be a sensor."""

    def __len__(self) -> int:
        return int(self.x.shape[-2])

    @property
    def listed_count(self) -> int:
        return len(self.listed) if self.listed else len(self)

    @cached_property
    def index(self) -> IdIndex:
        """The position of each id. Nodes without ids may be numbered from 0 or from 1, so it then has 0 to N."""
        return IdIndex(self.ids or list(map(str, range(len(self) + 1))))

    def refuse_unread(self, sensors: Iterable[str]) -> None:
        """Refuse the series if it has only text, such as "offline", for one of these sensors."""
        for name in sensors if self.unread else ():
            if name in self.unread:
                raise InputError(self.unread[name])

    def named(self, ids: list[str]) -> Self:
        return replace(self, ids=ids, listed=ids)

    def ordered(self, listed: list[str]) -> Self:
        """Keep the nodes that are in `listed`, in that order."""
        position_of = {name: position for position, name in enumerate(self.ids or ())}
        ids = [name for name in listed if name in position_of]
        order = [position_of[name] for name in ids]
        y = None if self.y is None else self.y[..., order, :]
        return replace(self, x=self.x[..., order, :], y=y, ids=ids, listed=listed)

    def document(self) -> dict[str, Any]:
        y = self.y
        if y is not None and self.classes is not None:
            codes = np.nan_to_num(y[..., 0], nan=-1).astype(np.int64)
            is_numeric = codes.min() >= 0 and not isinstance(self.classes[0], str)
            y = (np.array(self.classes) if is_numeric else np.array([*self.classes, None], object))[codes]
        return {"x": self.x, "missing": np.isnan(self.x), "node_ids": self.ids, "y": y, **self.fields}


def similar_ids(names: Iterable[str], ids: Sequence[str]) -> dict[str, str]:
    """Return those of `names` that differ from an id only in case, leading zeros or punctuation around it."""

    def bare(text: str) -> str:
        return normalised("NFKC", text).casefold().strip(".,;:'\"*").lstrip("0")

    id_of = {bare(other): other for other in reversed(ids)}
    return {name: id_of[bare(name)] for name in names if bare(name) in id_of}


def similar_id_hint(name: str, ids: Sequence[str]) -> str:
    """Return a hint for an unknown id: a similar one, or else some valid ids."""
    if similar := similar_ids([name], ids):
        return f"Ids are matched as text, so it is not {show(similar[name])}."
    return f"The ids there are {show(list(ids[:7]))}."
