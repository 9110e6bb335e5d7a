"""Where long work keeps its state, so that it can go on after a stop."""

from typing import Protocol


class Checkpoints(Protocol):
    """Holds the latest state of one piece of work. The same input and options must be given when it goes on."""

    def load(self) -> bytes | None:
        """What `save` was last given, if anything."""

    def due(self) -> bool:
        """Whether to save now. It is asked at every step, so it must be cheap."""

    def save(self, state: bytes) -> None:
        """It may raise, to end the work there."""
