"""The rows of a contingency analysis: the status of one topology at each snapshot, by proof or by estimate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Literal, NotRequired, TypedDict

import numpy as np

from lipcore.certification.power_flow.intervals import Intervals, certified_intervals, estimated_intervals
from lipcore.certification.power_flow.topology_model import TopologyModel, find_topology_model
from lipcore.certification.robustness.intervals import PerturbationSet
from lipcore.graph.arrays import Ints
from lipcore.inference.grid.band import band_around
from lipcore.inference.grid.reactive import reactive_warnings
from lipcore.inference.grid.request import NO_POWER_FLOW, GridRequest
from lipcore.models.power_flow import TARGETS
from lipcore.numerics.rounding import Floats
from lipcore.powerflow import proof
from lipcore.powerflow.fixed_point import Enclosure
from lipcore.powerflow.newton import solve
from lipcore.powerflow.topology import Topology, mva

Status = Literal["unsolved", "violated", "islanded", "undecided", "secure"]
"""From the worst to the best."""

_MARGIN_UNITS = (0.1, 10.0)
"""The pu and the degrees that count as much as a branch's whole rating in a margin."""

_NO_MODEL = "The case has no power flow on this topology at any share of its schedule, so the model has no answer."
_UNFAMILIAR = "The readings are unlike the scenarios of training, so the estimate is not relied on. Use prove."
_NEAR_LIMIT = "A limit lies inside its interval."


class Violation(TypedDict):
    """A limit that is or may be broken. It has either `bus` or `branch`."""

    bus: NotRequired[str]
    branch: NotRequired[str]
    quantity: str
    side: Literal["min", "max"]
    limit: float
    lower: float
    upper: float
    broken: bool


class Row(TypedDict):
    outages: list[str]
    snapshot: int
    time: str | None
    status: Status
    proven: bool
    reason: str | None
    violations: list[Violation]
    margin: float | None
    min_vm_pu: float | None
    max_vm_pu: float | None
    max_loading: float | None
    cut_off: list[str]
    load_cut_off_mw: float | None
    generation_cut_off_mw: float | None
    warnings: list[str]


def _outputs(voltages: Floats, apparent: Floats) -> Floats:
    """[..., 2 N + B]: all that a limit can be on."""
    return np.concatenate([voltages.reshape(*apparent.shape[:-1], -1), apparent], axis=-1)


