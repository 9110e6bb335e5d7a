"""Everything that can be checked and decided about an attack before it starts."""

from dataclasses import dataclass, replace

import numpy as np

from lipcore.attack.options import AttackOptions, Nodes
from lipcore.certify.inputs import readings_for
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Ints, first
from lipcore.graph.graph import Graph, Label, Labels
from lipcore.graph.nodes import select_nodes
from lipcore.graph.splits import PARTS, node_split
from lipcore.models.model import Model

_STEPS = {"pgd": 100, "apgd": 1000, "smooth": 300}
_SHORT_APGD = 100


@dataclass(frozen=True)
class Run:
    method: str
    loss: str | None
    steps: int
    restart: int

    def __str__(self) -> str:
        return self.method if self.loss is None else f"{self.method}-{self.loss}"


@dataclass(frozen=True, kw_only=True, eq=False)
class AttackPlan:
    model: Model
    graph: Graph
    options: AttackOptions
    x: Array
    """The readings, with their columns in the model's order."""
    sources: Ints
    """The nodes that are attacked."""
    targets: Ints
    """The nodes that are scored."""
    truth: Array
    """Per target: the column of its class among the scores, or its numbers."""
    aim: int | None
    """The column of `target_class`."""
    runs: tuple[Run, ...]


def plan_attack(model: Model, graph: Graph, options: AttackOptions) -> AttackPlan:
    """Raises `InputError` for a model, data and options that do not fit together."""
    x, labels = readings_for(model, graph), graph.labels
    if x.ndim == 3:
        raise InputError(f"x has {len(x)} snapshots, but an attack takes one, [nodes, features]. Send one snapshot.")
    if labels is None or len(labels.values) != graph.nodes:
        raise InputError("The graph has no y per node, so an attack cannot be scored. Add a label for each node.")
    trained_on = model.training is not None and model.training.data_hash == graph.hash
    split = node_split(graph, labels, seed=model.options.seed) if trained_on or graph.split is not None else None
    scored = options.nodes if options.nodes is not None else "all" if split is None else "test"
    targets = _select(graph, split, scored, "nodes")
    if isinstance(scored, str):
        targets = targets[labels.known[targets]]
    if not len(targets) or not labels.known[targets].all():
        fault = f"node {targets[first(~labels.known[targets])[0]]} has" if len(targets) else "they have"
        raise InputError(f"nodes is {show(scored)}, but {fault} no label in y. Score nodes that have one.")
    attacked = options.attacked_nodes
    return AttackPlan(
        model=model,
        graph=graph,
        options=replace(options, nodes=scored),
        x=x,
        sources=targets if attacked is None else _select(graph, split, attacked, "attacked_nodes"),
        targets=targets,
        truth=_truth(model, labels, targets),
        aim=None if options.target_class is None else _column(model, options.target_class, "target_class is"),
        runs=_runs(options, len(model.classes or ())),
    )


def _select(graph: Graph, split: Array | None, nodes: Nodes, name: str) -> Ints:
    if nodes == "all":
        return np.arange(graph.nodes)
    if not isinstance(nodes, str):
        chosen = np.unique(select_nodes(graph, nodes, name=name))
    elif split is None:
        raise InputError(f'{name} is "{nodes}", but this data has no split. List the nodes, or use "all".')
    else:
        chosen = np.flatnonzero(split == PARTS[nodes])
    if not len(chosen):
        raise InputError(f'{name} is {show(nodes)}, which holds no node. List some nodes, or use "all".')
    return chosen


def _column(model: Model, label: Label, where: str) -> int:
    if label not in (model.classes or ()):
        known = f"knows the classes {show(model.classes)}. Use one" if model.classes else "predicts numbers. Drop it"
        raise InputError(f"{where} {show(label)}, but the model {known}.")
    return (model.classes or ()).index(label)


def _truth(model: Model, labels: Labels, targets: Ints) -> Array:
    values = labels.values[targets]
    if labels.classes is not None:
        used, positions = np.unique(values, return_inverse=True)
        return np.array([_column(model, labels.classes[code], "y has the class") for code in used])[positions]
    if model.classes or labels.outputs != model.network.outputs:
        wanted = "classes" if model.classes else f"{model.network.outputs}"
        raise InputError(f"y has {labels.outputs} number(s) per node, but the model predicts {wanted}. Send those.")
    ours, theirs = model.output_names, labels.names
    if ours is None or theirs is None:
        return values.astype(np.float64)
    if set(ours) != set(theirs):
        raise InputError(f"target_names is {show(theirs)}, but the model predicts {show(ours)}. Send those.")
    return values[:, [theirs.index(name) for name in ours]].astype(np.float64)


def _runs(options: AttackOptions, classes: int) -> tuple[Run, ...]:
    possible = ["dl", "ce", "dlr"][: 3 if classes > 2 else classes]
    if options.loss is not None and options.loss not in possible:
        fault = "has only two classes" if classes else "predicts numbers, whose squared error is attacked"
        raise InputError(f'loss is "{options.loss}", but the model {fault}. Leave loss out.')
    best = options.method == "best"
    losses: list[str | None] = [options.loss] if options.loss or not classes else [*possible[: 3 if best else 1]]
    runs = []
    for method in ("smooth", "apgd", "pgd") if best else (options.method,):
        for loss in [None] if method == "smooth" else losses:
            usual = _SHORT_APGD if method == "apgd" and loss != losses[0] else _STEPS[method]
            runs += [Run(method, loss, options.steps or usual, restart) for restart in range(options.restarts)]
    return tuple(runs)
