"""Surrogates: differentiable float32 versions of a model, from which an attack takes its gradients.

Each architecture chooses its own. No reported score comes from a surrogate: `evaluation.py` runs the served model.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lipcore.attacks.forecast import forecast_surrogate
from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.restricted_network import restricted_network
from lipcore.models.model import frozen_network
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.input_subspace import input_basis
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, from_batch
from lipcore.operators.product import Propagate
from lipcore.operators.sparse import SparseOperator
from lipcore.registry import architecture_of

Surrogate = Callable[[Tensor], Tensor]
"""Maps perturbations [B, attacked nodes, columns], in `input_scale` units, to outputs [B, scored rows, outputs]."""


def basis_of(plan: AttackPlan) -> Tensor | None:
    return None if plan.uses_forecast_parts else architecture_of(plan.model.options).attack_basis(plan)


def surrogate_of(plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
    if plan.uses_forecast_parts:
        return forecast_surrogate(plan, device)
    return architecture_of(plan.model.options).surrogate(plan, device, seed, basis)


class AttackTensors:
    """A plan's network, inputs and nodes, in float32 on a device."""

    def __init__(self, plan: AttackPlan, device: torch.device) -> None:
        self.plan = plan
        self.device = device
        self.network = frozen_network(plan.model).to(device, torch.float32)
        self.signal = torch.from_numpy(plan.model.input_units.apply(plan.x)).to(device, torch.float32)
        """[B, N, columns], in the network's units."""
        self.sources = torch.from_numpy(plan.sources).to(device)
        self.targets = torch.from_numpy(plan.targets).to(device)
        self.free = torch.from_numpy(plan.free).to(device, torch.float32)
        self._all_perturbable = bool(plan.free.all())

    @property
    def layered(self) -> LayeredNetwork:
        assert isinstance(self.network, LayeredNetwork)
        return self.network

    @property
    def propagate(self) -> Propagate:
        return self.plan.model.operator(self.plan.graph).product(self.device, torch.float32)

    def masked(self, perturbation: Tensor) -> Tensor:
        """One example's perturbation, [attacked nodes, columns], with 0 for trusted and missing features."""
        return (perturbation if self._all_perturbable else perturbation * self.free).squeeze(0)

    def first_layer(self) -> Callable[[Tensor], Tensor]:
        """The first layer's output for one example, as a function of the perturbation. The clean part is cached."""
        layer = self.layered.layers[0]
        propagate = self.propagate
        clean = layer(self.signal[0], propagate)
        return lambda perturbation: clean + layer_response(layer, perturbation, self.sources, len(clean), propagate)

    def surrogate(self, outputs: Callable[[Tensor], Tensor]) -> Surrogate:
        """Wraps a function from one example's perturbation to the outputs at all nodes."""
        return lambda perturbation: outputs(self.masked(perturbation)).index_select(0, self.targets)[None]


def layer_response(layer: Layer, perturbation: Tensor, rows: Tensor, nodes: int, propagate: Propagate) -> Tensor:
    """What a perturbation at the nodes `rows` of a layer's input adds to its output, [N, out]."""
    total = perturbation.new_zeros(nodes, layer.outputs)
    for hop in reversed(range(max(layer.weights) + 1)):
        if hop in layer.weights:
            total = total.index_add(0, rows, perturbation @ layer.weights[hop].T)
        total = propagate(total) if hop else total
    return total


def batched_surrogate(plan: AttackPlan, device: torch.device) -> Surrogate:
    """The general surrogate, for any network and any number of examples."""
    tensors = AttackTensors(plan, device)
    operator = plan.model.operator(plan.graph)
    graph = DeviceGraph(operator, plan.graph.edges, device, torch.float32)

    def outputs(perturbation: Tensor) -> Tensor:
        signal = as_batch(tensors.signal.index_add(1, tensors.sources, perturbation * tensors.free))
        return from_batch(tensors.network.read_out(signal, graph), operator.rows).index_select(1, tensors.targets)

    return outputs


def layered_surrogate(plan: AttackPlan, device: torch.device, basis: Tensor | None) -> Surrogate:
    """The surrogate of a `LayeredNetwork`. With one example, it skips the work that does not depend on the attack."""
    if not _is_plain(plan):
        return batched_surrogate(plan, device)
    tensors = AttackTensors(plan, device)
    network = tensors.layered
    if _can_restrict(plan):
        operator = plan.model.operator(plan.graph)
        assert isinstance(operator, SparseOperator)
        restricted = restricted_network(network, operator, tensors.signal[0], plan.sources, plan.targets, basis)
        return lambda perturbation: restricted(
            tensors.masked(perturbation) if basis is None else perturbation.squeeze(0)
        )[None]
    first_layer = tensors.first_layer()
    propagate = tensors.propagate
    return tensors.surrogate(lambda perturbation: network.after_first(first_layer(perturbation), propagate))


def layered_basis(plan: AttackPlan) -> Tensor | None:
    """A basis of the features that the first layer reads. It needs an ℓ2 budget and no missing value."""
    untrusted = plan.free.shape[-1] - len(plan.model.network.trusted)
    if plan.options.norm != "l2" or not _can_restrict(plan) or (plan.free.sum(axis=-1) < untrusted).any():
        return None
    return input_basis(frozen_network(plan.model))


def _is_plain(plan: AttackPlan) -> bool:
    """Whether there is one example, a node task, and no per-node gain or linear path."""
    network = plan.model.network
    assert isinstance(network, LayeredNetwork)
    return len(plan.ends) == 1 and not network.extras and plan.model.readout.per_node


def _can_restrict(plan: AttackPlan) -> bool:
    """Whether `restricted_network` applies."""
    network = plan.model.network
    assert isinstance(network, LayeredNetwork)
    return (
        _is_plain(plan)
        and len(network.layers) > 1
        and all(max(layer.weights) for layer in network.layers)
        and isinstance(plan.model.operator(plan.graph), SparseOperator)
    )
