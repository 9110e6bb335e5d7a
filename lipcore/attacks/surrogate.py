"""A model as an attacker sees it: differentiable, in float32, and through its defence's own mechanism."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.restricted_network import restricted_network
from lipcore.defences.jaccard import cosines, pruned_operator
from lipcore.defences.rgcn import gaussian_forward
from lipcore.defences.smoothing import first_layer_noise
from lipcore.models.model import frozen_network
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.input_subspace import input_basis
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, from_batch, in_float64
from lipcore.operators.product import Propagate
from lipcore.operators.sparse import SparseOperator

Surrogate = Callable[[Tensor], Tensor]
"""From changes at the attacked nodes, in `input_scale` units, to the outputs at the scored nodes."""

_NOISE_SAMPLES = 4


def response(layer: Layer, change: Tensor, rows: Tensor, nodes: int, propagate: Propagate) -> Tensor:
    """What a change at some rows of a layer's input adds to its output."""
    total = change.new_zeros(nodes, layer.outputs)
    for hop in reversed(range(max(layer.weights) + 1)):
        if hop in layer.weights:
            total = total.index_add(0, rows, change @ layer.weights[hop].T)
        total = propagate(total) if hop else total
    return total


def _is_plain(plan: AttackPlan) -> bool:
    """Whether `restricted_network` can stand for the model."""
    network = plan.model.network
    options = plan.model.options
    return (
        isinstance(network, LayeredNetwork)
        and len(plan.ends) == 1
        and not (network.extras or options.pooling or options.defence in ("jaccard", "rgcn", "smoothing"))
        and len(network.layers) > 1
        and all(max(layer.weights) for layer in network.layers)
        and isinstance(plan.model.operator(plan.graph), SparseOperator)
    )


def basis_of(plan: AttackPlan) -> Tensor | None:
    """Orthonormal columns that span every useful change of a node's readings, if an attack can keep to a few."""
    untrusted = plan.free.shape[-1] - len(plan.model.network.trusted)
    if plan.options.norm != "l2" or not _is_plain(plan) or (plan.free.sum(axis=-1) < untrusted).any():
        return None
    return input_basis(frozen_network(plan.model))


def surrogate_of(plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
    """With the plan's `basis`, it takes changes in that."""
    model = plan.model
    network = frozen_network(model).to(device, torch.float32)
    signal = torch.from_numpy(model.input_units.apply(plan.x)).to(device, torch.float32)
    sources, targets = (torch.from_numpy(nodes).to(device) for nodes in (plan.sources, plan.targets))
    free = torch.from_numpy(plan.free).to(device, torch.float32)
    if not isinstance(network, LayeredNetwork) or len(signal) > 1 or network.extras or model.options.pooling:
        operator = model.operator(plan.graph)
        device_graph = DeviceGraph(operator, plan.graph.edges, device, torch.float32)

        def batch(change: Tensor) -> Tensor:
            outputs = device_graph.outputs(network, as_batch(signal.index_add(1, sources, change * free)))
            return from_batch(outputs, operator.rows).index_select(1, targets)

        return batch
    everything = basis is not None or bool(plan.free.all())
    if _is_plain(plan):
        sparse = model.operator(plan.graph)
        assert isinstance(sparse, SparseOperator)
        direct = restricted_network(network, sparse, signal[0], plan.sources, plan.targets, basis)
        return lambda change: direct((change if everything else change * free).squeeze(0))[None]
    if model.options.defence == "jaccard":
        whole = _pruned_anew(plan, network, signal[0], sources)
    else:
        whole = _on_a_fixed_graph(plan, network, signal[0], sources, seed)
    return lambda change: whole((change if everything else change * free).squeeze(0)).index_select(0, targets)[None]


def _on_a_fixed_graph(
    plan: AttackPlan, network: LayeredNetwork, signal: Tensor, sources: Tensor, seed: int
) -> Surrogate:
    options = plan.model.options
    nodes = len(signal)
    propagate = plan.model.operator(plan.graph).product(signal.device, torch.float32)
    if options.defence == "rgcn":
        return lambda change: gaussian_forward(network, signal.index_add(0, sources, change), propagate).mean
    clean = network.layers[0](signal, propagate)

    def first(change: Tensor) -> Tensor:
        return clean + response(network.layers[0], change, sources, nodes, propagate)

    if options.smoothing_noise is None:
        return lambda change: network.after_first(first(change), propagate)
    generator = torch.Generator(signal.device).manual_seed(seed)
    draw = first_layer_noise(
        network.layers[0], propagate, nodes=nodes, noise=options.smoothing_noise, generator=generator
    )

    def averaged(change: Tensor) -> Tensor:
        centre = first(change)
        return torch.stack([network.after_first(centre + draw(), propagate) for _ in range(_NOISE_SAMPLES)]).mean(dim=0)

    return averaged


def _pruned_anew(plan: AttackPlan, network: LayeredNetwork, signal: Tensor, sources: Tensor) -> Surrogate:
    """The edges are pruned again at every step, and the gradient takes those that are left as fixed."""
    edges = plan.graph.edges
    x = plan.x[0].copy()
    alike = cosines(x, edges.index)
    touched = np.isin(edges.index, plan.sources).any(axis=0)
    moving = edges.index[:, touched]

    def run(change: Tensor) -> Tensor:
        x[plan.sources] = plan.x[0, plan.sources] + in_float64(change) * plan.model.input_units.scale
        alike[touched] = cosines(x, moving)
        operator = pruned_operator(plan.model.options, edges, x, alike=alike)
        return network(signal.index_add(0, sources, change), operator.product(signal.device, torch.float32))

    return run
