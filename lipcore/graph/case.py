"""The power-flow case behind a graph of buses: all of a grid that its edges and readings do not show."""

import json
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Case:
    elements: dict[str, Any]

    def to_bytes(self) -> bytes:
        return json.dumps(self.elements, allow_nan=False).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises ValueError for damaged bytes."""
        return cls(json.loads(content))
