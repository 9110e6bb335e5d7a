"""`gcn`, `sage` and `poly`. Each is a `LayeredNetwork`, and they differ only in their hops and self-loops."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor

from lipcore.architectures.base import Architecture
from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.surrogate import Surrogate, layered_basis, layered_surrogate
from lipcore.certification.certifier import Certifier
from lipcore.certification.layered import LayeredCertifier
from lipcore.certification.lipschitz.bounds import network_bounds
from lipcore.models.tensor_reader import TensorReader
from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork, layer_settings
from lipcore.networks.readouts import readout_of
from lipcore.options.training import Options
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.constraints.orthogonal import OrthogonalWeights
from lipcore.training.cuda.projected import projected_weights
from lipcore.training.finish import shrink
from lipcore.training.objectives.adversarial_term import AdversarialTermObjective
from lipcore.training.objectives.certified_margin import CertifiedMarginObjective
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.objectives.mini_batches import MiniBatchObjective
from lipcore.training.objectives.snapshots import SnapshotObjective
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan


class Layered(Architecture):
    certifier: ClassVar[type[Certifier]] = LayeredCertifier
    needs_mini_batches = False
    exports_to_pyg = True

    def allowed_options(self, options: Options) -> Mapping[str, tuple[object, ...]]:
        return {}

    def new_weights(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device
    ) -> TrainableWeights:
        if hyperparameters.weights == "orthogonal":
            return OrthogonalWeights(plan, hyperparameters, device)
        return projected_weights(plan, hyperparameters, device)

    def new_objective(self, plan: TrainingPlan, device: torch.device) -> Objective:
        if plan.graph.x.ndim == 3:
            return SnapshotObjective(plan, device)
        if plan.options.batch_size:
            return MiniBatchObjective(plan, device)
        if plan.attacks_in_loss:
            return AdversarialTermObjective(plan, device)
        if plan.options.adversarial_epsilon:
            return CertifiedMarginObjective(plan, device)
        return Objective(plan, device)

    def enforce_bound(self, plan: TrainingPlan, network: Network, limit: float | None) -> LayeredNetwork:
        """The linear path joins the network here, and only the last layer's weights shrink."""

        def bound(stored: LayeredNetwork) -> tuple[float, float]:
            bounds = network_bounds(stored, operator_norm=plan.operator.norm)
            return bounds.best, bounds.path or 0.0

        assert isinstance(network, LayeredNetwork)
        with_path = replace(network, linear_path=None if plan.path is None else torch.tensor(plan.path))
        return shrink(with_path.with_last_weights_times, bound, limit)

    def load_network(self, tensors: TensorReader, options: Options) -> LayeredNetwork:
        if options.hidden is None or options.activation is None:
            raise ValueError("its options lack hidden or activation")
        layers = []
        for position, (inputs, units) in enumerate(pairwise([tensors.inputs, *options.hidden, tensors.outputs])):
            outputs = self.rows_per_unit * units
            names = {hop: f"layers.{position}.weight.{hop}" for hop in options.layer_hops}
            weights = {
                hop: tensors.weights(name, outputs, inputs) for hop, name in names.items() if name in tensors.left
            }
            if not weights:
                raise ValueError(f"layer {position} has no weights")
            layers.append(Layer(weights, torch.from_numpy(tensors.row_or_rows(f"layers.{position}.bias", outputs))))
        gains = {"input_gain": tensors.inputs, "output_gain": tensors.outputs}
        extras: dict[str, Any] = {
            name: torch.from_numpy(tensors.rows(name, width)) for name, width in gains.items() if name in tensors.left
        }
        if "linear_path" in tensors.left:
            nodes = tensors.nodes or len(tensors.left["linear_path"]) // tensors.inputs
            tensors.nodes = nodes
            extras["linear_path"] = tensors.weights("linear_path", nodes * tensors.inputs, nodes * tensors.outputs)
        extras["pooled_bias"] = load_pooled_bias(tensors, options)
        return LayeredNetwork(tuple(layers), options.activation, **extras, **layer_settings(options))

    def attack_basis(self, plan: AttackPlan) -> Tensor | None:
        return layered_basis(plan)

    def surrogate(self, plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
        return layered_surrogate(plan, device, basis)


class GCN(Layered):
    """H ← σ(M H Wᵀ + b), where M has self-loops.

    Kipf and Welling, "Semi-Supervised Classification with Graph Convolutional Networks".
    """

    self_loops = True


class GraphSAGE(Layered):
    """H ← σ(H W₀ᵀ + M H W₁ᵀ + b).

    Hamilton et al., "Inductive Representation Learning on Large Graphs", without its sampling of neighbours.
    """

    def hops(self, options: Options) -> tuple[int, ...]:
        return (0, 1)


class Polynomial(Layered):
    """H ← σ(Σ_k M^k H W_kᵀ + b), over the k in `hops`. This is PyG's `TAGConv`, with any set of powers."""

    def hops(self, options: Options) -> tuple[int, ...]:
        return options.hops or (0, 1, 2)


def load_pooled_bias(tensors: TensorReader, options: Options) -> Tensor | None:
    if not readout_of(options).grows_with_size or "pooled_bias" not in tensors.left:
        return None
    return tensors.weights("pooled_bias", tensors.outputs)
