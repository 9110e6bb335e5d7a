"""The training loop: Adam on one set of weights under one bound, with early stopping on the validation loss."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lipcore.errors import TrainingError
from lipcore.networks.base import Network
from lipcore.numerics.adam import Adam, Group
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.cuda import replay
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.resume import TrainingCheckpointer, TrainingState
from lipcore.training.setup.folding import unfold
from lipcore.training.setup.hyperparameters import Hyperparameters, adam_betas

_MIN_IMPROVEMENT = 1e-4
"""The validation loss must fall by this fraction to reset the early-stopping counter."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The metrics after `epoch` epochs of the current model. An "auto" bound trains several models in turn."""

    stage: str
    epoch: int
    epochs: int
    loss: float
    validation_loss: float
    validation_score: float
    """Accuracy, or the RMSE of the standardised targets."""
    lipschitz_bound: float
    """An estimate of the bound that training constrains. The certificate's bound can be smaller."""


Report = Callable[[Progress], None]


@dataclass(frozen=True, eq=False)
class TrainingResult:
    network: Network
    """From the epoch with the lowest validation loss, in training units."""
    epochs: int
    validation_score: float


def new_weights(objective: Objective, hyperparameters: Hyperparameters) -> TrainableWeights:
    plan = objective.plan
    weights = plan.architecture.new_weights(plan, hyperparameters, objective.device)
    if plan.start is not None:
        weights.load(unfold(plan, plan.start).to(objective.device, torch.float32))
    return weights


@torch.enable_grad()
def train(
    objective: Objective,
    weights: TrainableWeights,
    hyperparameters: Hyperparameters,
    *,
    limit: float | None,
    report: Report | None = None,
    watch: Callable[[Network], None] | None = None,
    checkpointer: TrainingCheckpointer | None = None,
) -> TrainingResult:
    """Trains from the current parameters, and leaves them at the epoch with the lowest validation loss.

    `limit` is the Lipschitz bound, including any linear path. `watch` is called with each epoch's network.
    """
    plan = objective.plan
    checkpointer = checkpointer or TrainingCheckpointer(plan, objective.device)
    weights.constrain(None if limit is None else plan.network_limit(limit) - plan.path_norm)
    groups = [Group(weights.decayed(), weight_decay=hyperparameters.weight_decay), Group(weights.free())]
    optimiser = Adam(groups, betas=adam_betas(plan))
    method = plan.options.defence or plan.options.solver or f"{hyperparameters.weights} weights"
    stage = f"{method}, no constraint" if limit is None else f"{method}, bound {limit:g}"
    state = checkpointer.begin(objective, weights, optimiser)

    def record_epoch(metrics: list[float], bound: Callable[[], float], snapshot: Callable[[], list[Tensor]]) -> None:
        loss, validation_loss, score = metrics
        if not math.isfinite(loss + validation_loss):
            raise _diverged(f"The loss became {loss + validation_loss}", hyperparameters, state.epoch)
        if report:
            report(
                Progress(
                    stage=stage,
                    epoch=state.epoch,
                    epochs=hyperparameters.epochs,
                    loss=loss,
                    validation_loss=validation_loss,
                    validation_score=score,
                    lipschitz_bound=min(plan.total_bound(bound()), limit or math.inf),
                )
            )
        if validation_loss < state.lowest:
            state.lowest = validation_loss
            state.best_score = score
            state.best = snapshot()
        _update_early_stopping(state, validation_loss, hyperparameters)

    def learning_rate(epochs: float) -> float:
        """A one-cycle schedule, or a tenfold reduction whenever half the patience has passed on a plateau."""
        one_cycle = hyperparameters.weights == "orthogonal" or plan.options.batch_size is not None
        return hyperparameters.learning_rate * (
            _one_cycle(epochs / max(hyperparameters.epochs, 1)) if one_cycle else 0.1**state.slowdowns
        )

    def run_epoch() -> None:
        with _overflow_as_divergence(hyperparameters, state.epoch):
            network = weights.network()
            scores = objective(network)
        metrics = torch.stack([scores.loss.detach(), scores.validation_loss, scores.validation_score]).tolist()
        record_epoch(metrics, weights.bound, weights.snapshot)
        if watch:
            watch(network)
        if state.finished:
            return
        with _overflow_as_divergence(hyperparameters, state.epoch):
            for fraction, loss in objective.losses(weights.network, scores):
                for group in groups:
                    group.rate = learning_rate(state.epoch + fraction)
                optimiser.zero_grad()
                loss.backward()
                weights.step(optimiser)
        state.epoch += 1

    def replay_epochs(replayer: replay.Replay) -> None:
        upcoming = range(state.epoch, min(state.epoch + replay.EPOCHS_PER_SYNC, hyperparameters.epochs + 1))
        for metrics, row in replayer.run([learning_rate(epoch + 0.5) for epoch in upcoming]):
            record_epoch(metrics[:3], metrics.pop, partial(replayer.snapshot, row))
            if state.finished:
                return
            state.epoch += 1

    advance: Callable[[], None] = run_epoch
    if watch is None and replay.can_replay(objective, weights):
        advance = partial(replay_epochs, replay.Replay(objective, weights, optimiser))
    while not state.finished:
        advance()
        checkpointer.offer(objective, weights, optimiser)
    weights.restore(state.best)
    return TrainingResult(weights.network().map(lambda tensor: tensor.detach().clone()), state.epoch, state.best_score)


def _update_early_stopping(state: TrainingState, validation_loss: float, hyperparameters: Hyperparameters) -> None:
    state.stale += 1
    if validation_loss < state.to_beat:
        state.to_beat = validation_loss * (1 - _MIN_IMPROVEMENT)
        state.stale = 0
    state.finished = state.epoch == hyperparameters.epochs or state.stale >= hyperparameters.patience
    if not state.finished and state.stale == (hyperparameters.patience + 1) // 2:
        state.slowdowns += 1


def _diverged(what: str, hyperparameters: Hyperparameters, epoch: int) -> TrainingError:
    return TrainingError(
        f"{what} at epoch {epoch}. Lower learning_rate (now {hyperparameters.learning_rate:g}), use fewer layers, "
        "or look for extreme values in x and y."
    )


@contextmanager
def _overflow_as_divergence(hyperparameters: Hyperparameters, epoch: int) -> Iterator[None]:
    """Diverging weights can overflow in a norm or a projection before the loss shows it."""
    try:
        yield
    except (np.linalg.LinAlgError, torch.linalg.LinAlgError, OverflowError) as error:  # type: ignore[attr-defined]
        raise _diverged("The weights overflowed", hyperparameters, epoch) from error


def _one_cycle(progress: float) -> float:
    """The one-cycle schedule with cosine annealing, as a fraction of the peak rate, for a `progress` from 0 to 1."""
    warm_up = 0.3
    if progress < warm_up:
        return 0.04 + 0.96 * math.sin(math.pi / 2 * progress / warm_up) ** 2
    return math.cos(math.pi / 2 * (progress - warm_up) / (1 - warm_up)) ** 2
