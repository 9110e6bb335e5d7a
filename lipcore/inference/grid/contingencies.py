"""Contingency analysis: a row for each set of outages and each snapshot, ranked from the worst.

The work is divided into parts of about a second each. A part depends on nothing but the request, so any process can run
it, and running it twice gives the same rows.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, get_args

import numpy as np

from lipcore.errors import InputError
from lipcore.inference.grid.outages import outage_warnings, single_outage_warnings
from lipcore.inference.grid.predict import PROOF_SCOPE
from lipcore.inference.grid.readings import GridInput
from lipcore.inference.grid.request import GridRequest
from lipcore.inference.grid.results import FromCase
from lipcore.inference.grid.rows import Judge, Row, Status
from lipcore.inference.grid.source import GridSource, read_grid_input
from lipcore.models.model import Model
from lipcore.models.power_flow import BranchIds, require_power_flow
from lipcore.options.constraints import items
from lipcore.options.validation import Validator
from lipcore.powerflow.proof import ASSUMPTIONS
from lipcore.powerflow.topology import Topology

CONTINGENCIES = Validator(Literal["n-1"] | Annotated[tuple[BranchIds, ...], items(100_000)])

_COVERAGE = 0.99
"""An estimate decides a status, so by default its band is the widest."""

_ESTIMATE_SCOPE = (
    "A status is an estimate, from the model and its statistical band. Only islanded is proven. For a proof about the "
    "AC solution, use prove."
)
_ODD_READINGS = (
    "A proven row does not rest on the model, and holds for the readings as sent. Check that they are generation minus "
    "load, in MW and Mvar."
)
_MAX_SNAPSHOTS_AT_ONCE = 64
_RANKS = {status: rank for rank, status in enumerate(get_args(Status))}


@dataclass(frozen=True, kw_only=True)
class ContingencyProgress:
    stage: str
    step: int
    """The rows that are done."""
    steps: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ContingencyResult:
    rows: list[Row]
    """Worst first. docs/reference/grids.md describes their fields."""
    counts: dict[str, int]
    """How many rows have each status."""
    prove: bool
    coverage: float | None
    """Of the statistical band in each estimate."""
    case_sha256: str
    scope: str
    from_case: FromCase
    warnings: list[str]


@dataclass(frozen=True)
class Part:
    contingencies: range
    snapshots: range

    @property
    def name(self) -> str:
        """It says which rows the part has, so a stored one is never taken for another."""
        return "-".join(str(end) for rows in (self.contingencies, self.snapshots) for end in (rows.start, rows.stop))

    @property
    def row_count(self) -> int:
        return len(self.contingencies) * len(self.snapshots)


class Screening:
    """A checked request for a contingency analysis. `fields` are those of `POST /contingencies`."""

    def __init__(self, grid_input: GridInput, fields: Mapping[str, Any]) -> None:
        prove = True if fields.get("prove") is None else fields["prove"]
        self.request = GridRequest(grid_input, {**fields, "prove": prove}, default_coverage=_COVERAGE)
        self._judge = Judge(self.request)
        if not self._judge.limit_count:
            raise InputError(
                "The case has no voltage limit and no rating, so secure would say nothing. Send limits, such as "
                '{"min": {"vm_pu": 0.95}}.'
            )
        system = self.request.system
        listed = "n-1" if fields.get("contingencies") is None else fields["contingencies"]
        listed = CONTINGENCIES.check("contingencies", listed)
        base = self.request.topology.outages
        cases = ((), *(system.single_outages if listed == "n-1" else listed))
        self.outages = list(dict.fromkeys(Topology(system, outages=(*base, *case)).outages for case in cases))
        """All that is out in each contingency. The first has only the request's own `outages`."""
        self.row_count = len(self.outages) * len(self.request.x)
        self._warnings = outage_warnings(system, (name for case in cases for name in case if name not in base))
        if listed == "n-1":
            self._warnings += single_outage_warnings(system)

    @cached_property
    def parts(self) -> list[Part]:
        size = len(self.request.system.bus_ids) / 100
        per_topology = 0.0 if self.request.prove else 0.005 + 0.005 * size**2
        per_row = 0.003 + 0.004 * size**2 if self.request.prove or not self.request.is_box else 0.0003 * size
        snapshots = len(self.request.x)
        at_once = max(min(int(1 / per_row), snapshots, _MAX_SNAPSHOTS_AT_ONCE), 1)
        topologies = max(int(1 / (per_topology + at_once * per_row)), 1)
        return [
            Part(
                range(first, min(first + topologies, len(self.outages))), range(start, min(start + at_once, snapshots))
            )
            for first in range(0, len(self.outages), topologies)
            for start in range(0, snapshots, at_once)
        ]

    def run_part(self, part: Part, on_case: Callable[[int], None]) -> list[Row]:
        """`on_case` is told how many more rows are done. An exception from it ends the work."""
        snapshots = np.array(part.snapshots)
        topologies = (Topology(self.request.system, self.outages[case]) for case in part.contingencies)
        return [row for topology in topologies for row in self._judge.rows(topology, snapshots, on_case)]

    def progress(self, done: int) -> ContingencyProgress:
        return ContingencyProgress(
            stage="proving" if self.request.prove else "screening", step=done, steps=self.row_count
        )

    def result(self, rows: Iterable[Row]) -> ContingencyResult:
        request = self.request
        ranked = sorted(rows, key=_severity)
        counts = Counter(row["status"] for row in ranked)
        warnings = [*request.warnings, *self._warnings, *request.input.graph.warnings]
        if request.assessment and (odd := list(request.assessment.warnings)):
            warnings[:0] = [*odd, _ODD_READINGS] if request.prove else odd
        if noted := [row for row in ranked if row["warnings"]]:
            warnings.append(f"{len(noted)} of {len(ranked)} rows have warnings. The first: {noted[0]['warnings'][0]}")
        scope = (
            f"{PROOF_SCOPE} A row that is not proven has the model's estimates." if request.prove else _ESTIMATE_SCOPE
        )
        exact = "" if request.tolerance else " There is no tolerance, so the readings are taken as exact."
        return ContingencyResult(
            rows=ranked,
            counts={status: counts[status] for status in _RANKS},
            prove=request.prove,
            coverage=request.coverage,
            case_sha256=request.system.case.hash,
            scope=f"{scope}{exact}{request.exact_features} {ASSUMPTIONS}",
            from_case=request.input.from_case,
            warnings=warnings,
        )


