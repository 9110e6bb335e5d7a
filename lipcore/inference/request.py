"""A prediction request: the fields of `POST /predict`, checked against a model and its input."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from lipcore.certification.certifier import certifier_for
from lipcore.certification.robustness.explain import RANKED
from lipcore.certification.robustness.intervals import TERMS_BUDGET
from lipcore.certification.robustness.linear_relaxation import pass_work, relaxation_work
from lipcore.errors import InputError, show
from lipcore.inference.limits import read_limits
from lipcore.inference.tolerance import AppliedTolerance, Tolerance
from lipcore.models.matching import MatchedInput
from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.base import Operator
from lipcore.operators.neighbourhood import Neighbourhood, neighbourhood
from lipcore.operators.powers import power_work
from lipcore.operators.sparse import SparseOperator
from lipcore.options.validation import FLAG, OBJECT, Validator
from lipcore.registry import architecture_of

DEFAULT_COVERAGE = 0.9

_OPTIONAL_FLAG = Validator(bool | None)

_DEFAULT_TIGHTEN_WORK = 2e9
_REQUEST_WORK = 2e11
"""In multiplications: for all nodes of one snapshot, and for one request."""

_CALL_WORK = 1e5
"""What the calls of one hop cost, however small the graph."""


def is_local(matched: MatchedInput) -> bool:
    """Whether a node's answer depends on its k-hop neighbourhood alone. A missing reading anywhere is reported."""
    model = matched.model
    per_node = model.readout.per_node and model.nodes is None
    sparse = model.options.svd_rank is None
    return (
        architecture_of(model.options).certifier.feedforward and per_node and sparse and matched.graph.missing is None
    )


