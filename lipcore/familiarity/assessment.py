"""Runs out-of-distribution detection on a request's input, and words the result for the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lipcore.cache import memoize
from lipcore.errors import show
from lipcore.familiarity.causes import likely_cause
from lipcore.familiarity.detection import examine, screen
from lipcore.familiarity.finding import Finding
from lipcore.familiarity.readings import Readings
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.models.input_profile import InputProfile
from lipcore.models.matching import MatchedInput

NodeNames = list[str] | list[int]

_MAX_LISTED = 50
_MAX_IN_WARNING = 5
_BATCH_ENTRIES = 2**15

_MIN_CACHED_READINGS = 2**15
"""The result is cached for snapshots with at least this many readings, so a large stored graph is tested once."""


@dataclass(frozen=True, eq=False)
class Assessment:
    inputs: int = 1
    """The number of inputs that were tested: one for each snapshot of the prediction."""
    findings: dict[int, Finding] = field(default_factory=dict)
    """By input index, for the inputs that are unfamiliar or have an outlier node."""
    warnings: tuple[str, ...] = ()

    def flags(self) -> list[bool]:
        """Return whether each input is unfamiliar."""
        return [index in self.findings and self.findings[index].unfamiliar for index in range(self.inputs)]

    def named_nodes(self, matched: MatchedInput) -> list[NodeNames]:
        """Return each input's flagged nodes: their ids, or else their positions as the caller sent them."""
        return [
            _names(matched, self.findings[index].nodes[:_MAX_LISTED]) if index in self.findings else []
            for index in range(self.inputs)
        ]

    def doubtful_rows(self, matched: MatchedInput, rows: Ints) -> Bools:
        """Return a mask [inputs, rows] of the outputs that should not be trusted.

        It covers every row of an input that is unfamiliar or has an extreme outlier. Otherwise it covers the rows of
        the outlier nodes, or of their graphs.
        """
        doubtful = np.zeros((self.inputs, len(rows)), bool)
        for index, finding in self.findings.items():
            outlier_rows = matched.model.readout.rows_of(finding.nodes, matched.graph)
            doubtful[index] = finding.unfamiliar or finding.extreme or np.isin(rows, outlier_rows)
        return doubtful


_ORDINARY = Assessment()


def assess(matched: MatchedInput, ends: Ints) -> Assessment | None:
    """Test the inputs that end at the consecutive snapshots `ends`. Return None if the model has no input profile."""
    profile = matched.model.input_profile
    graph = matched.graph
    if profile is None:
        return None
    run = range(ends[0], ends[-1] + 1)
    if graph.nodes * graph.features < _MIN_CACHED_READINGS or matched.order is not graph.positions:
        return _assess(profile, matched, run)
    return memoize(graph, ("assessment", run), lambda: _assess(profile, matched, run), partner=profile)


def assess_together(requests: Sequence[MatchedInput], end: int) -> Sequence[Assessment | None]:
    """Do what `assess` does for a batch of requests to one model, with a single screening pass."""
    profile = requests[0].model.input_profile
    if profile is None:
        return [None] * len(requests)
    passed = screen(profile, np.concatenate([_input(matched, end) for matched in requests]))
    cleared = np.asarray(passed.reshape(len(requests), -1).all(axis=1))
    return [
        _ORDINARY if clear else _assess(profile, matched, range(end, end + 1))
        for matched, clear in zip(requests, cleared, strict=True)
    ]


def _input(matched: MatchedInput, end: int) -> Array:
    """Return the input [steps, N, F] that ends at snapshot `end`: one snapshot, or a forecast's window."""
    window = matched.model.options.window or 1
    return Readings(matched.graph, matched.columns).snapshots(slice(end + 1 - window, end + 1))