def _severity(row: Row) -> tuple[int, float, float]:
    """Within a status, the most load that is cut off comes first, and then the least margin."""
    margin = math.inf if row["margin"] is None else row["margin"]
    if row["status"] == "undecided" and not row["proven"] and row["margin"] is None:
        margin = -math.inf
    return _RANKS[row["status"]], -(row["load_cut_off_mw"] or 0), margin


def contingencies(
    model: Model,
    data: GridSource | None = None,
    *,
    contingencies: Literal["n-1"] | Sequence[Sequence[str]] = "n-1",
    outages: Sequence[str] | None = None,
    snapshot: int | str | None = None,
    tolerance: Mapping[str, Any] | None = None,
    limits: Mapping[str, Any] | None = None,
    coverage: float | None = None,
    prove: bool = True,
    progress: Callable[[ContingencyProgress], None] | None = None,
) -> ContingencyResult:
    """Check a grid's limits under each contingency, with a `power_flow` model. With no `data`, at the case's schedule.

    Each option is the field of `POST /contingencies` with that name. An exception from `progress` ends the work.
    """
    require_power_flow(model, "A contingency analysis")
    fields = {"contingencies": contingencies, "outages": outages, "snapshot": snapshot, "tolerance": tolerance}
    screening = Screening(
        read_grid_input(model, data), fields | {"limits": limits, "coverage": coverage, "prove": prove}
    )
    done = 0

    def on_case(count: int) -> None:
        nonlocal done
        done += count
        if progress:
            progress(screening.progress(done))

    return screening.result(row for part in screening.parts for row in screening.run_part(part, on_case))
