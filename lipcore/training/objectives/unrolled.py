"""Training an equilibrium by backpropagation through every step of its fixed-point iteration."""

from torch import Tensor

from lipcore.networks.base import Network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.fixed_point import DAMPING
from lipcore.training.objectives.mini_batches import MiniBatch, MiniBatchObjective


class UnrolledObjective(MiniBatchObjective):
    tolerance = 3e-3
    """During training, the fixed-point iteration stops at this residual, relative to the norm of the states."""

    def batch_outputs(self, network: Network, batch: MiniBatch) -> Tensor:
        assert isinstance(network, EquilibriumNetwork)
        options = self.plan.options
        damping = DAMPING if options.contraction is None else 1.0
        states = network.unrolled(
            batch.inputs, batch.device_graph, steps=options.solver_steps or 1, share=damping, tolerance=self.tolerance
        )
        return self.labelled_outputs(network, batch, network.read(states))
