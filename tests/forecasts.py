"""Random forecasts with all their parts, and a reference for them that reads only the stored file."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from lipcore.forecasting.consensus import Consensus
from lipcore.forecasting.imputation import Donors, Imputer
from lipcore.forecasting.parts import CorrelationEdges, ForecastParts
from lipcore.models.model import Units, output_limits
from lipcore.models.storage import from_bytes, to_bytes
from tests.oracle import Dense, dense_adjacency
from tests.samples import model_of, ring, with_own_nodes

WINDOW = 3
HORIZON = 2


def random_forecast(random, *, nodes=6, features=1, faults=1, hops=(0,), hidden=(4,), correlated=False, **options):
    """Its weights are large and of both signs, so that every path from a sensor to an output matters."""

    def floats(*shape, size=1.0):
        return (size * random.normal(size=shape)).astype(np.float32)

    def others(count):
        return np.array([random.permutation(np.delete(np.arange(nodes), node))[:count] for node in range(nodes)])

    known = len(options.get("known_features", ())) * HORIZON
    widths = [WINDOW * features + known, *hidden, HORIZON]
    layers = [({hop: floats(b, a, size=0.5) for hop in hops}, floats(b)) for a, b in pairwise(widths)]
    forecast = {"task": "forecast", "window": WINDOW, "horizon": HORIZON, "target": 0, "per_node": True}
    model = model_of(layers, classify=False, hops=hops, faults=faults, **forecast, **options)
    trusted = model.options.trusted_features
    model = with_own_nodes(random, model, nodes, classify=False, path=0)
    layout = model.layout
    factors = floats(features, nodes, 4, 6).astype(float)
    joint = (factors @ factors.swapaxes(-1, -2) + 0.1 * np.eye(4)).astype(np.float32)
    donors = Donors(
        nodes=np.stack([others(3) for _ in range(features)]),
        covariance=np.maximum(joint, joint.swapaxes(-1, -2))[..., 1:, 1:].copy(),
        cross_covariance=joint[..., 0, 1:].copy(),
        suspect_limit=np.ones((features, nodes), np.float32),
    )
    consensus = None
    if faults:
        size = min((nodes - 1) // (2 * faults), 2)
        consensus = Consensus(
            peers=others(2 * faults * size).reshape(nodes, -1, size),
            columns=np.arange(WINDOW) * features,
            weights=floats(nodes, 2 * faults, size, WINDOW, HORIZON, size=0.4),
            bias=floats(nodes, 2 * faults, HORIZON),
            margin=np.abs(floats(nodes, HORIZON)),
        )
    edges = CorrelationEdges(neighbours=others(2), weights=np.abs(floats(nodes, 2))) if correlated else None
    scale = random.uniform(0.5, 2, features).astype(np.float32)
    model = replace(
        model,
        options=replace(model.options, trusted_features=trusted),
        input_units=Units(layout.per_column(floats(nodes, features), time=0), layout.per_column(scale, time=1)),
        output_units=Units(floats(nodes, HORIZON), model.output_units.scale, output_limits(model.options)),
        node_ids=tuple(ring(nodes)["node_ids"]),
        forecast_parts=ForecastParts(
            imputer=Imputer(max_age=np.ones(features, np.int64), donors=donors),
            consensus=consensus,
            correlation_edges=edges,
        ),
    )
    return from_bytes(to_bytes(model))


def request_of(readings):
    """A whole graph, from [steps, N, F] with NaN for a missing reading."""
    return {"x": np.nan_to_num(readings), "missing": np.isnan(readings), **ring(readings.shape[1])}


@dataclass
class DenseForecast:
    """By the formulas in docs/reference/storage.md. Readings are [..., steps, N, F] in raw units."""

    dense: Dense

    @classmethod
    def of(cls, model):
        document = {"x": range(model.nodes), **ring(model.nodes)}
        dense = Dense.of(to_bytes(model), document)
        if "correlation_edges.weights" in dense.tensors:
            adjacency = dense_adjacency(document, False)
            pairs = zip(
                *(dense.tensors[f"correlation_edges.{name}"] for name in ("neighbours", "weights")), strict=True
            )
            for node, (neighbours, weights) in enumerate(pairs):
                adjacency[node, neighbours.long()] += weights.numpy()
                adjacency[neighbours.long(), node] += weights.numpy()
            adjacency = adjacency.astype(np.float32).astype(float)
            dense.operator = torch.tensor(adjacency / np.sqrt(np.outer(*[adjacency.sum(axis=1)] * 2)))
        return cls(dense)

    def filled(self, readings, missing):
        """One missing reading at a time. What `readings` has at those places is not read."""
        tensors = self.dense.tensors
        means = tensors["input_offset"]
        result = readings.clone()
        for step, node, feature in np.argwhere(missing).tolist():
            own = [other for other in range(WINDOW) if step < WINDOW and not missing[other, node, feature]]
            nearest = min(own, key=lambda other: abs(other - step), default=None)
            donors = tensors["donors.nodes"][feature, node].long()
            live = [place for place, donor in enumerate(donors) if step < WINDOW and not missing[step, donor, feature]]
            if own and (abs(nearest - step) <= tensors["imputer.max_age"][feature] or not live):
                value = readings[..., nearest, node, feature]
            elif live:
                covariance = tensors["donors.covariance"][feature, node][live][:, live]
                weights = torch.linalg.solve(covariance, tensors["donors.cross_covariance"][feature, node][live])
                centred = readings[..., step, donors[live], feature] - means[donors[live], feature]
                value = means[node, feature] + centred @ weights
            else:
                value = means[node, feature]
            result[..., step, node, feature] = value
        return result

    def arguments(self, filled):
        """The network's forecast and then each estimate, [..., N, 1 + groups, T] in the network's units."""
        tensors = self.dense.tensors
        known = self.dense.options["known_features"] or []
        parts = [filled[..., :WINDOW, :, :], filled[..., WINDOW:, :, known]]
        columns = torch.cat([part.transpose(-2, -3).flatten(-2) for part in parts], dim=-1)
        signal = (columns - tensors["input_offset"]) / tensors["input_scale"]
        own = self.dense.net(signal)[..., None, :]
        if "consensus.weights" not in tensors:
            return own
        read = signal[..., tensors["consensus.columns"].long()][..., tensors["consensus.peers"].long(), :]
        estimates = (read[..., None] * tensors["consensus.weights"]).sum(dim=(-2, -3)) + tensors["consensus.bias"]
        return torch.cat([own, estimates], dim=-2)

    def from_filled(self, filled):
        tensors = self.dense.tensors
        arguments = self.arguments(filled)
        outputs = arguments[..., 0, :]
        if faults := self.dense.options["faults"]:
            ordered = arguments[..., 1:, :].sort(dim=-2).values
            margin = tensors["consensus.margin"]
            outputs = outputs.clamp(ordered[..., faults - 1, :] - margin, ordered[..., faults, :] + margin)
        raw = (tensors["output_offset"] + tensors["output_scale"] * outputs).detach().numpy()
        return raw.clip(*self.dense.options["target_range"]) if self.dense.options["target_range"] else raw

    def __call__(self, readings):
        return self.from_filled(self.filled(torch.tensor(np.nan_to_num(readings)), np.isnan(readings)))

    def directions(self, readings, *, fills):
        """The gradients of every argument of every output, and of each output's sum of them, with both signs."""
        missing = np.isnan(readings)

        def arguments(point):
            values = self.arguments(self.filled(point, missing) if fills else point)
            return torch.cat(
                [values, values.sum(dim=-2, keepdim=True), values[:, 1:].sum(dim=-2, keepdim=True)], dim=-2
            )

        start = self.filled(torch.tensor(np.nan_to_num(readings)), missing)
        gradients = torch.autograd.functional.jacobian(arguments, start, vectorize=True).reshape(-1, *readings.shape)
        return torch.cat([gradients, -gradients]).numpy()
