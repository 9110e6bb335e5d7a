"""`AttackPlan`: everything that can be checked and decided about an attack before it starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lipcore.errors import InputError, show
from lipcore.forecasting.imputation import Fill
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import UNLABELLED, Graph, Label, Labels
from lipcore.graph.splits import PARTS, splits_nodes
from lipcore.inference.tolerance import AppliedTolerance, Tolerance
from lipcore.models.examples import Examples, evenly, examples_of
from lipcore.models.input_layout import find_feature
from lipcore.models.matching import MatchedInput, match
from lipcore.models.model import Model
from lipcore.models.power_flow import refuse_power_flow
from lipcore.numerics.rounding import Floats
from lipcore.options.attack import AttackOptions, Nodes
from lipcore.registry import architecture_of

_STEPS = {"pgd": 100, "apgd": 1000, "smooth": 300, "short apgd": 100}
_FEWER_STEPS = {"pgd": 20, "apgd": 40, "smooth": 40, "short apgd": 20}
"""The default steps where each is expensive: for snapshots, and for models that iterate to a fixed point."""

_MAX_SNAPSHOTS = 512
_MAX_INPUT_ENTRIES = 2**24
"""The snapshots of a split are subsampled to meet both limits."""

_MAX_FAULT_SNAPSHOTS = 16
"""In place of the first of those, with `faulty`. Each output then has an attack of its own."""


@dataclass(frozen=True)
class AttackRun:
    """One execution of a method. Restart 0 starts without a random perturbation."""

    method: str
    loss: str | None
    steps: int
    restart: int

    def __str__(self) -> str:
        return self.method if self.loss is None else f"{self.method}-{self.loss}"


@dataclass(frozen=True, kw_only=True, eq=False)
class AttackPlan:
    matched: MatchedInput
    options: AttackOptions
    ends: Ints
    """[B]: the last snapshot of each example that is attacked."""
    sources: Ints
    """The nodes that are attacked."""
    targets: Ints
    """The nodes that are scored."""
    truth: Array
    """The labels of the scored nodes: class indices or UNLABELLED, [B, nodes], or values or NaN, [B, nodes, T]."""
    target_column: int | None
    """The index of `target_class` among the logits, for a targeted attack."""
    runs: tuple[AttackRun, ...]
    warnings: tuple[str, ...]

    @property
    def model(self) -> Model:
        return self.matched.model

    @property
    def graph(self) -> Graph:
        return self.matched.graph

    def only(self, rows: Ints) -> "AttackPlan":
        return replace(self, ends=self.ends[rows], truth=self.truth[rows])

    @cached_property
    def sent(self) -> Floats:
        """The inputs in raw units, [B, N, columns], with NaN for a missing value."""
        return self.matched.inputs(self.ends)

    @cached_property
    def imputed(self) -> tuple[Array, Fill | None]:
        return self.model.impute(self.sent)

    @property
    def x(self) -> Floats:
        """`sent`, with each missing value filled in."""
        return self.imputed[0]

    @property
    def uses_forecast_parts(self) -> bool:
        """Whether a consensus or a fill stands between the readings and the outputs, beside the network."""
        return self.model.consensus is not None or (self.model.imputer is not None and self.imputed[1] is not None)

    @cached_property
    def free(self) -> Bools:
        """A mask of the inputs that are neither missing nor trusted, [B, attacked nodes, columns]."""
        free: Bools = ~np.isnan(self.sent[:, self.sources])
        free[..., list(self.model.network.trusted)] = False
        return free


def plan_attack(model: Model, graph: Graph, options: AttackOptions) -> AttackPlan:
    """Raises `InputError` for a model, data and options that do not fit together."""
    refuse_power_flow(
        model, "has no labels to attack it on. For the worst that errors can do to the grid itself, use prove."
    )
    trained_on = model.training is not None and model.training.data_hash == graph.hash
    matched = match(model, graph)
    has_split = trained_on or graph.split is not None
    examples = _examples(matched)
    warnings = list(matched.warnings)
    split = examples.split if has_split else None
    default_split: Nodes = "test" if has_split else "all"
    scored = options.nodes
    times = options.snapshots
    if graph.x.ndim == 2:
        if times is not None:
            raise InputError(f"snapshots is {show(times)}, but x has only one. Leave snapshots out.")
    elif splits_nodes(graph):
        times = "all" if times is None else times
    elif times is None:
        times = scored if isinstance(scored, str) and scored != "all" else default_split
    if scored is None:
        scored = default_split if graph.x.ndim == 2 or splits_nodes(graph) else "all"
    most = _MAX_FAULT_SNAPSHOTS if options.faulty else _MAX_SNAPSHOTS
    rows = np.arange(1) if times is None else _select_snapshots(matched, examples, split, times, most, warnings)
    split = None if split is None else split[rows]
    known = examples.labels.known[rows]
    targets = _select(matched, split, scored, "nodes")
    labelled = np.asarray(known.any(axis=0))
    if isinstance(scored, str):
        targets = targets[labelled[targets]]
    if not len(targets) or not labelled[targets].all():
        fault = (
            f"{model.readout.unit} {matched.rows_as_sent(targets)[~labelled[targets]][0]} has"
            if len(targets)
            else "they have"
        )
        raise InputError(f"nodes is {show(scored)}, but {fault} no label in y. Score nodes that have one.")
    rows = rows[known[:, targets].any(axis=1)]
    attacked = options.attacked_nodes
    if options.faulty:
        _check_faults(matched, options, warnings)
        attacked = "all" if attacked is None else attacked
    quick = times is None and not architecture_of(model.options).certifier.iterates
    return AttackPlan(
        matched=matched,
        options=replace(options, nodes=scored, snapshots=times),
        ends=examples.ends[rows],
        sources=_sources(matched, split, attacked, targets),
        targets=targets,
        truth=_truth(model, examples.labels, examples.labels.values[rows][:, targets]),
        target_column=None
        if options.target_class is None
        else _class_column(model, options.target_class, "target_class is"),
        runs=_runs(options, len(model.classes or ()), _STEPS if quick else _FEWER_STEPS),
        warnings=tuple(warnings),
    )


def _check_faults(matched: MatchedInput, options: AttackOptions, warnings: list[str]) -> None:
    model = matched.model
    if model.classes or not model.readout.per_node or not architecture_of(model.options).certifier.feedforward:
        raise InputError(
            f"faulty is {options.faulty}, but that attack is for layered models that predict numbers at each node. "
            "Use epsilons."
        )
    tolerance = Tolerance(faulty=options.faulty, faulty_range=options.faulty_range)
    warnings += AppliedTolerance(tolerance, matched).warnings


def _examples(matched: MatchedInput) -> Examples:
    model = matched.model
    graph = matched.graph
    options = matched.model.options
    if options.target is not None:
        options = replace(options, target=find_feature("target", options.target, model.feature_names, graph.features))
    elif not model.readout.per_node and graph.x.ndim == 3:
        raise InputError(f"x has {graph.snapshots} snapshots, but an attack on a graph task takes one. Send [N, F].")
    elif graph.labels is None or graph.labels.values.shape[: graph.x.ndim - 1] != (*graph.x.shape[:-2], matched.rows):
        unit = model.readout.unit
        raise InputError(f"The graph has no y per {unit}, so an attack cannot be scored. Add a label for each {unit}.")
    return examples_of(graph, model.layout, options, order=matched.columns)


def _select_snapshots(
    matched: MatchedInput, examples: Examples, split: Array | None, snapshots: Nodes, limit: int, warnings: list[str]
) -> Ints:
    """The indices of the examples to attack."""
    if not isinstance(snapshots, str):
        ends = np.unique([matched.find_snapshot(snapshot, name="An entry of snapshots") for snapshot in snapshots])
        if len(unfit := np.setdiff1d(ends, examples.ends)):
            raise InputError(
                f"snapshots has {unfit[0]}, which lacks a whole window up to it or a whole horizon after it, or was "
                "thinned out of a very long series. Pick another."
            )
        rows = np.searchsorted(examples.ends, ends)
    elif snapshots == "all":
        rows = np.arange(len(examples.ends))
    elif split is None:
        raise InputError(f'snapshots is "{snapshots}", but this data has no split. List them, or use "all".')
    else:
        rows = examples.holding(PARTS[snapshots])
    if not len(rows):
        raise InputError(f'snapshots is {show(snapshots)}, which holds none. List some, or use "all".')
    most = max(_MAX_INPUT_ENTRIES // (matched.graph.nodes * examples.layout.columns), 1)
    if not isinstance(snapshots, str):
        if len(rows) > most:
            raise InputError(
                f"snapshots lists {len(rows)}, but one attack on this graph takes up to {most}. List fewer."
            )
    elif len(rows) > (most := min(most, limit)):
        warnings.append(f'{most} evenly spaced snapshots stand for the {len(rows)} of "{snapshots}".')
    return evenly(rows, most)


def _sources(matched: MatchedInput, split: Array | None, attacked: Nodes | None, targets: Ints) -> Ints:
    rows = targets if attacked is None else _select(matched, split, attacked, "attacked_nodes")
    return rows if isinstance(attacked, tuple) else matched.model.readout.nodes_of(rows, matched.graph)


def _select(matched: MatchedInput, split: Array | None, nodes: Nodes, name: str) -> Ints:
    """The indices of the selected nodes. For a graph task they are graphs, except in a list of attacked nodes."""
    if nodes == "all":
        return np.arange(matched.rows)
    if not isinstance(nodes, str):
        chosen = np.unique(matched.select_rows(nodes) if name == "nodes" else matched.select(nodes, name=name))
    elif split is None:
        raise InputError(f'{name} is "{nodes}", but this data has no split. List the nodes, or use "all".')
    else:
        chosen = np.flatnonzero((split == PARTS[nodes]).any(axis=0))
    if not len(chosen):
        raise InputError(f'{name} is {show(nodes)}, which holds no node. List some nodes, or use "all".')
    return chosen


def _class_column(model: Model, label: Label, where: str) -> int:
    if label not in (model.classes or ()):
        known = f"knows the classes {show(model.classes)}. Use one" if model.classes else "predicts numbers. Drop it"
        raise InputError(f"{where} {show(label)}, but the model {known}.")
    return (model.classes or ()).index(label)


def _truth(model: Model, labels: Labels, values: Array) -> Array:
    if labels.classes is not None:
        used, positions = np.unique(values, return_inverse=True)
        columns = [_class_column(model, labels.classes[code], "y has the class") for code in used if code != UNLABELLED]
        return np.array([UNLABELLED] * (len(used) - len(columns)) + columns)[positions]
    if model.classes or labels.outputs != model.network.outputs:
        wanted = "classes" if model.classes else f"{model.network.outputs}"
        raise InputError(f"y has {labels.outputs} number(s) per node, but the model predicts {wanted}. Send those.")
    model_names = model.output_names
    data_names = labels.names
    if model_names is None or data_names is None:
        return values.astype(np.float64)
    if set(model_names) != set(data_names):
        raise InputError(f"target_names is {show(data_names)}, but the model predicts {show(model_names)}. Send those.")
    return values[..., [data_names.index(name) for name in model_names]].astype(np.float64)


def _runs(options: AttackOptions, classes: int, steps: dict[str, int]) -> tuple[AttackRun, ...]:
    possible = ["dl", "ce", "dlr"][: 3 if classes > 2 else classes]
    if options.loss is not None and options.loss not in possible:
        fault = "has only two classes" if classes else "predicts numbers, whose squared error is attacked"
        raise InputError(f'loss is "{options.loss}", but the model {fault}. Leave loss out.')
    best = options.method == "best"
    losses: list[str | None] = [options.loss] if options.loss or not classes else [*possible[: 3 if best else 1]]
    runs = []
    for method in ("smooth", "apgd", "pgd") if best else (options.method,):
        for loss in [None] if method == "smooth" else losses:
            default_steps = steps["short apgd" if method == "apgd" and loss != losses[0] else method]
            runs += [
                AttackRun(method, loss, options.steps or default_steps, restart) for restart in range(options.restarts)
            ]
    return tuple(runs)
