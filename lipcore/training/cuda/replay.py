"""Full-batch training with CUDA graphs: one epoch is captured, and later epochs replay it.

The host queues several epochs before it reads their metrics. Each epoch's parameters are kept until then, so that early
stopping can still choose the best one.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from lipcore.numerics.adam import Adam
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.cuda import kernels_enabled
from lipcore.training.objectives.full_batch import Objective

EPOCHS_PER_SYNC = 25
"""The number of epochs that are queued before the host reads their metrics."""

_WARM_UP_EPOCHS = 2
"""The epochs before the capture, in which buffers and Adam's moments are allocated."""

_log = logging.getLogger(__name__)


def can_replay(objective: Objective, weights: TrainableWeights) -> bool:
    """Only the plain full-batch objective can be captured. The others draw batches or noise, or have state."""
    if not kernels_enabled() or objective.device.type != "cuda":
        return False
    return type(objective) is Objective and weights.bound_on_device() is not None


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Each stream has its own memory pool, so all runs share one stream."""
    return torch.cuda.Stream(device)


class Replay:
    def __init__(self, objective: Objective, weights: TrainableWeights, optimiser: Adam) -> None:
        self._objective = objective
        self._weights = weights
        self._optimiser = optimiser
        self._parameters = [*weights.decayed(), *weights.free()]
        self._rate = torch.zeros((), device=objective.device)
        for group in optimiser.groups:
            group.rate = self._rate
        self._row = self._rate.new_empty(4 + sum(parameter.numel() for parameter in self._parameters))
        self._stream = _side_stream(objective.device) if objective.device.type == "cuda" else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._epochs_done = 0

    def run(self, rates: Sequence[float]) -> Iterator[tuple[list[float], Tensor]]:
        """Runs one epoch for each learning rate, and yields the metrics and the flat parameters from before its step.

        The metrics are the loss, the validation loss, the validation score and the bound.
        """
        rows = self.queue(rates)
        return zip(rows[:, :4].tolist(), rows[:, 4:], strict=True)

    def snapshot(self, row: Tensor) -> list[Tensor]:
        parts = row.split([parameter.numel() for parameter in self._parameters])
        return [part.view_as(parameter) for part, parameter in zip(parts, self._parameters, strict=True)]

    def queue(self, rates: Sequence[float]) -> Tensor:
        rows = self._row.new_empty(len(rates), len(self._row))
        with self._on_side_stream():
            for rate, row in zip(rates, rows, strict=True):
                self._rate.fill_(rate)
                if self._stream and self._weights.capturable and self._epochs_done == _WARM_UP_EPOCHS:
                    self._graph = self._capture()
                (self._graph.replay if self._graph else self._epoch)()
                row.copy_(self._row)
                self._epochs_done += 1
        return rows

    def _epoch(self) -> None:
        scores = self._objective(self._weights.network())
        with torch.no_grad():
            metrics = [scores.loss, scores.validation_loss, scores.validation_score, self._weights.bound_on_device()]
            torch.cat(
                [tensor.reshape(-1) for tensor in (*metrics, *self._parameters) if tensor is not None], out=self._row
            )
        self._optimiser.zero_grad()
        scores.loss.backward()
        self._weights.step(self._optimiser)

    def _capture(self) -> torch.cuda.CUDAGraph | None:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            try:
                self._epoch()
            finally:
                graph.capture_end()
        except RuntimeError as error:
            _log.warning("The epoch cannot be captured, so its kernels are queued one by one: %s", error)
            return None
        return graph

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        """The default stream cannot be captured."""
        if self._stream is None:
            yield
            return
        current = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(current)
        try:
            with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
                yield
        finally:
            current.wait_stream(self._stream)
