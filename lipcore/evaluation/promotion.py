"""Whether a new model answers the same requests as the current one, and whether it scores better."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from lipcore.errors import InputError, show
from lipcore.evaluation.outage_scores import outage_metrics
from lipcore.evaluation.request import plan_evaluation
from lipcore.evaluation.run import score_contenders
from lipcore.evaluation.scores import Figures
from lipcore.graph.graph import Graph
from lipcore.inference.request import DEFAULT_COVERAGE
from lipcore.models.model import Model
from lipcore.models.power_flow import is_power_flow
from lipcore.registry import architecture_of

_BAND = "has a band of coverage"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    is_better: bool
    reason: str
    labels: int = 0
    """How many were compared."""
    current: Figures | None = None
    """With `new`: the `metrics` of a back-test on those labels."""
    new: Figures | None = None


def request_changes(current: Model, current_data: Graph | None, new: Model, new_data: Graph | None) -> list[str]:
    """How the requests or the answers differ, in phrases. A model's data is the graph that new readings are put on."""
    before = _interface(current, current_data)
    after = _interface(new, new_data)
    shared = ["task"] if before["task"] != after["task"] else [name for name in before if name in after]
    changes = [_change(name, before[name], after[name]) for name in shared if before[name] != after[name]]
    if before["task"] != after["task"]:
        return changes
    if new.network.has_linear_path and current_data and new_data and current_data.edges.hash != new_data.edges.hash:
        changes.append("the edges that it accepts changed")
    still_offered = _offers(new)
    return changes + [f"it no longer {offer}" for offer in _offers(current) if offer not in still_offered]


def is_blocking(change: str) -> bool:
    """A band of a higher coverage takes more validation data, so training on a few recent days often loses one."""
    return not change.startswith(f"it no longer {_BAND}") or change.endswith(f" {DEFAULT_COVERAGE}")


def _interface(model: Model, data: Graph | None) -> dict[str, Any]:
    """What a request has to match, and what shapes an answer."""
    layout = model.layout
    options = model.options
    features = model.feature_names or (data.feature_names if data and data.features == layout.features else None)

    def named(columns: tuple[int, ...]) -> list[int | str]:
        return [features[column] if features else column for column in columns if column < layout.features]

    interface: dict[str, Any] = {
        "task": options.task,
        "features": list(features) if features else layout.features,
        "edge attributes": model.network.edge_inputs,
        "trusted features": named(model.network.trusted),
        "grid": model.case and model.case.hash[:12],
    }
    if model.readout.per_node and (data or model.nodes):
        ids = model.node_ids or (data.node_ids if data else None)
        interface["nodes"] = list(ids) if ids else model.nodes or (data and data.nodes)
    if options.task == "forecast":
        interface["window"] = layout.window
        interface["horizon"] = options.horizon
        interface["target"] = named((model.target_feature,))[0]
        interface["known features"] = named(layout.known)
        interface["step in seconds"] = model.clock and model.clock.step
    elif model.classes:
        interface["classes"] = list(model.classes)
    else:
        interface["targets"] = list(model.output_names) if model.output_names else len(model.output_units.scale)
    return interface


def _offers(model: Model) -> list[str]:
    """What a request may rely on. To gain one of these breaks no caller."""
    offers = {
        "has a certificate": architecture_of(model.options).certifier.certifies,
        "fills in missing readings": model.imputer is not None,
        "takes graphs with other nodes": model.nodes is None,
        **{f"{_BAND} {level}": True for level in (model.error_band.factors if model.error_band else ())},
    }
    return [offer for offer, is_offered in offers.items() if is_offered]


def _change(name: str, before: Any, after: Any) -> str:
    if not (isinstance(before, list) and isinstance(after, list)):
        return f"the {name} changed from {show(before)} to {show(after)}"
    old = set(before)
    new = set(after)
    sides = {"gained": [one for one in after if one not in old], "lost": [one for one in before if one not in new]}
    return f"the {name} " + (
        " and ".join(f"{verb} {show(side)}" for verb, side in sides.items() if side) or "changed order"
    )


def compare(current: Model, new: Model, graph: Graph, device: torch.device) -> Comparison:
    """On the labels of `graph` that neither model has seen. The two must have no blocking `request_changes`.

    Better means a higher accuracy or a lower RMSE. Targets may differ in their units, so then no target may be worse.
    """
    try:
        metrics = (
            outage_metrics([current, new], graph)
            if is_power_flow(new)
            else _unseen_metrics(current, new, graph, device)
        )
    except InputError as error:
        return Comparison(is_better=False, reason=f"The versions cannot be compared. {error}")
    before, after = metrics
    if new.classes:
        pairs = {"accuracy": (before["accuracy"], after["accuracy"])}
    elif new.options.task == "forecast" or len(after["per_output"]) == 1:
        pairs = {"RMSE": (before["rmse"], after["rmse"])}
    else:
        outputs = enumerate(zip(before["per_output"], after["per_output"], strict=True))
        pairs = {
            f"RMSE of {old['name'] or place}": (old["rmse"], now["rmse"])
            for place, (old, now) in outputs
            if old["labels"]
        }
    if any(None in pair for pair in pairs.values()):
        return Comparison(is_better=False, reason="The errors of a version overflow, so the two cannot be compared.")
    gains = [now - old if new.classes else old - now for old, now in pairs.values()]
    is_better = min(gains) >= 0 and max(gains) > 0
    figures = ", and ".join(f"its {name} is {now:.5g} against {old:.5g}" for name, (old, now) in pairs.items())
    count = after["labels"]
    outcome = "better" if is_better else "not better"
    reason = f"On {count:,} labels that neither version has seen, the new one is {outcome}: {figures}."
    return Comparison(is_better=is_better, reason=reason, labels=count, current=before, new=after)


def _unseen_metrics(current: Model, new: Model, graph: Graph, device: torch.device) -> list[Figures]:
    plan = plan_evaluation([current, new], ["The current version", "The new version"], graph, {})
    labels = plan.labels.only(~(plan.contenders[0].seen[1] | plan.contenders[1].seen[1]))
    if not len(labels.ends):
        raise InputError(
            "The data set has no label that both are known not to have seen. Train on data with node ids and "
            "timestamps that ends later."
        )
    tallies = score_contenders(replace(plan, labels=labels), plan.contenders, device)
    return [tally.scores("", labels.rows[:0]).metrics for tally in tallies]
