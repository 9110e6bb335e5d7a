"""All that is checked and decided about a `power_flow` training before any scenario is solved."""

from dataclasses import dataclass, fields, replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.graph import TEST, TRAIN, VALIDATION, Graph
from lipcore.models.input_layout import find_features
from lipcore.models.power_flow import BUS_TYPES, FEATURES
from lipcore.numerics.rounding import Floats
from lipcore.options.training import Options
from lipcore.powerflow.case import SCHEDULE
from lipcore.powerflow.scenarios import ScenarioRanges, draw_outages
from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology
from lipcore.training.setup.task import with_defaults

Outages = tuple[str, ...]

_NETWORK = {"architecture": "poly", "hidden": (16,), "activation": "silu", "batch_size": 16, "use_edge_weights": False}
_HOPS = (0, 1, 2, 4, 8, 16)
_SCENARIOS = 3200
_OUTAGES = 200
_LARGE_GRID = 500
"""From this many buses on, the default is half as many scenarios and outages."""

_SINGLES_PER_DOUBLE = 4
_HELD_OUT_SHARE = 0.15
"""Of the outages, for each of validation and test."""

_MIN_PER_TOPOLOGY = 4
_BYTES_PER_OUTPUT = 56
"""For each scenario: the solution, the linear path's, the model's and their errors."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PowerFlowPlan:
    graph: Graph
    system: PowerSystem
    options: Options
    """With every default filled in, but those of `Hyperparameters`."""
    history: Floats | None
    """[H, N, 3], with NaN where the case's value stands."""
    warnings: tuple[str, ...]

    @property
    def ranges(self) -> ScenarioRanges:
        return scenario_ranges(self.options)

    @property
    def memory(self) -> float:
        """An estimate of the peak, in bytes."""
        outputs = 5 * len(self.system.bus_ids) + 4 * len(self.system.branch_ids)
        singles = len(self.system.branch_ids)
        topologies = min(self.options.training_outages or 0, singles * (singles + 1) // 2) + 3
        scenarios = max(self.options.scenarios or 0, _MIN_PER_TOPOLOGY * topologies)
        return scenarios * outputs * _BYTES_PER_OUTPUT

    def topologies(self) -> list[tuple[int, Outages, int]]:
        """The part of the split, the outages and the number of scenarios of each topology. The intact grid is first.

        Validation and test have outages that training lacks. Where there are too few, they have the intact grid.
        """
        count = self.options.training_outages or 0
        doubles = count // (_SINGLES_PER_DOUBLE + 1)
        drawn = draw_outages(self.system, count - doubles, doubles, seed=self.options.seed)
        parts: dict[int, list[Outages]] = {TRAIN: [()], VALIDATION: [], TEST: []}
        for size in (1, 2):
            group = [outages for outages in drawn if len(outages) == size]
            held_out = round(_HELD_OUT_SHARE * len(group))
            parts[TEST] += group[:held_out]
            parts[VALIDATION] += group[held_out : 2 * held_out]
            parts[TRAIN] += group[2 * held_out :]
        # A branch that is held out is in no other part's double outage either.
        for part, others in ((TEST, (TRAIN, VALIDATION)), (VALIDATION, (TRAIN,))):
            unseen = {outages[0] for outages in parts[part] if len(outages) == 1}
            for other in others:
                parts[other] = [outages for outages in parts[other] if unseen.isdisjoint(outages)]
        listed = []
        for part, topologies in parts.items():
            share = 1 - 2 * _HELD_OUT_SHARE if part == TRAIN else _HELD_OUT_SHARE
            each = max(round(share * (self.options.scenarios or 0) / max(len(topologies), 1)), _MIN_PER_TOPOLOGY)
            listed += [(part, outages, each) for outages in topologies or [()]]
        return listed


def scenario_ranges(options: Options) -> ScenarioRanges:
    given = {"load": options.load_range, "setpoint_noise_pu": options.setpoint_noise}
    given |= {"load_noise": options.load_noise, "dispatch_noise": options.dispatch_noise}
    return ScenarioRanges(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]


def is_power_flow_task(graph: Graph, options: Options) -> bool:
    """A grid with no labels is this task, unless it has snapshots and a forecast can be meant."""
    if options.task is not None or graph.case is None or graph.labels is not None:
        return options.task == "power_flow"
    if graph.x.ndim == 2:
        return True
    forecast_options = (options.target, options.window, options.horizon)
    return graph.features > 1 and all(value is None for value in forecast_options) and bool(_columns(graph))


def plan_power_flow(graph: Graph, options: Options) -> PowerFlowPlan:
    """Raises `InputError` for data and options that cannot be trained together."""
    if graph.case is None:
        raise InputError(
            'The task "power_flow" needs a case, but the data set has none. Upload a MATPOWER case or a pandapower '
            "file as grid."
        )
    options = replace(options, task="power_flow")
    _refuse_other_options(options)
    system = PowerSystem(graph.case)
    Topology(system, outages=()).require_connected()
    if not system.branch_ids:
        raise InputError("The grid has no branch in service, so it has no power flow to learn. Check the case.")
    warnings = []
    if system.left_out:
        warnings.append(
            f"The equations leave out {show(list(system.left_out))}. The model is of the grid without them, and no "
            "physical proof is given."
        )
    history = _history(graph, options, warnings)
    shrink = 1 if graph.nodes < _LARGE_GRID else 2
    defaults = ScenarioRanges()
    options = with_defaults(
        options,
        {
            **_NETWORK,
            "hops": tuple(hop for hop in _HOPS if hop <= max(graph.nodes // 2, 1)),
            "scenarios": _SCENARIOS // shrink,
            "training_outages": _OUTAGES // shrink,
            "load_range": defaults.load if history is None else None,
            "load_noise": defaults.load_noise,
            "dispatch_noise": defaults.dispatch_noise,
            "setpoint_noise": defaults.setpoint_noise_pu,
        },
    )
    options = replace(options, trusted_features=_trusted(options))
    return PowerFlowPlan(graph=graph, system=system, options=options, history=history, warnings=tuple(warnings))


def _refuse_other_options(options: Options) -> None:
    used = {
        *("task", "hops", "aggregation", "self_loop_weight", "lipschitz_bound", "weights", "input_scale"),
        *("output_scale", "trusted_features", "per_node", "linear_path", "epochs", "learning_rate", "weight_decay"),
        *("patience", "seed", *_NETWORK, *Options.SCENARIO_OPTIONS),
    }
    for option in fields(options):
        if option.name not in used and (value := getattr(options, option.name)) not in (None, option.default):
            raise InputError(f'{option.name} is {show(value)}, but the task "power_flow" cannot use it. Leave it out.')


def _trusted(options: Options) -> tuple[str, ...]:
    """A bus's type is no measurement, so it is always trusted."""
    given = find_features("trusted_features", options.trusted_features or (), FEATURES, len(FEATURES))
    trusted = tuple(name for column, name in enumerate(FEATURES) if column in given or name in BUS_TYPES)
    if trusted == FEATURES:
        raise InputError(
            f"trusted_features is {show(options.trusted_features)}, which leaves no feature to certify. "
            "List only those that nobody can perturb."
        )
    return trusted


def _columns(graph: Graph) -> dict[str, int]:
    """The data set's column for each reading that it has."""
    return {name: column for column, name in enumerate(graph.feature_names or ()) if name in SCHEDULE}


def _history(graph: Graph, options: Options, warnings: list[str]) -> Floats | None:
    if graph.x.ndim == 2:
        return None
    columns = _columns(graph)
    if not columns:
        raise InputError(
            f"The series has the columns {show(list(graph.feature_names or ()))}, but scenarios are drawn round "
            f"{show(list(SCHEDULE))}. Name its columns so, or upload the grid without series."
        )
    if options.load_range is not None:
        raise InputError(
            f"load_range is {list(options.load_range)}, but the data set has a history, which sets the loads. Leave "
            "load_range out, or upload the grid without series."
        )
    x = graph.x if graph.missing is None else np.where(graph.missing, np.nan, graph.x)
    history = np.full((graph.snapshots, graph.nodes, len(SCHEDULE)), np.nan)
    for name, column in columns.items():
        history[..., SCHEDULE.index(name)] = x[..., column]
    warnings.append(
        f"The scenarios are drawn round the {graph.snapshots} snapshot(s) of {show(list(columns))}. What those lack is "
        "as in the case."
    )
    if unread := [name for name in graph.feature_names or () if name not in columns]:
        warnings.append(f"The column(s) {show(unread)} are not read.")
    if graph.labels is not None:
        warnings.append("y is not used: the targets are the solutions of the scenarios.")
    return history
