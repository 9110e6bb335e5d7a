"""A prediction of a `power_flow` model on one topology, and with `prove`, the proof about the AC solution itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lipcore.certification.power_flow.intervals import Intervals, certified_intervals, rank_buses
from lipcore.certification.power_flow.topology_model import State, TopologyModel, topology_model
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.inference.grid.band import Band, band_around
from lipcore.inference.grid.reactive import reactive_warnings
from lipcore.inference.grid.readings import GridInput
from lipcore.inference.grid.request import NO_POWER_FLOW, GridRequest
from lipcore.inference.grid.results import Branches, Physical
from lipcore.inference.limits import Limits
from lipcore.inference.result import Explanation, Prediction, Statistical
from lipcore.models.cost import Cost
from lipcore.numerics.rounding import Floats
from lipcore.options.validation import FLAG
from lipcore.powerflow.proof import ASSUMPTIONS, prove
from lipcore.powerflow.topology import mva

_MAX_BUSES_WITH_BOUND = 500
"""On a larger grid, proving ‖D_t‖ takes longer than the prediction. The certificate has it."""

_NUMBER_BYTES = 64

PROOF_SCOPE = (
    "Where there is a proof, the case's AC equations have a solution inside its bounds for all readings within the "
    "tolerance."
)


class GridPrediction(GridRequest):
    """A checked request for a prediction. `run` answers it."""

    def __init__(self, grid_input: GridInput, fields: Mapping[str, Any]) -> None:
        super().__init__(grid_input, fields)
        self.rows = grid_input.matched.select(fields.get("nodes"))
        self.explain: bool = FLAG.check("explain", fields.get("explain") or False)
        self.tighten: bool = FLAG.check("tighten", fields.get("tighten") or False)
        self.band_scale = fields.get("band_scale")
        """Only a feed sets this, to widen or narrow the statistical band of each target."""

    @property
    def answer_bytes(self) -> float:
        outputs = 2 * len(self.rows) * (1 + 2 * self.explain) + len(self.system.branch_ids)
        return len(self.x) * outputs * (10 + 6 * self.prove) * _NUMBER_BYTES

    @property
    def cost(self) -> Cost:
        """An estimate. A sweep through the columns of D_t takes one sparse solve for each, and is done in blocks."""
        buses = len(self.system.bus_ids)
        outputs = 2 * buses + 4 * len(self.system.branch_ids)
        sweep = 20 * buses * outputs
        sweeps = (not self.is_box) * 3 + self.explain + 2 * (self.prove and not self.obstacle(0))
        network = 8 * buses * sum(self.model.options.hidden or (1,)) * self.model.network.widest
        each = sweeps * sweep + network * (1 + buses * self.tighten) + 5e6 * bool(self.tolerance or self.prove)
        memory = self.sweep_bytes * bool(self.tolerance or sweeps) + 100 * outputs * len(self.x)
        return Cost(memory + self.answer_bytes, sweep * bool(self.tolerance) + each * len(self.x))

    def run(self) -> Prediction:
        model = topology_model(self.model, self.topology)
        state = model(self.x)
        apparent = mva(state.flows)
        intervals = Intervals(state.voltages, state.voltages, apparent, apparent)
        if self.tolerance:
            intervals = certified_intervals(model, self.x, state, self.errors, relax=self.tighten)
        if not all(np.isfinite(side).all() for side in vars(intervals).values()):
            raise InputError(
                "The prediction overflows float64. Send the readings and the tolerance in MW, Mvar and pu."
            )
        band = band_around(model, self.x, state, self.coverage)
        warnings = [*(self.assessment.warnings if self.assessment else ()), *self.warnings, *self._notes(model, band)]
        physical = self._physical(state, warnings) if self.prove else None
        widths = None
        if self.band_scale is not None and self.coverage is not None:
            widths = np.stack([self._of_buses(band.voltages)] * 2)
            # No poll tells a branch's true flow, so its band widens with that of the voltages, and never narrows.
            band = replace(
                band, voltages=band.voltages * self.band_scale, mva=band.mva * np.max(self.band_scale, initial=1)
            )
        if physical is None or not physical.proven:
            warnings += filter(None, reactive_warnings(self.system, self.x, state))
        statistical, branches = self._with_band(intervals, band, self._branches(apparent, intervals))
        return Prediction(
            predictions=self._of_buses(state.voltages),
            lipschitz_bound=model.bound if len(self.system.bus_ids) <= _MAX_BUSES_WITH_BOUND else None,
            node_ids=tuple(self.system.bus_ids[row] for row in self.rows),
            lower=self._of_buses(intervals.lower),
            upper=self._of_buses(intervals.upper),
            verdict=self._of_buses(self.limits.buses.verdict(intervals.lower, intervals.upper)),
            limits=Limits(self.limits.buses.min[self.rows], self.limits.buses.max[self.rows]),
            scope=self._scope(),
            statistical=statistical,
            band_widths=widths,
            explain=self._explanation(model) if self.explain else None,
            snapshot_times=self.input.graph.timestamps if self.stacked else None,
            outages=self.topology.outages,
            case_sha256=self.system.case.hash,
            doubt=self._first_doubt(band),
            from_case=self.input.from_case,
            branches=branches,
            physical=physical,
            warnings=tuple(dict.fromkeys(warnings)),
            **self._familiarity(),
        )

    def _of_snapshots(self, array: Array) -> Array:
        return array if self.stacked else array[0]

    def _of_buses(self, array: Array) -> Array:
        return self._of_snapshots(array.take(self.rows, axis=1))

    def _branches(self, apparent: Floats, intervals: Intervals) -> Branches:
        system = self.system
        ratings = self.limits.ratings
        from_buses, to_buses = (tuple(system.bus_ids[bus] for bus in end) for end in system.branch_ends.tolist())
        return Branches(
            ids=system.branch_ids,
            from_=from_buses,
            to=to_buses,
            in_service=self.topology.in_service,
            rating=ratings,
            mva=self._of_snapshots(apparent),
            loading=self._of_snapshots(np.where(np.isfinite(ratings), apparent / ratings, np.nan)),
            lower=self._of_snapshots(intervals.mva_lower),
            upper=self._of_snapshots(intervals.mva_upper),
            verdict=self._of_snapshots(self.limits.branches.verdict(intervals.mva_lower, intervals.mva_upper)),
        )

    def _with_band(self, intervals: Intervals, band: Band, branches: Branches) -> tuple[Statistical | None, Branches]:
        """The band is void for readings that are unlike the scenarios, incomplete, or without a power flow."""
        if self.coverage is None or self.model.error_band is None:
            return None, branches
        wide = intervals.widened(band.voltages, band.mva)
        is_void = (
            band.unsolved | self.unfamiliar | [self.doubt(snapshot) is not None for snapshot in range(len(self.x))]
        )
        verdict = np.where(is_void[:, None, None], "undecided", self.limits.buses.verdict(wide.lower, wide.upper))
        branch_verdict = self.limits.branches.verdict(wide.mva_lower, wide.mva_upper)
        statistical = Statistical(
            lower=self._of_buses(wide.lower),
            upper=self._of_buses(wide.upper),
            verdict=self._of_buses(verdict),
            coverage=self.coverage,
            test_coverage=self.model.error_band.test_coverage[self.coverage],
        )
        return statistical, replace(
            branches,
            statistical_lower=self._of_snapshots(wide.mva_lower),
            statistical_upper=self._of_snapshots(wide.mva_upper),
            statistical_verdict=self._of_snapshots(np.where(is_void[:, None], "undecided", branch_verdict)),
        )

    def _first_doubt(self, band: Band) -> str | None:
        for snapshot, is_unsolved in enumerate(band.unsolved):
            if doubt := self.doubt(snapshot) or (NO_POWER_FLOW if is_unsolved else None):
                return f"Snapshot {snapshot}: {doubt}" if self.stacked else doubt
        return None

    def _notes(self, model: TopologyModel, band: Band) -> list[str]:
        notes = []
        if band.unsolved.any():
            when = f" of the snapshot(s) {show(self.snapshots[band.unsolved].tolist())}" if self.stacked else ""
            notes.append(
                f"No power flow was found for the readings{when}, so the grid may collapse. The model's numbers and "
                "verdicts mean nothing there."
            )
        if model.is_at_lighter_schedule:
            notes.append(
                "The case's schedule has no power flow on this topology, so the model is set at a lighter one."
            )
        if self.tighten and not self.tolerance:
            notes.append("tighten has no effect, since there is no tolerance.")
        return notes

    def _scope(self) -> str:
        outages = self.topology.outages
        where = f"with the branch(es) {show(list(outages))} out" if outages else "with no branch out"
        errors = (
            "for readings within the tolerance" if self.tolerance else "for exact readings, as there is no tolerance"
        )
        filled = " A missing reading with no faulty_range is taken as in the case." if self.missing.any() else ""
        return (
            f"Intervals and verdicts are about this model's output {where}, {errors}. They do not bound the real power "
            f"flow, which is what prove does.{self.exact_features}{filled} {ASSUMPTIONS}"
        )

    def _familiarity(self) -> dict[str, Any]:
        if self.assessment is None:
            return {}
        flags = self.assessment.flags()
        nodes = self.assessment.named_nodes(self.input.matched)
        return {
            "unfamiliar": np.array(flags) if self.stacked else flags[0],
            "unfamiliar_nodes": nodes if self.stacked else nodes[0],
        }

    def _explanation(self, model: TopologyModel) -> Explanation:
        """With no tolerance, each reading may be off by one unit of `input_scale`."""
        sets = self.errors if self.tolerance else [self.unit_errors] * len(self.x)
        ranked = [rank_buses(model, errors, self.rows) for errors in sets]
        buses, effects = (self._of_snapshots(np.stack(side)) for side in zip(*ranked, strict=True))
        return Explanation(
            nodes=self.input.matched.as_sent(buses), node_ids=np.array(self.system.bus_ids)[buses], effects=effects
        )

    def _physical(self, state: State, warnings: list[str]) -> Physical:
        solution = np.full(state.voltages.shape, np.nan)
        apparent = np.full(state.flows.shape[:2], np.nan)
        bounds = Intervals(solution.copy(), solution.copy(), apparent.copy(), apparent.copy())
        reasons: dict[int, str] = {}
        for snapshot, x in enumerate(self.x):
            if obstacle := self.obstacle(snapshot):
                reasons[snapshot] = obstacle
                continue
            proof = prove(self.topology, x, self.boxes[snapshot], state.voltages[snapshot])
            warnings += proof.warnings
            if proof.within_tolerance is None or proof.flows is None:
                reasons[snapshot] = proof.reason or ""
                continue
            solution[snapshot] = proof.voltages
            apparent[snapshot] = mva(proof.flows)
            for name, side in vars(bounds).items():
                side[snapshot] = getattr(proof.within_tolerance, name)
        is_proven = ~np.isin(np.arange(len(self.x)), list(reasons))
        reason = next(iter(reasons.values()), None)
        if reason and len(self.x) > 1:
            reason = (
                f"{len(reasons)} of {len(self.x)} snapshots are not proven. Snapshot {next(iter(reasons))}: {reason}"
            )
        physical = Physical(
            proven=not reasons,
            proven_snapshots=is_proven if self.stacked else None,
            reason=reason,
            case_sha256=self.system.case.hash,
            scope=f"{PROOF_SCOPE}{self.exact_features} {ASSUMPTIONS}",
        )
        if not is_proven.any():
            return physical
        return replace(
            physical,
            solution=self._of_buses(solution),
            lower=self._of_buses(bounds.lower),
            upper=self._of_buses(bounds.upper),
            verdict=self._of_buses(self.limits.buses.verdict(bounds.lower, bounds.upper)),
            branches=self._branches(apparent, bounds),
        )
