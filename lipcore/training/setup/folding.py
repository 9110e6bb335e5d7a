"""Converts a network between training units and the units in which it is stored.

As when batch normalisation is folded, the standardisation and the gains of M and of the pooling move into the weights.
"""

import torch

from lipcore.models.model import Model
from lipcore.networks.base import CPU, Network, Rescaling
from lipcore.training.setup.plan import TrainingPlan


def fold(plan: TrainingPlan, network: Network) -> Network:
    """From training units to stored ones. `network` is in float64, on the CPU."""
    edges = plan.edge_scaling
    rescaling = Rescaling(
        inputs=torch.from_numpy(plan.inputs.spread),
        operator=plan.operator_gain,
        outputs=torch.from_numpy(plan.outputs.spread / plan.pooling_gain),
        edge_scale=None if edges is None else torch.from_numpy(edges.deviation),
        edge_offset=None if edges is None else torch.from_numpy(edges.units.offset.astype(float)),
    )
    return network.rescaled(rescaling)


def unfold(plan: TrainingPlan, model: Model) -> Network:
    """The inverse of `fold`, for a warm start. The plan must have the model's offsets, but its scales may differ."""
    edges = plan.edge_scaling
    rescaling = Rescaling(
        inputs=torch.from_numpy(model.input_units.scale / plan.inputs.deviation),
        operator=1 / plan.operator_gain,
        outputs=torch.from_numpy(model.output_units.scale / plan.outputs.deviation * plan.pooling_gain),
        edge_scale=None if edges is None else torch.from_numpy(1 / edges.deviation),
        edge_offset=None if edges is None else torch.from_numpy(-edges.units.offset / edges.deviation),
    )
    return model.network.to(CPU, torch.float64).rescaled(rescaling)