class PredictionRequest:
    """Making one builds the graph's operator and proves the model's bound. It runs nothing on the readings."""

    def __init__(self, matched: MatchedInput, asked: Mapping[str, Any]) -> None:
        """`asked` holds fields of `POST /predict`. None is the same as absent."""
        model = matched.model
        graph = matched.graph
        given = {name: value for name, value in asked.items() if value is not None}
        self.matched = matched
        picked = matched.select_rows(given.get("nodes"))
        rising = (picked[1:] > picked[:-1]).all()
        self.rows, self.places = (picked, np.arange(len(picked))) if rising else np.unique(picked, return_inverse=True)
        """Each node is computed once, and `places` lays them out as they were asked for."""
        forecasts = model.options.task == "forecast"
        self.stacked = graph.x.ndim == 3 and not forecasts and "snapshot" not in given
        """Whether the answer has a leading axis of snapshots."""
        self.ends = np.arange(graph.snapshots)
        """The last snapshot of each input that is run."""
        if not self.stacked:
            self.ends = np.array([matched.find_snapshot(given.get("snapshot", -1))])
            matched.check_window(int(self.ends[0]))
        self.tolerance = _read_tolerance(given["tolerance"]) if "tolerance" in given else None
        self.applied_tolerance = AppliedTolerance(self.tolerance, matched)
        self.explain: bool = FLAG.check("explain", given.get("explain", False))
        self.certifier = certifier_for(model, graph)
        self.bound = self.certifier.bound
        if (reason := self.certifier.reason) and (self.tolerance or self.explain):
            raise InputError(f"tolerance and explain need a certificate, and this model has none: {reason}.")
        if "limits" in given and self.tolerance is None:
            raise InputError(
                "limits needs tolerance, which says how wrong the readings may be. "
                'For exact ones, send {"absolute": 0}.'
            )
        self.warnings = list(self.applied_tolerance.warnings)
        """About the fields of the request, and so the same for all readings."""
        self.limits = None
        if "limits" in given:
            self.limits = read_limits(given["limits"], matched, self.rows[self.places], self.warnings)
        self.coverage = self._read_coverage(given.get("coverage"))
        self.neighbourhood = self._find_neighbourhood() if "nodes" in given and is_local(matched) else None
        """The subgraph that is computed, if it is less than the whole."""
        self.operator_rows = np.searchsorted(self.neighbourhood.members, self.rows) if self.neighbourhood else self.rows
        ids = model.readout.row_ids(graph)
        self.node_ids = ids and tuple(map(ids.__getitem__, self.rows[self.places].tolist()))
        self._by_time = isinstance(given.get("snapshot"), str)
        self.tighten = self._read_tighten(_OPTIONAL_FLAG.check("tighten", given.get("tighten")))
        if given.get("tighten") and not self.tighten:
            reason = (
                "this model's activation or operator does not allow it" if self.tolerance else "there is no tolerance"
            )
            self.warnings.append(f"tighten has no effect, since {reason}.")
        if len(self.ends) > 1 and (self.tolerance or self.explain) and self.certifier.proof_network:
            self._check_work(self.certifier.proof_network)

    @property
    def operator(self) -> Operator:
        return self.neighbourhood or self.certifier.operator

    @property
    def runs_in_batches(self) -> bool:
        """Whether many inputs go through one forward pass. For intervals, every input must have the same errors."""
        if self.matched.model.classes or self.explain or self.certifier.iterates:
            return False
        same_errors = self.applied_tolerance.is_fixed and self.matched.graph.missing is None
        return self.tolerance is None or (same_errors and not self.tighten)

    @property
    def can_share_a_batch(self) -> bool:
        """Whether it can run in one batch with other requests that come from its `with_input`."""
        return self.runs_in_batches and not self.stacked and self.matched.graph.missing is None

    def with_input(self, matched: MatchedInput) -> Self | None:
        """The same request for other readings, with all that it has prepared. None if more than they differ."""
        ours = self.matched.graph
        theirs = matched.graph
        if not (
            matched.model is self.matched.model
            and (theirs.edges.hash, theirs.x.shape, theirs.node_ids) == (ours.edges.hash, ours.x.shape, ours.node_ids)
            and theirs.graph_index is ours.graph_index
            and theirs.feature_names == ours.feature_names
            and np.array_equal(matched.order, self.matched.order)
            and not self._by_time
            and (self.neighbourhood is None or is_local(matched))
        ):
            return None
        if not self.stacked:
            matched.check_window(int(self.ends[0]))
        other = copy.copy(self)
        other.matched = matched
        return other

    def _find_neighbourhood(self) -> Neighbourhood | None:
        operator = self.certifier.operator
        assert isinstance(operator, SparseOperator) and self.certifier.proof_network is not None
        part = neighbourhood(operator, self.rows, self.certifier.proof_network.total_hops[-1])
        if part is None or (self.explain and part.nodes < RANKED):
            return None
        if self.matched.model.classes or self.tolerance:
            operator.row_products(
                self.certifier.proof_network.total_hops
            )  # The last step that passes over the whole graph.
        return part

    def _check_work(self, network: LayeredNetwork) -> None:
        model = self.matched.model
        operator = self.operator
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
        model = self.matched.model
        graph = self.matched.graph
        if self.tolerance is None or tighten is False or (tighten is None and model.options.task == "forecast"):
            return False
        assert self.certifier.proof_network is not None
        each = relaxation_work(self.certifier.proof_network, self.operator if tighten else self.operator.whole)
        if tighten is None:
            return (
                each * graph.nodes <= _DEFAULT_TIGHTEN_WORK and each * graph.nodes * len(self.ends) <= _REQUEST_WORK / 4
            )
        if np.isfinite(each) and each * len(self.rows) * len(self.ends) > _REQUEST_WORK:
            raise InputError(
                f"tighten covers up to {int(_REQUEST_WORK / each)} rows of this model, over all snapshots, but "
                f"{len(self.rows) * len(self.ends)} are asked for. Pick some with nodes and snapshot."
            )
        return bool(np.isfinite(each))


def _read_tolerance(value: Any) -> Tolerance:
    fields = OBJECT.check("tolerance", dict(value) if isinstance(value, Mapping) else value)
    try:
        return Tolerance.from_mapping(fields)
    except InputError as error:
        raise InputError(f"In tolerance: {error}") from None
