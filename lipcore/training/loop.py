"""Adam on one set of weights, under one limit."""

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
from lipcore.training.setup.hyperparameters import Hyperparameters

_LEAST_GAIN = 1e-4
"""A validation loss must fall by this share to count as a gain for `patience`."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state after `epoch` steps on the present model. An "auto" bound trains several models in turn."""

    stage: str
    epoch: int
    epochs: int
    loss: float
    validation_loss: float
    validation_score: float
    """Accuracy, or the RMSE of the standardised targets."""
    lipschitz_bound: float
    """An estimate of the bound that training holds down. The certificate's can be smaller."""


Report = Callable[[Progress], None]


@dataclass(frozen=True, eq=False)
class Run:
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
) -> Run:
    """Go on from the present parameters, and leave them at their best epoch. `watch` sees each epoch's network."""
    plan = objective.plan
    checkpointer = checkpointer or TrainingCheckpointer(objective)
    weights.constrain(None if limit is None else limit - plan.path_norm)
    groups = [Group(weights.decayed(), weight_decay=hyperparameters.weight_decay), Group(weights.free())]
    optimiser = Adam(groups, betas=(0.9, 0.99))
    stage = f"{plan.options.defence or plan.options.solver or hyperparameters.weights + ' weights'}, " + (
        "no constraint" if limit is None else f"bound {limit:g}"
    )
    standing = checkpointer.begin(weights, optimiser)

    def judge(figures: list[float], bound: Callable[[], float], snapshot: Callable[[], list[Tensor]]) -> None:
        loss, validation_loss, score = figures
        if not math.isfinite(loss + validation_loss):
            raise _diverged(f"The loss became {loss + validation_loss}", hyperparameters, standing.epoch)
        if report:
            report(
                Progress(
                    stage=stage,
                    epoch=standing.epoch,
                    epochs=hyperparameters.epochs,
                    loss=loss,
                    validation_loss=validation_loss,
                    validation_score=score,
                    lipschitz_bound=min(bound() + plan.path_norm, limit or math.inf),
                )
            )
        if validation_loss < standing.lowest:
            standing.lowest = validation_loss
            standing.best_score = score
            standing.best = snapshot()
        _count(standing, validation_loss, hyperparameters)

    def rate(epochs: float) -> float:
        """Without a cycle, it falls to a tenth each time half the patience runs out."""
        cycles = hyperparameters.weights == "orthogonal" or plan.options.batch_size is not None
        return hyperparameters.learning_rate * (
            _cycle(epochs / max(hyperparameters.epochs, 1)) if cycles else 0.1**standing.slowdowns
        )

    def one_epoch() -> None:
        with _in_range(hyperparameters, standing.epoch):
            network = weights.network()
            scores = objective(network)
        figures = torch.stack([scores.loss.detach(), scores.validation_loss, scores.validation_score]).tolist()
        judge(figures, weights.bound, weights.snapshot)
        if watch:
            watch(network)
        if standing.finished:
            return
        with _in_range(hyperparameters, standing.epoch):
            for passed, descent in objective.losses(weights.network, scores):
                for group in groups:
                    group.rate = rate(standing.epoch + passed)
                optimiser.zero_grad()
                descent.backward()
                weights.step(optimiser)
        standing.epoch += 1

    def one_stretch(epochs: replay.Replay) -> None:
        ahead = range(standing.epoch, min(standing.epoch + replay.STRETCH, hyperparameters.epochs + 1))
        for figures, row in epochs.run([rate(epoch + 0.5) for epoch in ahead]):
            judge(figures[:3], figures.pop, partial(epochs.snapshot, row))
            if standing.finished:
                return
            standing.epoch += 1

    advance: Callable[[], None] = one_epoch
    if watch is None and replay.replays(objective, weights):
        advance = partial(one_stretch, replay.Replay(objective, weights, optimiser))
    while not standing.finished:
        advance()
        checkpointer.offer(weights, optimiser)
    weights.restore(standing.best)
    return Run(weights.network().map(lambda tensor: tensor.detach().clone()), standing.epoch, standing.best_score)


def _count(standing: TrainingState, validation_loss: float, hyperparameters: Hyperparameters) -> None:
    standing.stale += 1
    if validation_loss < standing.to_beat:
        standing.to_beat = validation_loss * (1 - _LEAST_GAIN)
        standing.stale = 0
    standing.finished = standing.epoch == hyperparameters.epochs or standing.stale >= hyperparameters.patience
    standing.slowdowns += not standing.finished and standing.stale == (hyperparameters.patience + 1) // 2


def _diverged(what: str, hyperparameters: Hyperparameters, epoch: int) -> TrainingError:
    return TrainingError(
        f"{what} at epoch {epoch}. Lower learning_rate (now {hyperparameters.learning_rate:g}), use fewer layers, "
        "or look for extreme values in x and y."
    )


@contextmanager
def _in_range(hyperparameters: Hyperparameters, epoch: int) -> Iterator[None]:
    """Weights that run away can break a norm or a projection before any loss shows it."""
    try:
        yield
    except (np.linalg.LinAlgError, torch.linalg.LinAlgError, OverflowError) as error:  # type: ignore[attr-defined]
        raise _diverged("The weights overflowed", hyperparameters, epoch) from error


def _cycle(done: float) -> float:
    """The share of the highest rate, once a share of the run is done."""
    rising = 0.3
    if done < rising:
        return 0.04 + 0.96 * math.sin(math.pi / 2 * done / rising) ** 2
    return math.cos(math.pi / 2 * (done - rising) / (1 - rising)) ** 2
