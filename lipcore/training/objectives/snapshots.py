"""The objective for snapshots: an epoch is one pass over the training examples, in shuffled mini-batches."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.examples import batches
from lipcore.networks.base import Network
from lipcore.networks.layered import LayeredNetwork, as_batch
from lipcore.training.objectives.full_batch import Scores, ShuffledObjective
from lipcore.training.setup.plan import TrainingPlan


class SnapshotObjective(ShuffledObjective):
    """Only one batch is on the device at a time, so long windows over long series fit."""

    def _prepare_data(self, plan: TrainingPlan) -> None:
        self._training = plan.examples.holding(TRAIN)
        self._validation = plan.examples.holding(plan.examples.judging)

    def _outputs_and_targets(self, network: Network, rows: Ints, part: int) -> tuple[Tensor, Tensor]:
        """For the examples in `rows`, at the nodes that are in the split `part`."""
        assert isinstance(network, LayeredNetwork)
        plan = self.plan
        values = plan.labels.values[rows]
        targets = values[..., None] if self.classifies else plan.outputs.standardise(values)
        labelled = torch.from_numpy(np.flatnonzero(part == plan.examples.split[rows].T)).to(self.device)
        inputs, truth = (
            as_batch(torch.from_numpy(array)).to(self.device) for array in (plan.standard_inputs(rows), targets)
        )
        outputs = network(inputs, self._propagate).index_select(0, labelled)
        truth = truth.index_select(0, labelled)
        return outputs, truth[:, 0] if self.classifies else truth

    @torch.no_grad()
    def __call__(self, network: Network) -> Scores:
        """The training loss is the mean over the latest epoch's batches."""
        plan = self.plan
        parts = [
            self._outputs_and_targets(network, rows, plan.examples.judging)
            for rows in batches(self._validation, plan.graph.nodes * 64)
        ]
        outputs, targets = (torch.cat(part) for part in zip(*parts, strict=True))
        first = self._training[: plan.options.batch_size]
        loss = (
            torch.stack(self._batch_losses).mean()
            if self._batch_losses
            else self._loss(*self._outputs_and_targets(network, first, TRAIN))
        )
        self._batch_losses = []
        return self._scores(loss, outputs, targets)

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        count = self.plan.steps_per_epoch
        for step, rows in enumerate(np.array_split(self._random.permutation(self._training), count)):
            loss = self._loss(*self._outputs_and_targets(network(), rows, TRAIN))
            self._batch_losses.append(loss.detach())
            yield (step + 0.5) / count, loss
