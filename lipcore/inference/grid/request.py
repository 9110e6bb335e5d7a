"""The fields of a request to a `power_flow` model, checked against the model and its input."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lipcore.certification.power_flow.intervals import box_of
from lipcore.certification.robustness.intervals import PerturbationSet
from lipcore.errors import InputError, show
from lipcore.familiarity.assessment import Assessment, assess
from lipcore.graph.arrays import Bools
from lipcore.inference.grid.limits import read_grid_limits
from lipcore.inference.grid.outages import outage_warnings
from lipcore.inference.grid.readings import GridInput
from lipcore.inference.request import DEFAULT_COVERAGE, read_coverage, read_tolerance
from lipcore.inference.tolerance import AppliedTolerance
from lipcore.models.power_flow import BUS_TYPES, FEATURES, as_features, read_outages, system_of
from lipcore.numerics.rounding import Floats
from lipcore.options.validation import FLAG
from lipcore.powerflow import proof
from lipcore.powerflow.case import SCHEDULE
from lipcore.powerflow.topology import Topology

NO_POWER_FLOW = "No power flow was found for these readings. The grid may collapse, but that is not proven."


class GridRequest:
    """What a prediction and a contingency analysis share. Creating it solves no power flow."""

    def __init__(
        self, grid_input: GridInput, fields: Mapping[str, Any], *, default_coverage: float = DEFAULT_COVERAGE
    ) -> None:
        """`fields` holds fields of `POST /predict`. None is the same as absent."""
        given = {name: value for name, value in fields.items() if value is not None}
        if "future" in given:
            raise InputError("future is given, but the model is no forecast. Leave it out.")
        matched = grid_input.matched
        self.input = grid_input
        self.model = grid_input.model
        self.system = system_of(self.model)
        outages = read_outages(given.get("outages"))
        self.topology = Topology(self.system, outages=outages)
        self.topology.require_connected()
        self.prove: bool = FLAG.check("prove", given.get("prove", False))
        self.stacked = matched.graph.x.ndim == 3 and "snapshot" not in given
        """Whether the answer has a leading axis of snapshots."""
        self.snapshots = np.arange(matched.graph.snapshots)
        if not self.stacked:
            self.snapshots = np.array([matched.find_snapshot(given.get("snapshot", -1))])
        self.x: Floats = grid_input.features[self.snapshots, :, :3]
        """[S, N, 3]: the readings, with the case's value for a missing one."""
        self.missing = grid_input.missing[self.snapshots]
        self.tolerance = read_tolerance(by_name(given["tolerance"], grid_input)) if "tolerance" in given else None
        self._applied = AppliedTolerance(self.tolerance or read_tolerance({"absolute": 0}), matched)
        self._uncovered = self.missing & np.isnan(self._applied.faulty_range[0][:3])
        """The missing readings that `faulty_range` has no range for."""
        self.warnings = [*matched.warnings, *self._applied.warnings]
        self.limits = read_grid_limits(given.get("limits"), matched, self.warnings)
        self.coverage = read_coverage(self.model, given.get("coverage"))
        if "coverage" not in given and self.model.error_band:
            self.coverage = max(
                (level for level in self.model.error_band.factors if level <= default_coverage), default=None
            )
        self.warnings += self._input_warnings() + outage_warnings(self.system, outages)

    @cached_property
    def errors(self) -> list[PerturbationSet]:
        """For each snapshot, in the network's units. What the equations do not read has no error."""
        is_read = self._is_read
        sets = []
        for x, ranged in zip(as_features(self.system, self.x), self.missing & ~self._uncovered, strict=True):
            errors = self._applied.errors(x, np.concatenate([ranged, np.zeros_like(ranged)], axis=1))
            sides = {name: getattr(errors, name) * is_read for name in ("down", "up", "fault_down", "fault_up")}
            sets.append(replace(errors, **sides))
        return sets

    @property
    def unit_errors(self) -> PerturbationSet:
        """Each reading that counts is off by one unit of `input_scale`."""
        unit = self._is_read.astype(np.float64)
        unit[:, list(self.model.network.trusted)] = 0
        return PerturbationSet(down=unit, up=unit)

    @property
    def _is_read(self) -> Bools:
        return np.concatenate([self.system.reads, np.zeros_like(self.system.reads)], axis=1)

    @cached_property
    def boxes(self) -> Floats:
        """[S, N, 3]: how far `absolute` and `relative` let each reading be off, in raw units."""
        return np.stack([box_of(self.model, errors) for errors in self.errors])

    @property
    def is_box(self) -> bool:
        """Whether the tolerance is `absolute` and `relative` alone."""
        return self.tolerance is None or not (self.tolerance.l2 or self.tolerance.faulty)

    @property
    def sweep_bytes(self) -> int:
        """An estimate of the memory for one pass through an inverse Jacobian, which a large grid does in blocks."""
        buses = len(self.system.bus_ids)
        return min(64 * buses * (2 * buses + 4 * len(self.system.branch_ids)), 2**30)

    @cached_property
    def assessment(self) -> Assessment | None:
        """Whether the readings are like the scenarios of training."""
        matched = self.input.matched
        features = self.input.features.copy()
        features[..., :3] = as_features(self.system, features[..., :3])[..., :3]
        graph = replace(matched.graph, x=features, missing=None)
        return assess(replace(matched, graph=graph, order=graph.positions), self.snapshots)

    @cached_property
    def unfamiliar(self) -> Bools:
        """[S]: where the readings as a whole, or one by a very long way, are unlike the scenarios."""
        findings = self.assessment.findings if self.assessment else {}
        void = [snapshot for snapshot, finding in findings.items() if finding.unfamiliar or finding.extreme]
        return np.isin(np.arange(len(self.x)), void)

    def doubt(self, snapshot: int) -> str | None:
        """Why no answer at all can be relied on for this snapshot, counted among those of the request."""
        if self.system.left_out:
            return proof.refusal(self.system)
        if (retyped := self.input.retyped[self.snapshots[snapshot]]).any():
            return f"The readings give the bus(es) {self._buses(retyped)} another type than the case does."
        if (unknown := self._uncovered[snapshot]).any():
            return f"A reading is missing at the bus(es) {self._buses(unknown.any(axis=1))}. Fill it in."
        return None

    def obstacle(self, snapshot: int) -> str | None:
        """Why the physical proof is not attempted for this snapshot."""
        if reason := self._refusal or self.doubt(snapshot):
            return reason
        if (missing := self.missing[snapshot]).any():
            return f"A reading is missing at the bus(es) {self._buses(missing.any(axis=1))}. Fill it in."
        if not self.is_box:
            name = "l2" if self.tolerance and self.tolerance.l2 else "faulty"
            return f"The physical proof covers absolute and relative, but the tolerance has {name}."
        return None

    @cached_property
    def _refusal(self) -> str | None:
        return proof.refusal(self.system)

    @property
    def exact_features(self) -> str:
        """A sentence for a scope, or nothing."""
        trusted = [name for name in self._applied.trusted_features if name not in BUS_TYPES]
        return f" The trusted feature(s) {show(trusted)} are taken as exact." if trusted else ""

    def _buses(self, mask: Bools | np.bool_) -> str:
        return show([self.system.bus_ids[bus] for bus in np.flatnonzero(mask)])

    def _input_warnings(self) -> list[str]:
        warnings = []
        if count := np.count_nonzero(self.missing):
            covered = not self._uncovered.any()
            intervals = "cover their range" if covered else "are about that value, unless faulty_range gives a range"
            warnings.append(f"{count} missing reading(s) enter with the case's value, and the intervals {intervals}.")
        if (retyped := self.input.retyped[self.snapshots]).any():
            warnings.append(
                f"The readings change the type of the bus(es) {self._buses(retyped.any(axis=0))}. The answer is for "
                "the types in the case. To change them, train a model on that case."
            )
        if (idle := self.x[..., 2].any(axis=0) & (self.system.bus_types[:, 0] == 1)).any():
            warnings.append(
                f"No generator regulates the bus(es) {self._buses(idle)}, so their set-points are not read."
            )
        if self.system.left_out:
            warnings.append(f"The answer is for the grid without {show(list(self.system.left_out))}.")
        return warnings


def by_name(tolerance: Any, grid_input: GridInput) -> Any:
    """The tolerance with each list that follows the columns as sent turned into an object by name."""
    sent = grid_input.sent_features
    if not isinstance(tolerance, Mapping) or sent == FEATURES:
        return tolerance
    named = dict(tolerance)
    for field in ("absolute", "relative", "faulty_range"):
        entries = named.get(field)
        entries = entries.tolist() if isinstance(entries, np.ndarray) else entries
        if not isinstance(entries, list | tuple) or not entries:
            continue
        if field == "faulty_range" and isinstance(entries[0], int | float):
            continue
        if len(entries) != len(sent):
            raise InputError(
                f"tolerance.{field} has {len(entries)} entries, but the readings have the columns {show(list(sent))}. "
                'Give it by name, such as {"p_mw": 0.02, "q_mvar": 0.02}.'
            )
        pairs = zip(sent, entries, strict=True)
        named[field] = {name: entry for name, entry in pairs if name in SCHEDULE and entry is not None}
    return named
