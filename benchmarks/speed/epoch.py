"""An epoch of a 16-16 network: under a bound here, and with no constraint in PyG.

Each has a forward pass, the training and validation losses, the validation accuracy, a backward pass and a step of
fused Adam. Ours also has the projection, and its share of setting up the run.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn.functional import cross_entropy

from benchmarks.speed.peers import Peer, peers
from benchmarks.speed.rows import Row, Setting, faster, in_turns
from lipcore import Graph, Options, read_graph
from lipcore.graph.graph import TRAIN, VALIDATION
from lipcore.networks.base import CPU
from lipcore.training.loop import new_weights, train
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan, plan_training

BOUND = 3.0
"""So tight that the projection has work in every epoch."""


def _ours(objective: Objective) -> int:
    hyperparameters = hyperparameters_for(objective.plan, "signed")
    return train(objective, new_weights(objective, hyperparameters), hyperparameters, limit=BOUND).epochs


def plain_epochs(plan: TrainingPlan, peer: Peer, device: torch.device, epochs: int) -> Callable[[], int]:
    x = torch.from_numpy(plan.inputs.standardise(plan.graph.x)).to(device)
    y, split = (torch.from_numpy(one[0]).to(device) for one in (plan.labels.values, plan.examples.split))
    training, validation = ((split == part).nonzero()[:, 0] for part in (TRAIN, VALIDATION))
    taught = y[training]
    held = y[validation]
    optimiser = torch.optim.Adam(peer.parameters(), lr=0.01, weight_decay=5e-4, fused=True)

    def run() -> int:
        figures = []
        for _ in range(epochs):
            scores = peer(x)
            loss = cross_entropy(scores.index_select(0, training), taught)
            held_out = scores.detach()[validation]
            figures += [loss.detach(), cross_entropy(held_out, held), (held_out.argmax(dim=1) == held).float().mean()]
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        torch.stack(figures).tolist()
        return epochs

    return run


def compare(
    name: str,
    graph: Graph,
    architecture: str,
    device: torch.device,
    *,
    epochs: tuple[int, int],
    rounds: int,
    times: float,
) -> Row:
    """`epochs` is how many each round has: ours, and the peer's."""
    options = Options(architecture=architecture, input_scale="standard", epochs=epochs[0], patience=2 * epochs[0])
    plan = plan_training(graph, options)
    widths = [graph.features, 16, 16, plan.labels.outputs]
    forms = {
        form: plain_epochs(plan, peer, device, epochs[1]) for form, peer in peers(graph, architecture, widths, device)
    }
    trial = in_turns(forms, 1)
    form = min(trial, key=trial.__getitem__)
    taken = in_turns({"ours": partial(_ours, Objective(plan, device)), "peer": forms[form]}, rounds)
    work = f"A constrained epoch: {name}, {architecture}"
    return faster(work, taken["ours"], taken["peer"], peer_is=f"PyG with {form}", times=times)


def rows(setting: Setting) -> Iterator[Row]:
    epochs, rounds = ((3, 1), 1) if setting.small else ((60, 6), 5)
    for name in setting.graphs:
        graph = read_graph(setting.file(name))
        for architecture in ("gcn", "sage"):
            yield compare(name, graph, architecture, CPU, epochs=epochs, rounds=rounds, times=6)
