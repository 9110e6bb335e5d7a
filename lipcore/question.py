"""What is asked of a model about some readings, checked before anything is computed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lipcore.certify.inputs import Matched
from lipcore.certify.intervals import TERMS_BUDGET
from lipcore.certify.limits import read_limits
from lipcore.certify.relaxation import pass_work, relaxation_work
from lipcore.certify.subject import subject_of
from lipcore.certify.tolerance import Allowance, Tolerance
from lipcore.errors import InputError, show
from lipcore.graph.powers import power_work
from lipcore.models.layered import Network
from lipcore.rules import AnyOf, Choice, Flag, Mapped

DEFAULT_COVERAGE = 0.9

_TIGHTEN_UNASKED, _REQUEST_WORK = 2e9, 2e11
"""In multiplications: for all nodes of one snapshot, and for one request."""

_CALL_WORK = 1e5
"""What the calls of one hop cost, however small the graph."""


class Question:
    def __init__(self, matched: Matched, asked: Mapping[str, Any]) -> None:
        """`asked` holds fields of `POST /predict`. None is the same as absent."""
        model, graph = matched.model, matched.graph
        given = {name: value for name, value in asked.items() if value is not None}
        self.matched = matched
        self.rows, self.places = np.unique(matched.select_rows(given.get("nodes")), return_inverse=True)
        """Each node is computed once, and `places` lays them out as they were asked for."""
        forecasts = model.options.task == "forecast"
        self.stacked = graph.x.ndim == 3 and not forecasts and "snapshot" not in given
        """Whether the answer has a leading axis of snapshots."""
        self.ends = np.arange(graph.snapshots)
        if not self.stacked:
            self.ends = np.array([matched.find_snapshot(given.get("snapshot", -1))])
            matched.check_window(int(self.ends[0]))
        self.tolerance = _read_tolerance(given["tolerance"]) if "tolerance" in given else None
        self.allowance = Allowance(self.tolerance, matched)
        self.explain: bool = Flag().check("explain", given.get("explain", False))
        self.subject = subject_of(model, graph)
        if (reason := self.subject.reason) and (self.tolerance or self.explain):
            raise InputError(f"tolerance and explain need a certificate, and this model has none: {reason}.")
        if "limits" in given and self.tolerance is None:
            raise InputError(
                "limits needs tolerance, which says how wrong the readings may be. "
                'For exact ones, send {"absolute": 0}.'
            )
        self.limits = read_limits(given["limits"], matched, self.rows[self.places]) if "limits" in given else None
        self.coverage = self._read_coverage(given.get("coverage"))
        self.tighten = self._read_tighten(AnyOf(Flag(), Choice(None)).check("tighten", given.get("tighten")))
        if len(self.ends) > 1 and (self.tolerance or self.explain) and self.subject.network:
            self._check_work(self.subject.network)

    def _check_work(self, network: Network) -> None:
        model, operator = self.matched.model, self.matched.model.operator(self.matched.graph)
        faults = bool(self.tolerance and self.tolerance.faulty)
        terms = min(power_work(operator, network.total_hops, len(self.rows), width=2 * network.outputs), TERMS_BUDGET)
        passes = 3 * (pass_work(network, operator) + _CALL_WORK * (network.total_hops[-1] + 4))
        each = (passes + (faults + self.explain) * terms) * (1 + len(model.classes or ()))
        if each * len(self.ends) > _REQUEST_WORK:
            raise InputError(
                f"With this question, one request covers up to {max(int(_REQUEST_WORK / each), 1)} snapshot(s), but "
                f"the input has {len(self.ends)}. Pick one with snapshot, or send fewer."
            )

    def _read_coverage(self, coverage: object) -> float | None:
        band = self.matched.model.error_band
        levels = list(band.factors) if band else []
        if coverage is None:
            return DEFAULT_COVERAGE if DEFAULT_COVERAGE in levels else None
        if not isinstance(coverage, float) or coverage not in levels:
            offer = f"a band for {levels}. Use one of those" if levels else "no statistical band. Leave coverage out"
            raise InputError(
                f"coverage is {show(coverage)}, but the model has {offer}. A band is for numbers, and a higher "
                "coverage takes more validation data."
            )
        return coverage

    def _read_tighten(self, tighten: bool | None) -> bool:
        """Unless asked, it does not depend on `nodes`, so that picking rows does not change them."""
        model, graph = self.matched.model, self.matched.graph
        if self.tolerance is None or tighten is False or (tighten is None and model.options.task == "forecast"):
            return False
        assert self.subject.network is not None
        each = relaxation_work(self.subject.network, model.operator(graph))
        if tighten is None:
            return each * graph.nodes <= _TIGHTEN_UNASKED and each * graph.nodes * len(self.ends) <= _REQUEST_WORK / 4
        if np.isfinite(each) and each * len(self.rows) * len(self.ends) > _REQUEST_WORK:
            raise InputError(
                f"tighten covers up to {int(_REQUEST_WORK / each)} rows of this model, over all snapshots, but "
                f"{len(self.rows) * len(self.ends)} are asked for. Pick some with nodes and snapshot."
            )
        return bool(np.isfinite(each))


def _read_tolerance(value: Any) -> Tolerance:
    fields = Mapped().check("tolerance", dict(value) if isinstance(value, Mapping) else value)
    try:
        return Tolerance.from_mapping(fields)
    except InputError as error:
        raise InputError(f"In tolerance: {error}") from None