def _assess(profile: InputProfile, matched: MatchedInput, ends: range) -> Assessment:
    if len(ends) == 1:
        if screen(profile, _input(matched, ends[0])).all():
            return _ORDINARY
        suspects = [0]
    else:
        readings = Readings(matched.graph, matched.columns)
        step = max(_BATCH_ENTRIES // (matched.graph.nodes * matched.graph.features), 1)
        runs = (slice(start, min(start + step, ends.stop)) for start in ends[::step])
        passed = np.concatenate([screen(profile, readings.snapshots(run)) for run in runs])
        suspects = np.flatnonzero(~passed).tolist()
    examined = ((index, _examine(profile, matched, ends[index])) for index in suspects)
    findings = {index: finding for index, finding in examined if finding.unfamiliar or len(finding.nodes)}
    return Assessment(len(ends), findings, _warnings(profile, matched, ends, findings))


def _examine(profile: InputProfile, matched: MatchedInput, end: int) -> Finding:
    """Examine one input. Ties between nodes are broken by id, so the result does not depend on the row order."""
    ids = matched.graph.node_ids
    if ids is None or matched.model.node_ids is not None or profile.nodes is not None:
        return examine(profile, _input(matched, end))
    order = np.argsort(ids)
    finding = examine(profile, _input(matched, end)[:, order])
    return replace(finding, nodes=order[finding.nodes])


def _warnings(
    profile: InputProfile, matched: MatchedInput, ends: range, findings: dict[int, Finding]
) -> tuple[str, ...]:
    """Return at most one warning about unfamiliar inputs and one about outlier nodes, for all snapshots."""
    warnings = []
    if unfamiliar := [index for index, finding in findings.items() if finding.unfamiliar]:
        finding = findings[unfamiliar[0]]
        x = _input(matched, ends[unfamiliar[0]])
        if finding.extreme:
            cause = f"{_describe_outlier(profile, matched, x, finding.nodes[0])}, which puts every output in doubt."
        else:
            cause = likely_cause(profile, x, finding, matched.model.feature_names)
        opening = "The input is unlike the training data:"
        if len(ends) > 1:
            opening = f"{len(unfamiliar)} of {len(ends)} snapshots are unlike the training data. In snapshot "
            opening += f"{ends[unfamiliar[0]]},"
        warnings.append(
            f"{opening} {cause} The model's accuracy on such input is unknown, so check the readings before you act "
            "on the answer."
        )
    if ordinary := [index for index, finding in findings.items() if not finding.unfamiliar]:
        nodes = np.array(list(dict.fromkeys(node for index in ordinary for node in findings[index].nodes.tolist())))
        listed = ", ".join(map(show, _names(matched, nodes[:_MAX_IN_WARNING])))
        others = " and others" if len(nodes) > _MAX_IN_WARNING else ""
        when = f" in {len(ordinary)} of {len(ends)} snapshots" if len(ends) > 1 else ""
        example = _describe_outlier(profile, matched, _input(matched, ends[ordinary[0]]), nodes[0])
        reach = "all answers" if any(findings[index].extreme for index in ordinary) else "the answers at and near them"
        warnings.append(
            f"{len(nodes)} node(s) have odd readings{when}, though the rest of the input is ordinary: "
            f"{listed}{others}. For example, {example}. Check those sensors: {reach} may be wrong."
        )
    return tuple(warnings)


def _describe_outlier(profile: InputProfile, matched: MatchedInput, x: Array, node: int) -> str:
    """Describe the node's reading that is farthest from its training mean."""
    nodes = profile.nodes
    mean = profile.features.mean if nodes is None else nodes.mean[node]
    spread = profile.features.deviation if nodes is None else nodes.noise[node]
    distances = np.abs(x[:, node].astype(np.float64) - mean) / spread
    step, feature = divmod(int(np.nanargmax(distances)), len(mean))
    names = matched.model.feature_names
    which = f" for {show(names[feature])}" if names else f" for feature {feature}" if len(mean) > 1 else ""
    return (
        f"node {show(_names(matched, np.array([node]))[0])} reads {x[step, node, feature]:.6g}{which}, against a "
        f"training mean of {mean[feature]:.4g}"
    )


def _names(matched: MatchedInput, nodes: Ints) -> NodeNames:
    ids = matched.graph.node_ids
    if ids is None:
        return [int(position) for position in matched.as_sent(nodes)]
    return [ids[node] for node in nodes]
