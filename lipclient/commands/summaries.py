"""Data sets, models and certificates in plain words."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lipclient.commands.output import columns_of, number, table

if TYPE_CHECKING:
    from lipclient.answers import Certificate, Dataset, Trained

_BASELINES = {
    "persistence": "repeating the last value",
    "node_mean": "each node's usual value",
    "ridge": "a linear fit",
}
_MOST_COLUMNS = 8
_WIDTH = 100


def wrapped(*paragraphs: str) -> Iterator[str]:
    for paragraph in paragraphs:
        yield from textwrap.wrap(paragraph, _WIDTH, break_on_hyphens=False) or [""]


def describe_dataset(data: "Dataset") -> Iterator[str]:
    counts = {"node": data.nodes, "one-way edge" if data.directed else "edge": data.edges, "feature": data.features}
    counts |= {word: count for word, count in (("snapshot", data.snapshots), ("graph", data.graphs)) if count > 1}
    yield f"Data set {data.id}: " + ", ".join(f"{n:,} {word}{'s' * (n != 1)}" for word, n in counts.items()) + "."
    if data.time:
        step = f", every {data.time.step_seconds:g} s" if data.time.step_seconds else ""
        yield f"  Times: {data.time.start} to {data.time.end}{step}"
    for role, columns in (("Reading", data.feature_ranges), ("Target", data.target_ranges)):
        for column in columns if columns and len(columns) <= _MOST_COLUMNS else ():
            span = "none" if column.min is None or column.max is None else f"{column.min:g} to {column.max:g}"
            gaps = f", {column.missing:,} missing" if column.missing else ""
            yield f"  {role}{f' {column.name}' if column.name else 's'}: {span}{gaps}"
    if data.classes:
        yield f"  Classes: {', '.join(map(str, data.classes[:20]))}{', …' * (len(data.classes) > 20)}"


def describe_model(model: "Trained", identifier: str) -> Iterator[str]:
    options = model.options
    task = str(options.get("task")).replace("_", " ")
    steps = f" of {options['horizon']} step(s) from the last {options['window']}" if options.get("window") else ""
    yield f"Model {f'{model.name}:{model.version} ' if model.name else ''}{identifier}: {task}{steps}."
    yield from wrapped(_bound(model.lipschitz_bound, options.get("input_scale"), options.get("output_scale")))
    part = next((part for part in ("test", "validation", "train") if model.metrics.get(part)), None)
    if part:
        scored = {"this model": model.metrics, **{_BASELINES.get(k, k): one for k, one in model.baselines.items()}}
        rows = [{f"on {part} data": name, **_scores(one.get(part) or {})} for name, one in scored.items()]
        yield from ("", *table(columns_of(rows)).splitlines())
    yield from _advice(model)
    if model.name and model.current is False:
        remedy = f"lipserve models promote {model.name}:{model.version}"
        yield from ("", f"{model.name} alone means another version. To change that: {remedy}")


def _advice(model: "Trained") -> Iterator[str]:
    """By the validation data, so that following it does not tune on the test data."""

    def error(metrics: dict[str, Any]) -> float | None:
        scores = metrics.get("validation") or {}
        found: float | None = 1 - scores["accuracy"] if "accuracy" in scores else scores.get("rmse")
        return found

    own = error(model.metrics)
    options = model.options
    better = [
        k for k, one in model.baselines.items() if own and (other := error(one)) is not None and other < 0.95 * own
    ]
    if better:
        tries = {
            "--architecture sage, which weighs a node apart from its neighbours": options.get("architecture") == "gcn",
            "--input-scale standard, if the features have different units": options.get("input_scale") == "raw",
            "a larger --bound": model.lipschitz_bound is not None,
            "more --epochs": True,
        }
        listed = "; or ".join(text for text, fits in tries.items() if fits)
        yield from wrapped(
            "", f"On validation data, {_BASELINES.get(better[-1], better[-1])} does better. Try {listed}."
        )


def _scores(metrics: dict[str, Any]) -> dict[str, Any]:
    if "accuracy" in metrics:
        return {"accuracy": metrics["accuracy"]}
    outputs = metrics.get("per_output") or []
    if 1 < len(outputs) <= _MOST_COLUMNS:
        return {f"RMSE {one['name'] or place}": one["rmse"] for place, one in enumerate(outputs)}
    return {"RMSE": metrics.get("rmse"), "mean error": metrics.get("mae")}


def _bound(bound: float | None, *scales: object) -> str:
    if bound is None:
        return "It has no certificate."
    scaled = any(scale not in (None, "raw") and set(scale) != {1} for scale in scales)  # type: ignore[call-overload]
    return (
        f"Proven: errors in the readings move the outputs by at most {number(bound, 'lipschitz_bound')} times "
        "their own size. A size is the root of the sum of squares over all nodes, in "
        f"{'scaled' if scaled else 'your own'} units."
    )


def describe_certificate(certificate: "Certificate") -> Iterator[str]:
    yield from (f"Certificate of {certificate.model}", "")
    yield from wrapped(_bound(certificate.lipschitz_bound, certificate.input_scale, certificate.output_scale))
    if certificate.attained is not None and certificate.lipschitz_bound is not None:
        yield f"Some errors do move them {number(certificate.attained, 'lower')} times, so no proof can go below that."
    for side, scale in (("input", certificate.input_scale), ("output", certificate.output_scale)):
        if set(scale) != {1}:
            sizes = ", ".join(map(number, scale[:_MOST_COLUMNS])) + ", …" * (len(scale) > _MOST_COLUMNS)
            yield f"One scaled unit of each {side} is {sizes} of your own."
    yield from wrapped("", f"In full: {certificate.statement}", "")
    yield f"SHA-256 of the weights: {certificate.weights_sha256}"
