"""One step of PGD on the margins of the test nodes: forward, the gradient to the input, and the projected update.

Ours is a run as `/attack` makes it, with its record of the most harmful point. The peer's weights are
frozen, and it keeps no record.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.speed.peers import peers
from benchmarks.speed.rows import Row, Setting, faster, in_turns
from lipcore import AttackOptions, Options, fit, read_graph
from lipcore.attacks.attacker import Attacker
from lipcore.attacks.plan import AttackPlan, plan_attack
from lipcore.attacks.state import Search
from lipcore.networks.base import CPU
from lipcore.options.attack import Nodes

_BUDGETS = {"l2": 10.0, "linf": 0.1}
_CASES: tuple[tuple[str, str, Nodes], ...] = (
    ("gcn", "l2", "test"),
    ("gcn", "linf", "test"),
    ("gcn", "l2", "all"),
    ("sage", "l2", "test"),
)
"""The architecture, the norm and the attacked nodes."""


def _ours(attacker: Attacker, budget: float) -> int:
    return sum(run.steps + 1 for run, _ in attacker.changes(budget, Search(leaders=[None])))


def _theirs(peer: torch.nn.Module, x: Tensor, plan: AttackPlan, steps: int) -> int:
    sources = torch.from_numpy(plan.sources)
    targets = torch.from_numpy(plan.targets)
    truth = torch.from_numpy(plan.truth[0])[:, None]
    budget = _BUDGETS[plan.options.norm]
    change = torch.zeros(len(sources), x.shape[1])
    for _ in range(steps):
        change.requires_grad_()
        scores = peer(x + change if len(sources) == len(x) else x.index_add(0, sources, change))[targets]
        margins = scores.gather(1, truth)[:, 0] - scores.scatter(1, truth, -torch.inf).amax(dim=1)
        (gradient,) = torch.autograd.grad(-margins.sum(), change)
        change = change.detach()
        if plan.options.norm == "linf":
            change.add_(gradient.sign_(), alpha=budget / 30).clamp_(-budget, budget)
        else:
            change.add_(gradient, alpha=budget / 30 / max(float(gradient.norm()), 1e-30))
            change.mul_((budget / change.norm()).clamp(max=1))
    return steps


def rows(setting: Setting) -> Iterator[Row]:
    graph = read_graph(setting.file())
    steps, peer_steps, rounds = (2, 1, 1) if setting.small else (100, 8, 5)
    models = {
        name: fit(graph, Options(architecture=name, lipschitz_bound=10, epochs=steps), device="cpu")
        for name in {case[0] for case in _CASES}
    }
    for architecture, norm, attacked in _CASES:
        model = models[architecture]
        budget = _BUDGETS[norm]
        options = AttackOptions(epsilons=(budget,), norm=norm, method="pgd", steps=steps, attacked_nodes=attacked)
        plan = plan_attack(model, graph, options)
        x = torch.from_numpy(model.input_units.apply(graph.x)).float()
        widths = [graph.features, *(model.options.hidden or ()), model.network.outputs]
        theirs = {
            form: partial(_theirs, peer.requires_grad_(False), x, plan, peer_steps)
            for form, peer in peers(graph, architecture, widths, CPU)
        }
        times = in_turns({"ours": partial(_ours, Attacker(plan, CPU), budget), **theirs}, rounds)
        form = min(theirs, key=times.__getitem__)
        work = f"An attack step, {setting.graphs[0]}, {architecture}, {norm} on {attacked} nodes"
        yield faster(work, times["ours"], times[form], peer_is=f"PyG with {form}", times=3)
