"""Training an equilibrium by backpropagation through every step of its fixed-point iteration."""

from torch import Tensor

from lipcore.networks.base import Network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.fixed_point import DAMPING
from lipcore.training.objectives.mini_batches import MiniBatch, MiniBatchObjective


class UnrolledObjective(MiniBatchObjective):
    tolerance = 3e-3
    """A solve during training stops at this residual, as a share of the states' norm."""

    def run(self, network: Network, block: MiniBatch) -> Tensor:
        assert isinstance(network, EquilibriumNetwork)
        options = self.plan.options
        share = DAMPING if options.contraction is None else 1.0
        states = network.unrolled(
            block.inputs, block.device_graph, steps=options.solver_steps or 1, share=share, tolerance=self.tolerance
        )
        return self.scored(network, block, network.read(states))
