"""The interface through which a training or an attack saves its state, so that it can resume."""

from typing import Protocol


class Checkpoints(Protocol):
    """Stores the latest checkpoint of one training or attack. To resume, pass it with the same data and options."""

    def load(self) -> bytes | None:
        """The bytes that were last saved, or None."""

    def due(self) -> bool:
        """Whether to save now. It is asked at every step, so it must be cheap."""

    def save(self, state: bytes) -> None:
        """Stores a checkpoint. An exception from it ends the training or the attack."""
