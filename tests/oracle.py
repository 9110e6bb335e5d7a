"""Dense reference maths for tiny graphs. It works from raw documents and stored files, and not through lipcore."""

import json
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import safetensors.numpy
import torch

ACTIVATIONS = {
    "relu": lambda h: h.clamp(min=0),
    "leaky_relu": lambda h, slope=0.1: torch.where(h > 0, h, slope * h),
    "elu": lambda h, slope=1.0: torch.nn.functional.elu(h, slope),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": lambda h: h * torch.sigmoid(h),
    "maxmin": lambda h: h.unflatten(-1, (2, -1)).sort(dim=-2, descending=True).values.flatten(-2),
}


def dense_adjacency(document, self_loops):
    adjacency = np.zeros((len(document["x"]),) * 2)
    positions = {name: position for position, name in enumerate(document.get("node_ids", ()))}
    for source, target, *weight in document["edges"]:
        source = positions.get(source, source)
        target = positions.get(target, target)
        adjacency[target, source] = np.float32(weight[0]) if weight else 1
        if not document.get("directed"):
            adjacency[source, target] = adjacency[target, source]
    loops = adjacency.diagonal()
    np.fill_diagonal(adjacency, np.where(loops > 0, loops, 1) if self_loops else 0)
    return adjacency


def dense_operator(document, aggregation, self_loops):
    adjacency = dense_adjacency(document, self_loops)
    into = adjacency.sum(axis=1, keepdims=True)
    out_of = adjacency.sum(axis=0, keepdims=True)
    divisor = {"sym": np.sqrt(into * out_of), "mean": into, "sum": np.ones(1)}[aggregation]
    return adjacency / np.where(divisor > 0, divisor, 1)


