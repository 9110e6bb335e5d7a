"""Infers the task from the data, and fills in the options whose defaults follow from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.graph.graph import Graph
from lipcore.graph.splits import splits_nodes
from lipcore.models.input_layout import find_feature
from lipcore.options.training import MAX_HOPS, SNAPSHOT_HIDDEN, Options
from lipcore.registry import architecture_of

_FORECAST_ONLY = ("window", "horizon", "target", "faults", "known_features", "target_range", "holidays")
_SNAPSHOTS_ONLY = ("per_node", "linear_path")
_FULL_BATCH_ONLY = ("defence", "adversarial_epsilon")

_LONG_RANGE_HOPS = (0, 1, 2, 4, 8, 16, 32, 64)
_LONG_RANGE_WORK = 5e5
"""The most edges times hops that a default layer takes for one channel of one example."""

_SNAPSHOT_BATCH_SIZE = 16
_MAX_BATCH_ROWS = 2**16
_GRAPH_BATCH_SIZE = 32
_GRAPH_BATCHES_PER_EPOCH = 50


def with_task(graph: Graph, options: Options) -> Options:
    """Fills in every default except `Hyperparameters`, a defence's options, and a `linear_path` left to validation."""
    task = _find_task(graph, options.task)
    _refuse(options, Options.SCENARIO_OPTIONS, f'the task "power_flow", but the task is "{task}". Leave')
    if task != "forecast":
        _refuse(options, _FORECAST_ONLY, f'a forecast, but the task is "{task}". Set task to "forecast", or leave')
    if not task.startswith("graph"):
        _refuse(options, ("pooling",), f'one label per graph, but the task is "{task}". Send such a y, or leave')
    options = with_defaults(options, architecture_of(options).default_options(options))
    prefers_gcn = options.weights == "orthogonal" or options.activation == "maxmin"
    if graph.x.ndim == 2:
        return _for_one_snapshot(graph, replace(options, task=task), prefers_gcn=prefers_gcn)
    _refuse(options, _FULL_BATCH_ONLY, f"one snapshot, but x has {graph.snapshots}. Send x as [N, F], or leave")
    chosen: dict[str, Any] = {
        "task": task,
        "architecture": options.architecture
        or ("gcn" if prefers_gcn else "poly" if task == "node_regression" or options.faults else "sage"),
        "per_node": not splits_nodes(graph) if options.per_node is None else options.per_node,
        "batch_size": options.batch_size or min(_SNAPSHOT_BATCH_SIZE, max(_MAX_BATCH_ROWS // graph.nodes, 1)),
    }
    if options.linear_path and not chosen["per_node"]:
        raise InputError(
            "linear_path has weights for each node, but per_node is false, as it is by default where split holds "
            "nodes out. Split by snapshot and leave per_node out, or leave linear_path out."
        )
    if options.faults:
        _check_peers(graph, options.faults)
    if chosen["architecture"] == "poly":
        chosen["hops"] = options.hops or _default_hops(graph, options, task)
    if task == "forecast":
        chosen |= {"window": options.window or 12, "horizon": options.horizon or 3, "target": _target(graph, options)}
    return replace(options, **chosen)


def _for_one_snapshot(graph: Graph, options: Options, *, prefers_gcn: bool) -> Options:
    _refuse(options, _SNAPSHOTS_ONLY, "snapshots, but x has only one. Send x as [S, N, F], or leave")
    pools = (options.task or "").startswith("graph")
    architecture = options.architecture or ("sage" if pools and not prefers_gcn else "gcn")
    batch_size = options.batch_size
    if pools or architecture_of(options).needs_mini_batches:
        batch_size = batch_size or max(_GRAPH_BATCH_SIZE, graph.graphs // _GRAPH_BATCHES_PER_EPOCH)
    elif graph.graphs == 1:
        _refuse(options, ("batch_size",), "snapshots or many graphs, but there is one of each. Leave")
    if batch_size:
        _refuse(options, _FULL_BATCH_ONLY, "node tasks, with no mini-batches. Leave")
    return replace(
        options,
        architecture=architecture,
        hops=options.layer_hops if architecture == "poly" else None,
        pooling=(options.pooling or "sum") if pools else None,
        batch_size=batch_size,
    )


def with_defaults(options: Options, defaults: Mapping[str, Any]) -> Options:
    return replace(options, **{name: value for name, value in defaults.items() if getattr(options, name) is None})


def _refuse(options: Options, names: tuple[str, ...], reason: str) -> None:
    """Raises `InputError` if any of the options `names` is set."""
    for name in names:
        if (value := getattr(options, name)) is not None and value is not False and (name, value) != ("faults", 0):
            raise InputError(f"{name} is {show(value)}, and is for {reason} {name} out.")


def _find_task(graph: Graph, requested: str | None) -> str:
    labels = graph.labels
    has_snapshots = graph.x.ndim == 3
    if requested == "forecast" and not has_snapshots:
        raise InputError(
            f'task is "forecast", but x has the shape {list(graph.x.shape)}. Send snapshots in time order: '
            "[snapshots, nodes, features]."
        )
    if requested == "forecast" or (requested is None and has_snapshots and labels is None):
        return "forecast"
    if labels is None:
        raise InputError("The graph has no y, so there is nothing to learn. Add a label for each node.")
    rows = graph.x.shape[:-1]
    kind = "regression" if labels.classes is None else "classification"
    by_graph = labels.values.shape[: len(rows)] != rows
    if graph.graph_index is not None and graph.graphs == graph.nodes:
        if requested is None:
            raise InputError(
                f"Each graph has one node, so y may be per node or per graph. "
                f'Set task to "node_{kind}" or "graph_{kind}".'
            )
        by_graph = requested.startswith("graph")
    if by_graph and has_snapshots:
        raise InputError(
            f"y has one label per graph, and x has {graph.snapshots} snapshots, but a graph task takes one. "
            "Send each snapshot as graphs of its own, with graph_index."
        )
    task = f"{'graph' if by_graph else 'node'}_{kind}"
    if requested not in (None, task):
        rows = (graph.graphs,) if requested and requested.startswith("graph") else rows
        shape = [*rows, 1] if requested and requested.endswith("regression") else list(rows)
        raise InputError(
            f'task is "{requested}", but y has the shape {list(labels.values.shape)}, which means "{task}". '
            f"Change task, or give y the shape {shape}."
        )
    return task


def _target(graph: Graph, options: Options) -> int | str:
    if options.target is None and graph.features > 1:
        raise InputError(
            f"A forecast needs target, since x has {graph.features} features. Name the one to forecast: "
            f"one of {show(graph.feature_names or list(range(graph.features)))}."
        )
    find_feature("target", options.target or 0, graph.feature_names, graph.features)
    return 0 if options.target is None else options.target


def _check_peers(graph: Graph, faults: int) -> None:
    if graph.nodes <= 2 * faults:
        raise InputError(
            f"faults is {faults}, which takes at least {2 * faults + 1} sensors, but the graph has {graph.nodes}. "
            "Lower faults."
        )
    if splits_nodes(graph):
        raise InputError(
            f"faults is {faults}, which learns from the history of every sensor, but split holds nodes out. "
            "Split by snapshot, or leave faults out."
        )


def _default_hops(graph: Graph, options: Options, task: str) -> tuple[int, ...]:
    """With `faults`, the network reads only the node itself, so that a broken neighbour cannot move it."""
    if task == "node_regression":
        return _long_range_hops(graph, options)
    return (0,) if options.faults else options.layer_hops


def _long_range_hops(graph: Graph, options: Options) -> tuple[int, ...]:
    """A steady state, such as a power flow, depends on the whole network. Under `sum`, deep powers overflow."""
    layers = 1 + len(SNAPSHOT_HIDDEN if options.hidden is None else options.hidden)
    farthest = min(_LONG_RANGE_WORK / max(len(graph.edges), 1), graph.nodes) if options.aggregation == "sym" else 2
    return tuple(hop for hop in _LONG_RANGE_HOPS if hop <= min(max(farthest, 2), MAX_HOPS / layers))
