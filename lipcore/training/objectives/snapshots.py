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

    def _hold_data(self, plan: TrainingPlan) -> None:
        self._training, self._judging = (plan.examples.holding(part) for part in (TRAIN, plan.examples.judging))

    def _run(self, network: Network, rows: Ints, part: int) -> tuple[Tensor, Tensor]:
        """The outputs and the targets of the nodes in a part."""
        assert isinstance(network, LayeredNetwork)
        plan = self.plan
        values = plan.labels.values[rows]
        targets = values[..., None] if self.classifies else plan.outputs.standardise(values)
        chosen = torch.from_numpy(np.flatnonzero(part == plan.examples.split[rows].T)).to(self.device)
        inputs, truth = (
            as_batch(torch.from_numpy(one)).to(self.device) for one in (plan.standard_inputs(rows), targets)
        )
        outputs = network(inputs, self._propagate).index_select(0, chosen)
        truth = truth.index_select(0, chosen)
        return outputs, truth[:, 0] if self.classifies else truth

    @torch.no_grad()
    def __call__(self, network: Network) -> Scores:
        """The training loss is the mean over the latest epoch's batches."""
        plan = self.plan
        parts = [
            self._run(network, rows, plan.examples.judging) for rows in batches(self._judging, plan.graph.nodes * 64)
        ]
        outputs, targets = (torch.cat(part) for part in zip(*parts, strict=True))
        first = self._training[: plan.options.batch_size]
        loss = torch.stack(self._latest).mean() if self._latest else self._loss(*self._run(network, first, TRAIN))
        self._latest = []
        return self._judge(loss, outputs, targets)

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        count = self.plan.steps_per_epoch
        for step, rows in enumerate(np.array_split(self._random.permutation(self._training), count)):
            loss = self._loss(*self._run(network(), rows, TRAIN))
            self._latest.append(loss.detach())
            yield (step + 0.5) / count, loss