@dataclass
class Dense:
    """A weights file on one graph, by the formula in docs/reference/storage.md."""

    tensors: dict
    options: dict
    operator: torch.Tensor
    document: dict

    @classmethod
    def of(cls, content, document):
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        options = json.loads(header["__metadata__"]["lipserve"])
        tensors = {name: torch.tensor(array).double() for name, array in safetensors.numpy.load(content).items()}
        operator = dense_operator(document, options["aggregation"], options["architecture"] == "gcn")
        return cls(tensors, options, torch.tensor(operator), document)

    def weights(self, layer):
        prefix = f"layers.{layer}.weight."
        return {int(name[len(prefix) :]): w for name, w in self.tensors.items() if name.startswith(prefix)}

    def net(self, signal):
        outputs = self.equilibrium(signal) if "states.0.out" in self.tensors else self.layered(signal)
        return outputs if self.options.get("head_layers") else self.pool(outputs)

    def pool(self, outputs):
        if not self.options.get("pooling"):
            return outputs
        members = torch.nn.functional.one_hot(torch.tensor(self.document.get("graph_index", [0] * len(self.operator))))
        shares = members.double() / (members.sum(dim=0) if self.options["pooling"] == "mean" else 1)
        return shares.T @ outputs + self.tensors.get("pooled_bias", 0)

    def transition(self, layer, labels, states):
        """Messages are [target, source, width]."""
        part = {name.split(".")[2]: t for name, t in self.tensors.items() if name.startswith(f"states.{layer}.")}
        sent = labels @ part["neighbour"].T + states @ part["state"].T + part["bias"]
        messages = (labels @ part["own"].T).unsqueeze(-2) + sent.unsqueeze(-3)
        if "edge" in part:
            messages = messages + self.edge_labels @ part["edge"].T
        return (self.operator[..., None] * messages.tanh()).sum(dim=-2) @ part["out"].T

    @cached_property
    def edge_labels(self):
        labels = np.zeros((*self.operator.shape, self.tensors["states.0.edge"].shape[1]), np.float32)
        for (source, target, *_), row in zip(self.document["edges"], self.document["edge_attr"], strict=True):
            labels[target, source] = row
            if not self.document.get("directed"):
                labels[source, target] = row
        return torch.tensor(labels).double()

    def equilibrium(self, signal, start=torch.zeros, tolerance=1e-15):
        for layer, size in enumerate(self.options["hidden"]):
            states = start(*signal.shape[:-1], size).double()
            earlier = torch.inf
            for _ in range(500):
                states, earlier = self.transition(layer, signal, states), states
                if (states - earlier).abs().max() <= tolerance * states.abs().max():
                    break
            signal = states
        signal = (signal @ self.tensors["readout.0.weight.0"].T + self.tensors["readout.0.bias"]).tanh()
        return signal @ self.tensors["readout.1.weight.0"].T + self.tensors["readout.1.bias"]

    def implicit_jacobian(self, signal):
        """Of the outputs at the nodes, by the implicit function theorem, with no gradient through any iteration."""
        total = torch.eye(signal.numel()).double()
        for layer, size in enumerate(self.options["hidden"]):
            states = torch.zeros(len(signal), size).double()
            for _ in range(200):
                states = self.transition(layer, signal, states)
            slopes = torch.autograd.functional.jacobian(partial(self.transition, layer), (signal, states))
            by_labels, by_states = (one.reshape(states.numel(), -1) for one in slopes)
            total = torch.linalg.solve(torch.eye(states.numel()) - by_states, by_labels @ total)
            signal = states
        slope = 1 - (signal @ self.tensors["readout.0.weight.0"].T + self.tensors["readout.0.bias"]).tanh() ** 2
        blocks = (self.tensors["readout.1.weight.0"] * slope[:, None]) @ self.tensors["readout.0.weight.0"]
        return torch.block_diag(*blocks) @ total

    def layered(self, signal):
        straight = 0
        if "linear_path" in self.tensors:
            straight = (signal.flatten(-2) @ self.tensors["linear_path"]).unflatten(-1, (len(self.operator), -1))
        return self.tensors.get("output_gain", 1) * self.layers(self.tensors.get("input_gain", 1) * signal) + straight

    def layers(self, signal):
        depth = len(self.options["hidden"]) + 1
        head = depth - (self.options.get("head_layers") or 0)
        slope = [] if self.options.get("negative_slope") is None else [self.options["negative_slope"]]
        for layer in range(depth):
            if layer and layer - 1 not in (self.options.get("linear_layers") or ()):
                signal = ACTIVATIONS[self.options["activation"]](signal, *slope)
            if layer == head:
                signal = self.pool(signal)
            terms = [
                (self.operator.matrix_power(hop) @ signal if hop else signal) @ w.T
                for hop, w in self.weights(layer).items()
            ]
            signal = sum(terms) + self.tensors[f"layers.{layer}.bias"]
        return signal

    def units(self, x):
        return (torch.tensor(np.asarray(x, float)) - self.tensors["input_offset"]) / self.tensors["input_scale"]

    def __call__(self, x):
        return (self.tensors["output_offset"] + self.tensors["output_scale"] * self.net(self.units(x))).numpy()

    def jacobian_norm(self, signal, trusted=()):
        jacobian = torch.autograd.functional.jacobian(self.net, signal, vectorize=True)
        jacobian[..., list(trusted)] = 0
        return float(torch.linalg.matrix_norm(jacobian.reshape(-1, signal.numel()), 2))

    def extremes(self, low, high, steps=10):
        """Raw inputs in the box, two for each output, that sign descent finds for its least and its most."""
        low = torch.tensor(low)
        high = torch.tensor(high)
        count = self(low).size
        signs = torch.cat([-torch.eye(count), torch.eye(count)]).double()
        point = ((low + high) / 2).expand(2 * count, *low.shape)
        for step in range(steps):
            signal = self.units(point).requires_grad_()
            (gradient,) = torch.autograd.grad((self.net(signal).flatten(1) * signs).sum(), signal)
            point = (point + 0.7**step * (high - low) * gradient.sign()).clamp(low, high)
        return point.numpy()

    def attack(self, x, budgets, steps=40, trusted=()):
        """For each node, the least margin that projected descent reaches within its own budget, over all rivals."""
        start = self.units(x)
        nodes, classes = self.net(start).shape
        leaders = self.net(start).argmax(dim=1)
        node, rival = torch.cartesian_prod(torch.arange(nodes), torch.arange(classes)).T
        leader = leaders[node]
        every = torch.arange(len(node))
        size = torch.tensor(budgets)[node, None, None]
        change = torch.zeros(len(node), *start.shape, dtype=torch.float64)
        least = torch.full((len(node),), torch.inf, dtype=torch.float64)
        for step in range(steps + 1):
            scores = self.net(start + change.requires_grad_())[every, node]
            margins = scores[every, leader] - scores[every, rival]
            least = torch.minimum(least, margins.detach())
            (gradient,) = torch.autograd.grad(margins.sum(), change)
            gradient[..., list(trusted)] = 0
            change = change.detach() - size * 0.9**step * gradient / _lengths(gradient)
            change = change * (size / _lengths(change)).clamp(max=1)
        return least.masked_fill(rival == leader, torch.inf).reshape(nodes, classes).amin(dim=1).numpy()


def _lengths(batch):
    return batch.flatten(1).norm(dim=1).clamp(min=1e-300)[:, None, None]
