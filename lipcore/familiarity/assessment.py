"""The test of a request's input, with its result as a prediction reports it."""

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

_MOST_LISTED = 50
_MOST_IN_WARNING = 5
_BATCH_ENTRIES = 2**15

_REMEMBERED_FROM = 2**15
"""The readings in one snapshot from which a result is kept, so that a stored graph is tested only once."""


@dataclass(frozen=True, eq=False)
class Assessment:
    inputs: int = 1
    """How many inputs were tested: the snapshots of the answer, or one."""
    findings: dict[int, Finding] = field(default_factory=dict)
    """By position among the inputs, for those that are unfamiliar or have an odd node."""
    warnings: tuple[str, ...] = ()

    def flags(self) -> list[bool]:
        """Whether each input is unfamiliar."""
        return [place in self.findings and self.findings[place].unfamiliar for place in range(self.inputs)]

    def named_nodes(self, matched: MatchedInput) -> list[NodeNames]:
        """For each input: ids where the graph has them, and otherwise positions as the caller sent them."""
        return [
            _names(matched, self.findings[place].nodes[:_MOST_LISTED]) if place in self.findings else []
            for place in range(self.inputs)
        ]

    def doubtful_rows(self, matched: MatchedInput, rows: Ints) -> Bools:
        """[inputs, rows]: all rows of an unfamiliar or wild input, and otherwise those of an odd node or its graph."""
        doubtful = np.zeros((self.inputs, len(rows)), bool)
        for place, finding in self.findings.items():
            odd = matched.model.readout.rows_of(finding.nodes, matched.graph)
            doubtful[place] = finding.unfamiliar or finding.wild or np.isin(rows, odd)
        return doubtful


_ORDINARY = Assessment()


def assess(matched: MatchedInput, ends: Ints) -> Assessment | None:
    """Tests the inputs that end at a run of consecutive snapshots. None if the model has no input profile."""
    profile = matched.model.input_profile
    graph = matched.graph
    if profile is None:
        return None
    run = range(ends[0], ends[-1] + 1)
    if graph.nodes * graph.features < _REMEMBERED_FROM or matched.order is not graph.positions:
        return _assess(profile, matched, run)
    return memoize(graph, ("assessment", run), lambda: _assess(profile, matched, run), partner=profile)


def assess_together(requests: Sequence[MatchedInput], end: int) -> Sequence[Assessment | None]:
    """What `assess` gives for each of some requests to one model, with one screen for them all."""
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
    """[steps, N, F]: one snapshot, or a forecast's window."""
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
    examined = ((place, _examine(profile, matched, ends[place])) for place in suspects)
    findings = {place: finding for place, finding in examined if finding.unfamiliar or len(finding.nodes)}
    return Assessment(len(ends), findings, _warnings(profile, matched, ends, findings))


def _examine(profile: InputProfile, matched: MatchedInput, end: int) -> Finding:
    """Nodes that are equally odd are named in the order of their ids, whatever the order of the rows."""
    ids = matched.graph.node_ids
    if ids is None or matched.model.node_ids is not None or profile.nodes is not None:
        return examine(profile, _input(matched, end))
    order = np.argsort(ids)
    finding = examine(profile, _input(matched, end)[:, order])
    return replace(finding, nodes=order[finding.nodes])


def _warnings(
    profile: InputProfile, matched: MatchedInput, ends: range, findings: dict[int, Finding]
) -> tuple[str, ...]:
    """At most one about unfamiliar inputs and one about odd nodes, however many snapshots there are."""
    warnings = []
    if unfamiliar := [place for place, finding in findings.items() if finding.unfamiliar]:
        finding = findings[unfamiliar[0]]
        x = _input(matched, ends[unfamiliar[0]])
        if finding.wild:
            cause = f"{_odd_reading(profile, matched, x, finding.nodes[0])}, which puts every output in doubt."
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
    if ordinary := [place for place, finding in findings.items() if not finding.unfamiliar]:
        nodes = np.array(list(dict.fromkeys(node for place in ordinary for node in findings[place].nodes.tolist())))
        listed = ", ".join(map(show, _names(matched, nodes[:_MOST_IN_WARNING])))
        others = " and others" if len(nodes) > _MOST_IN_WARNING else ""
        when = f" in {len(ordinary)} of {len(ends)} snapshots" if len(ends) > 1 else ""
        example = _odd_reading(profile, matched, _input(matched, ends[ordinary[0]]), nodes[0])
        reach = "all answers" if any(findings[place].wild for place in ordinary) else "the answers at and near them"
        warnings.append(
            f"{len(nodes)} node(s) have odd readings{when}, though the rest of the input is ordinary: "
            f"{listed}{others}. For example, {example}. Check those sensors: {reach} may be wrong."
        )
    return tuple(warnings)


def _odd_reading(profile: InputProfile, matched: MatchedInput, x: Array, node: int) -> str:
    """Describes the node's reading that is farthest from its training mean."""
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