class Judge:
    """Makes the rows of one request. Its limits are one flat list, each a bound on one side of one output."""

    def __init__(self, request: GridRequest) -> None:
        self._request = request
        limits = request.limits
        sides = np.stack([_outputs(limits.buses.min, limits.branches.min), _outputs(limits.buses.max, limits.ratings)])
        is_max, self._places = np.nonzero(np.isfinite(sides))
        self._is_max = is_max.astype(bool)
        self._limits = sides[is_max, self._places]
        self._units = _outputs(np.broadcast_to(_MARGIN_UNITS, limits.buses.min.shape), limits.ratings)[self._places]

    @property
    def limit_count(self) -> int:
        return len(self._limits)

    def rows(self, topology: Topology, snapshots: Ints, on_case: Callable[[int], None]) -> list[Row]:
        """`snapshots` count among those of the request. `on_case` is told how many more rows are done."""
        if cut_off := topology.cut_off:
            rows = [self._islanded(topology, snapshot, cut_off) for snapshot in snapshots.tolist()]
        elif self._request.prove:
            return self._proven_rows(topology, snapshots, on_case)
        else:
            rows = self._estimated_rows(topology, snapshots)
        on_case(len(rows))
        return rows

    def _row(self, topology: Topology, snapshot: int, status: Status, *, proven: bool, reason: str | None) -> Row:
        position = int(self._request.snapshots[snapshot])
        times = self._request.input.graph.timestamps
        return {
            "outages": list(topology.outages),
            "snapshot": position,
            "time": times[position] if times else None,
            "status": status,
            "proven": proven,
            "reason": reason,
            "violations": [],
            "margin": None,
            "min_vm_pu": None,
            "max_vm_pu": None,
            "max_loading": None,
            "cut_off": [],
            "load_cut_off_mw": None,
            "generation_cut_off_mw": None,
            "warnings": [],
        }

    def _islanded(self, topology: Topology, snapshot: int, cut_off: tuple[str, ...]) -> Row:
        if topology.system.left_out and not _splits_whole_case(topology):
            return self._row(topology, snapshot, "undecided", proven=False, reason=proof.refusal(topology.system))
        row = self._row(topology, snapshot, "islanded", proven=True, reason=None)
        row["cut_off"] = list(cut_off)
        row["load_cut_off_mw"], row["generation_cut_off_mw"] = topology.lost(self._request.x[snapshot])
        return row

    def _judge(self, row: Row, nominal: tuple[Floats, Floats], at_readings: Floats | None, within: Floats) -> None:
        """Fills in a row. `at_readings` and `within` are intervals [2, 2 N + B], with and without the tolerance."""
        voltages, apparent = nominal
        lower, upper = within[:, self._places]
        excess = np.where(self._is_max, upper - self._limits, self._limits - lower)
        is_broken = np.where(self._is_max, lower > self._limits, upper < self._limits)
        if at_readings is not None:
            least, most = at_readings[:, self._places]
            is_broken |= np.where(self._is_max, least > self._limits, most < self._limits)
        shares = excess / self._units
        at_risk = np.flatnonzero(~(excess <= 0) | is_broken)
        row["violations"] = [
            self._violation(limit, float(lower[limit]), float(upper[limit]), bool(is_broken[limit]))
            for limit in at_risk[np.lexsort([-shares[at_risk], ~is_broken[at_risk]])].tolist()
        ]
        row["status"] = "violated" if is_broken.any() else "undecided" if len(at_risk) else "secure"
        row["reason"] = _NEAR_LIMIT if row["status"] == "undecided" else None
        # A set-point that sits on its limit would give every row the margin 0.
        counted = shares[(lower < upper) | (excess > 0)]
        row["margin"] = -float(counted.max()) if len(counted) else None
        row["min_vm_pu"] = float(voltages[:, 0].min())
        row["max_vm_pu"] = float(voltages[:, 0].max())
        ratings = self._request.limits.ratings
        row["max_loading"] = float((apparent / ratings).max()) if self._has_ratings else None

    @cached_property
    def _has_ratings(self) -> bool:
        return bool(np.isfinite(self._request.limits.ratings).any())

    def _violation(self, limit: int, lower: float, upper: float, broken: bool) -> Violation:
        system = self._request.system
        place = int(self._places[limit])
        branch = place - system.fixed.size
        where = {"bus": system.bus_ids[place // 2]} if branch < 0 else {"branch": system.branch_ids[branch]}
        return {
            **where,  # type: ignore[typeddict-item]
            "quantity": TARGETS[place % 2] if branch < 0 else "mva",
            "side": "max" if self._is_max[limit] else "min",
            "limit": float(self._limits[limit]),
            "lower": lower,
            "upper": upper,
            "broken": broken,
        }

    # By proof

    @cached_property
    def _base_model(self) -> TopologyModel | None:
        return find_topology_model(self._request.model, self._request.topology)

    def _proven_rows(self, topology: Topology, snapshots: Ints, on_case: Callable[[int], None]) -> list[Row]:
        """A row that has no proof is `undecided`. The model then estimates which limits are at risk."""
        request = self._request
        too_large = len(request.system.bus_ids) > proof.MAX_BUSES or len(topology.in_service) > proof.MAX_BRANCHES
        base = None if too_large else self._base_model
        guesses = None if base is None else self._guesses(base, snapshots)
        rows = []
        for place, snapshot in enumerate(snapshots.tolist()):
            rows.append(self._proven_row(topology, snapshot, None if guesses is None else guesses[place]))
            on_case(1)
        open_places = [place for place, row in enumerate(rows) if row["status"] == "undecided" and not row["proven"]]
        if open_places and not too_large:
            for place, estimate in zip(
                open_places, self._estimated_rows(topology, snapshots[open_places]), strict=True
            ):
                if estimate["status"] != "unsolved":
                    estimate["status"] = "undecided"
                    estimate["reason"] = rows[place]["reason"]
                estimate["warnings"] = rows[place]["warnings"] or estimate["warnings"]
                rows[place] = estimate
        return rows

    def _guesses(self, base: TopologyModel, snapshots: Ints) -> Floats:
        """Newton's method starts from the linear path with no contingency, which saves building one for each."""
        return base.path(self._request.x[snapshots])[0]

    def _proven_row(self, topology: Topology, snapshot: int, guess: Floats | None) -> Row:
        request = self._request
        if obstacle := request.obstacle(snapshot):
            return self._row(topology, snapshot, "undecided", proven=False, reason=obstacle)
        result = proof.prove(topology, request.x[snapshot], request.boxes[snapshot], guess)
        if result.voltages is None or result.flows is None:
            return self._row(topology, snapshot, "unsolved", proven=False, reason=NO_POWER_FLOW)
        row = self._row(topology, snapshot, "undecided", proven=False, reason=result.reason)
        row["warnings"] = list(result.warnings)
        at_readings = None if result.at_readings is None else _ends(result.at_readings)
        within = at_readings if result.within_tolerance is None else _ends(result.within_tolerance)
        if within is None:
            return row
        self._judge(row, (result.voltages, mva(result.flows)), at_readings, within)
        if result.within_tolerance is not None:
            row["proven"] = True
        elif row["status"] == "violated":
            row["proven"] = True
            row["reason"] = f"The intervals are for the readings as sent, without the tolerance. {result.reason}"
        else:
            row["status"] = "undecided"
            row["reason"] = result.reason
        return row

    # By estimate

    @cached_property
    def _hull(self) -> PerturbationSet:
        reach = np.max([np.maximum(errors.down, errors.up) for errors in self._request.errors], axis=0)
        return PerturbationSet(down=reach, up=reach)

    def _estimated_rows(self, topology: Topology, snapshots: Ints) -> list[Row]:
        request = self._request
        x = request.x[snapshots]
        model = find_topology_model(request.model, topology)
        if model is None:
            return [self._without_model(topology, snapshot) for snapshot in snapshots.tolist()]
        state = model(x)
        apparent = mva(state.flows)
        band = band_around(model, x, state, request.coverage)
        at_readings = within = Intervals(state.voltages, state.voltages, apparent, apparent)
        if request.tolerance and request.is_box and not request.missing[snapshots].any():
            within = estimated_intervals(model, x, state, request.boxes[snapshots], self._hull)
        elif request.tolerance:
            within = certified_intervals(model, x, state, [request.errors[snapshot] for snapshot in snapshots])
        near, wide = (_ends(intervals.widened(band.voltages, band.mva)) for intervals in (at_readings, within))
        reactive = reactive_warnings(request.system, x, state)
        rows = []
        for place, snapshot in enumerate(snapshots.tolist()):
            row = self._row(topology, snapshot, "unsolved", proven=False, reason=NO_POWER_FLOW)
            if not band.unsolved[place]:
                self._judge(row, (state.voltages[place], apparent[place]), near[:, place], wide[:, place])
                row["warnings"] = list(filter(None, [reactive[place]]))
                if doubt := request.doubt(snapshot) or (_UNFAMILIAR if request.unfamiliar[snapshot] else None):
                    row["status"] = "undecided"
                    row["reason"] = doubt
            rows.append(row)
        return rows

    def _without_model(self, topology: Topology, snapshot: int) -> Row:
        if solve(topology, self._request.x[snapshot]) is None:
            return self._row(topology, snapshot, "unsolved", proven=False, reason=NO_POWER_FLOW)
        return self._row(topology, snapshot, "undecided", proven=False, reason=_NO_MODEL)


def _splits_whole_case(topology: Topology) -> bool:
    """A branch that the equations leave out, such as a three-winding transformer, may still join the two parts."""
    case = topology.system.case
    in_service = tuple(branch for branch in case.branches if branch.id not in topology.outages)
    return bool(replace(case, branches=in_service).cut_off)


def _ends(bounds: Intervals | Enclosure) -> Floats:
    """[2, ..., 2 N + B]. An end that overflowed is the largest number, which JSON can hold."""
    lower = _outputs(bounds.lower, bounds.mva_lower)
    upper = _outputs(bounds.upper, bounds.mva_upper)
    return np.stack([np.fmax(lower, -1e100), np.fmin(upper, 1e100)])
