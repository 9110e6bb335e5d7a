"""A prediction request: the fields of `POST /predict`, checked against a model and its input."""

import copy
from collections.abc import Mapping, Sized
from typing import Any, Self

import numpy as np

from lipcore.certification.certifier import certifier_for
from lipcore.certification.robustness.explain import RANKED
from lipcore.certification.robustness.intervals import TERMS_BUDGET
from lipcore.certification.robustness.linear_relaxation import pass_work, relaxation_work
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Ints
from lipcore.inference.forecast import request_warnings
from lipcore.inference.limits import read_limits
from lipcore.inference.tolerance import AppliedTolerance, Tolerance
from lipcore.inference.window import find_window, has_whole_window
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.models.power_flow import require_power_flow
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
"""Budgets in multiplications: for tightening all nodes of one snapshot by default, and for a whole request."""

_CALL_WORK = 1e5
"""The call overhead of one hop, in multiplications."""


def is_local(matched: MatchedInput) -> bool:
    """Whether a node's prediction needs only its k-hop subgraph. Missing readings are checked on the whole graph."""
    model = matched.model
    per_node = model.readout.per_node and model.nodes is None
    sparse = model.options.svd_rank is None
    return (
        architecture_of(model.options).certifier.feedforward and per_node and sparse and matched.graph.missing is None
    )


class PredictionRequest:
    """A validated request. Creating it builds the graph operator and the certifier, but runs no forward pass."""

    def __init__(self, matched: MatchedInput, fields: Mapping[str, Any]) -> None:
        """`fields` holds fields of `POST /predict`. None is the same as absent."""
        model = matched.model
        graph = matched.graph
        given = {name: value for name, value in fields.items() if value is not None}
        for name in ("outages", "prove"):
            if (value := given.get(name, False)) is not False and not (isinstance(value, Sized) and not len(value)):
                require_power_flow(model, name)
        selected = matched.select_rows(given.get("nodes"))
        is_sorted = (selected[1:] > selected[:-1]).all()
        self.rows = selected
        """Sorted and without repeats, so that each row is computed once."""
        self.places = np.arange(len(selected))
        """`rows[places]` is the order of the request."""
        if not is_sorted:
            self.rows, self.places = np.unique(selected, return_inverse=True)
        forecasts = model.options.task == "forecast"
        self.stacked = graph.x.ndim == 3 and not forecasts and "snapshot" not in given
        """Whether the answer has a leading axis of snapshots."""
        self.ends = np.arange(graph.snapshots)
        """The last snapshot of each input that is run."""
        if not self.stacked:
            matched, end = find_window(matched, given.get("snapshot"), given.get("future"))
            self.ends = np.array([end])
        elif "future" in given:
            raise InputError("future is given, but the model is no forecast. Leave it out.")
        self._is_as_sent = matched.graph is graph
        self.matched = matched
        self.tolerance = read_tolerance(given["tolerance"]) if "tolerance" in given else None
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
        """Warnings about the fields of the request, which do not depend on the readings."""
        self.limits = None
        if "limits" in given:
            self.limits = read_limits(given["limits"], matched, self.rows[self.places], self.warnings)
        self.warnings += request_warnings(model, self.tolerance, self.limits)
        self.coverage = read_coverage(model, given.get("coverage"))
        self.band_scale = given.get("band_scale")
        """Only a feed sets this, to widen or narrow the statistical band of each output."""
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
        """A copy for new readings that reuses the prepared state, or None if more than the readings has changed."""
        old = self.matched.graph
        new = matched.graph
        if not (
            matched.model is self.matched.model
            and (new.edges.hash, new.x.shape, new.node_ids) == (old.edges.hash, old.x.shape, old.node_ids)
            and new.graph_index is old.graph_index
            and new.feature_names == old.feature_names
            and np.array_equal(matched.order, self.matched.order)
            and not self._by_time
            and self._is_as_sent
            and matched.sent_rows is self.matched.sent_rows is None
            and has_whole_window(matched, int(self.ends[0]))
            and (self.neighbourhood is None or is_local(matched))
        ):
            return None
        other = copy.copy(self)
        other.matched = matched
        return other

    def at(self, ends: Ints) -> Self:
        """A copy for the inputs that end at these snapshots of the same graph. Each must have a whole window."""
        other = copy.copy(self)
        other.ends = ends
        return other

    def _find_neighbourhood(self) -> Neighbourhood | None:
        operator = self.certifier.operator
        assert isinstance(operator, SparseOperator) and self.certifier.proof_network is not None
        subgraph = neighbourhood(operator, self.rows, self.certifier.proof_network.total_hops[-1])
        if subgraph is None or (self.explain and subgraph.nodes < RANKED):
            return None
        if self.matched.model.classes or self.tolerance:
            # This passes over the whole graph, so cache it now and not during a prediction.
            operator.row_products(self.certifier.proof_network.total_hops)
        return subgraph

    def _check_work(self, network: LayeredNetwork) -> None:
        model = self.matched.model
        operator = self.operator
        faults = bool(self.tolerance and self.tolerance.faulty)
        terms = min(power_work(operator, network.total_hops, len(self.rows), width=2 * network.outputs), TERMS_BUDGET)
        passes = 3 * (pass_work(network, operator) + _CALL_WORK * (network.total_hops[-1] + 4))
        snapshot_work = (passes + (faults + self.explain) * terms) * (1 + len(model.classes or ()))
        if snapshot_work * len(self.ends) > _REQUEST_WORK:
            limit = max(int(_REQUEST_WORK / snapshot_work), 1)
            raise InputError(
                f"With this question, one request covers up to {limit} snapshot(s), but "
                f"the input has {len(self.ends)}. Pick one with snapshot, or send fewer."
            )

    def _read_tighten(self, tighten: bool | None) -> bool:
        """Whether to use linear relaxation. The default ignores `nodes`, so selecting rows never changes intervals."""
        model = self.matched.model
        graph = self.matched.graph
        if self.tolerance is None or tighten is False or (tighten is None and model.options.task == "forecast"):
            return False
        assert self.certifier.proof_network is not None
        row_work = relaxation_work(self.certifier.proof_network, self.operator if tighten else self.operator.whole)
        if tighten is None:
            snapshot_work = row_work * graph.nodes
            return snapshot_work <= _DEFAULT_TIGHTEN_WORK and snapshot_work * len(self.ends) <= _REQUEST_WORK / 4
        if np.isfinite(row_work) and row_work * len(self.rows) * len(self.ends) > _REQUEST_WORK:
            raise InputError(
                f"tighten covers up to {int(_REQUEST_WORK / row_work)} rows of this model, over all snapshots, but "
                f"{len(self.rows) * len(self.ends)} are asked for. Pick some with nodes and snapshot."
            )
        return bool(np.isfinite(row_work))


def read_coverage(model: Model, coverage: object) -> float | None:
    band = model.error_band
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


def read_tolerance(value: Any) -> Tolerance:
    fields = OBJECT.check("tolerance", dict(value) if isinstance(value, Mapping) else value)
    try:
        return Tolerance.from_mapping(fields)
    except InputError as error:
        raise InputError(f"In tolerance: {error}") from None
