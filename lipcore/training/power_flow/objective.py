"""The loss of the shared network: the squared error of g(x; M_t) − g(x_t; M_t), against what the linear path leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.graph import TRAIN, VALIDATION
from lipcore.models.power_flow import as_features, edges_of
from lipcore.networks.base import Network
from lipcore.networks.layered import LayeredNetwork, as_batch
from lipcore.operators.product import Propagate
from lipcore.operators.sparse import SparseOperator
from lipcore.training.objectives.full_batch import Scores, ShuffledObjective
from lipcore.training.power_flow.examples import Examples, TopologyExamples
from lipcore.training.setup.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class _Batch:
    propagate: Propagate
    inputs: Tensor
    """[N · (1 + B), 6]. Each bus's first row is from the topology's own schedule x_t."""
    targets: Tensor
    """[N, B, 2]"""


class TopologyObjective(ShuffledObjective):
    def __init__(self, plan: TrainingPlan, device: torch.device, examples: Examples) -> None:
        self._examples = examples
        super().__init__(plan, device)

    def _prepare_data(self, plan: TrainingPlan) -> None:
        system = self._examples.topologies[0].topology.system
        self._is_free = torch.from_numpy(~system.fixed[:, None]).to(self.device, torch.float32)
        self.training = [batch for one in self._examples.of_part(TRAIN) for batch in self._batches(one)]
        self._validation = [batch for one in self._examples.of_part(VALIDATION) for batch in self._batches(one)]

    def _batches(self, examples: TopologyExamples) -> Iterator[_Batch]:
        plan = self.plan
        operator = SparseOperator(edges_of(examples.topology), plan.options.normalisation)
        product = operator.product(self.device, torch.float32)
        residuals = (examples.voltages - examples.linear_voltages) / plan.outputs.deviation
        count = max(round(len(examples.x) / (plan.options.batch_size or 1)), 1)
        for rows in np.array_split(np.arange(len(examples.x)), count):
            x = np.concatenate([examples.schedule[None], examples.x[rows]])
            inputs = plan.inputs.standardise(as_features(examples.topology.system, x))
            inputs[..., plan.dead] = 0
            targets = torch.from_numpy(residuals[rows]).to(self.device, torch.float32).transpose(0, 1)
            # The bound method hides the product's dense powers, which would take too much memory for every topology.
            yield _Batch(product.__call__, as_batch(torch.from_numpy(inputs)).to(self.device), targets)

    def _batch_loss(self, network: Network, batch: _Batch) -> Tensor:
        assert isinstance(network, LayeredNetwork)
        outputs = network(batch.inputs, batch.propagate).view(len(batch.targets), -1, 2)
        errors = (outputs[:, 1:] - outputs[:, :1] - batch.targets) * self._is_free
        return errors.square().mean() / self._is_free.mean()

    @torch.no_grad()
    def __call__(self, network: Network) -> Scores:
        """The training loss is the mean over the latest epoch's batches."""
        validation_loss = torch.stack([self._batch_loss(network, batch) for batch in self._validation]).mean()
        loss = torch.stack(self._batch_losses or [self._batch_loss(network, self.training[0])]).mean()
        self._batch_losses = []
        return Scores(loss, validation_loss, validation_loss.sqrt())

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        for step, position in enumerate(self._random.permutation(len(self.training))):
            loss = self._batch_loss(network(), self.training[position])
            self._batch_losses.append(loss.detach())
            yield (step + 0.5) / len(self.training), loss
