"""What an operator must know of a feed at a glance, and the events that lead from one such state to the next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lipcore.graph.arrays import Array, Bools
from lipcore.inference.result import Prediction

VERDICTS = ("within", "undecided", "outside")
"""From best to worst."""


Verdicts = dict[str, dict[str, str]]


def worst_verdicts(
    prediction: Prediction | None, sensors: Sequence[str], is_doubtful: Bools | bool = False
) -> Verdicts:
    """Of each node and each branch that has a limit. Alerts rest on these, so a doubtful `within` is `undecided`."""
    verdicts: Verdicts = {"node": {}, "branch": {}}
    if prediction and prediction.verdict is not None and (limits := prediction.limits) is not None:
        judged = np.asarray((np.isfinite(limits.min) | np.isfinite(limits.max)).any(axis=1))
        verdicts["node"] = _worst(sensors, prediction.verdict, judged, is_doubtful)
    if prediction and (branches := prediction.branches) is not None:
        verdicts["branch"] = _worst(branches.ids, branches.verdict[:, None], np.isfinite(branches.rating), is_doubtful)
    return verdicts


def glance(prediction: Prediction | None, verdicts: Verdicts, silent: list[str], stuck: list[str]) -> dict[str, Any]:
    """`sensors` has the state of each sensor that is not ok."""
    states = dict.fromkeys(map(str, prediction.suspects or () if prediction else ()), "suspect")
    return {
        "verdicts": verdicts,
        "sensors": states | dict.fromkeys(stuck, "stuck") | dict.fromkeys(silent, "silent"),
        "input": "none" if prediction is None else "unfamiliar" if prediction.unfamiliar else "familiar",
    }


def _worst(names: Sequence[str], verdicts: Array, judged: Array, is_doubtful: Bools | bool) -> dict[str, str]:
    ranks = np.maximum((verdicts == "undecided").any(axis=1) | is_doubtful, 2 * (verdicts == "outside").any(axis=1))
    rows = zip(names, ranks.tolist(), judged.tolist(), strict=True)
    return {name: VERDICTS[rank] for name, rank, has_limit in rows if has_limit}


def events_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The kind and the content of each."""
    if old["input"] != new["input"]:
        yield "input", {"from": old["input"], "to": new["input"]}
    verdicts = [_changes(kind, old["verdicts"][kind], now, None) for kind, now in new["verdicts"].items()]
    if changes := [change for some in verdicts for change in some]:
        yield "verdict", {"changes": changes}
    if changes := _changes("node", old["sensors"], new["sensors"], "ok"):
        yield "sensor", {"changes": changes}


def _changes(kind: str, old: Mapping[str, str], new: Mapping[str, str], default: str | None) -> list[dict[str, Any]]:
    if old == new:
        return []
    pairs = {name: (old.get(name, default), new.get(name, default)) for name in {**new, **old}}
    return [{kind: name, "from": before, "to": after} for name, (before, after) in pairs.items() if before != after]
