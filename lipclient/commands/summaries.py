"""Describes data sets, models and certificates in prose, for the terminal."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lipclient.commands.output import columns_of, format_number, table

if TYPE_CHECKING:
    from lipclient.answers import Certificate, Dataset, GraphSummary, Preview, Trained

_BASELINES = {
    "persistence": "repeating the last value",
    "node_mean": "each node's usual value",
    "ridge": "a linear fit",
    "linear_path": "the linear path alone",
    "dc_power_flow": "a DC power flow",
}
_MAX_COLUMNS = 8
_MAX_CLASSES = 20
_WIDTH = 100


def wrapped(*paragraphs: str) -> Iterator[str]:
    for paragraph in paragraphs:
        yield from textwrap.wrap(paragraph, _WIDTH, break_on_hyphens=False) or [""]


def _first_few(texts: list[str], limit: int) -> str:
    return ", ".join(texts if len(texts) <= limit else [*texts[:limit], "…"])


def describe_dataset(data: "Dataset") -> Iterator[str]:
    return _describe_graph(data, f"Data set {f'{data.name} ' if data.name else ''}{data.id}")


def describe_preview(preview: "Preview") -> Iterator[str]:
    if preview.summary:
        yield from _describe_graph(preview.summary, "Read, and not stored")
    for part in (preview.readings, preview.edges):
        if part and part.rows:
            # A sensor may be called "time", so a space keeps equal headings apart.
            names = [name + " " * part.columns[:column].count(name) for column, name in enumerate(part.columns)]
            yield from ("", *table(columns_of(dict(zip(names, row, strict=True)) for row in part.rows)).splitlines())


def _describe_graph(data: "GraphSummary", title: str) -> Iterator[str]:
    counts = {"node": data.nodes, "one-way edge" if data.directed else "edge": data.edges, "feature": data.features}
    if data.snapshots > 1:
        counts["snapshot"] = data.snapshots
    if data.graphs > 1:
        counts["graph"] = data.graphs
    sizes = ", ".join(f"{count:,} {noun if count == 1 else f'{noun}s'}" for noun, count in counts.items())
    yield f"{title}: {sizes}."
    if data.time:
        step = f", every {data.time.step_seconds:g} s" if data.time.step_seconds else ""
        yield f"  Times: {data.time.start} to {data.time.end}{step}"
    for role, columns in (("Reading", data.feature_ranges), ("Target", data.target_ranges)):
        for column in columns if columns and len(columns) <= _MAX_COLUMNS else ():
            span = "none" if column.min is None or column.max is None else f"{column.min:g} to {column.max:g}"
            gaps = f", {column.missing:,} missing" if column.missing else ""
            yield f"  {role}{f' {column.name}' if column.name else 's'}: {span}{gaps}"
    if data.classes:
        yield f"  Classes: {_first_few([str(label) for label in data.classes], _MAX_CLASSES)}"


def describe_model(model: "Trained", identifier: str) -> Iterator[str]:
    options = model.options
    task = str(options.get("task")).replace("_", " ")
    steps = f" of {options['horizon']} step(s) from the last {options['window']}" if options.get("window") else ""
    yield f"Model {f'{model.name}:{model.version} ' if model.name else ''}{identifier}: {task}{steps}."
    yield from wrapped(_describe_bound(model.lipschitz_bound, options.get("input_scale"), options.get("output_scale")))
    split = next((split for split in ("test", "validation", "train") if model.metrics.get(split)), None)
    if split:
        baselines = {_BASELINES.get(name, name): metrics for name, metrics in model.baselines.items()}
        scored = {"this model": model.metrics, **baselines}
        rows = [{f"on {split} data": name, **_scores(metrics.get(split) or {})} for name, metrics in scored.items()]
        yield from ("", *table(columns_of(rows)).splitlines())
    if options.get("task") == "power_flow":
        yield from ("", f"To check every single outage: lipserve contingencies {model.name or identifier}")
    else:
        yield from _advice(model)
    if (promotion := model.promotion) and (promotion.dataset or not promotion.promoted):
        yield from wrapped("", f"{'Promoted' if promotion.promoted else 'Not promoted'}. {promotion.reason}")
    if model.name and model.current is False:
        remedy = f"lipserve models promote {model.name}:{model.version}"
        yield from ("", f"{model.name} alone means another version. To change that: {remedy}")


def _advice(model: "Trained") -> Iterator[str]:
    """What to try if a baseline beats the model. It compares validation scores, to keep the test data unused."""

    def error(metrics: dict[str, Any]) -> float | None:
        scores = metrics.get("validation") or {}
        value: float | None = 1 - scores["accuracy"] if "accuracy" in scores else scores.get("rmse")
        return value

    model_error = error(model.metrics)
    options = model.options
    better = [
        name
        for name, metrics in model.baselines.items()
        if model_error and (baseline_error := error(metrics)) is not None and baseline_error < 0.95 * model_error
    ]
    if better:
        suggestions = {
            "--architecture sage, which weighs a node apart from its neighbours": options.get("architecture") == "gcn",
            "--input-scale standard, if the features have different units": options.get("input_scale") == "raw",
            "a larger --bound": model.lipschitz_bound is not None,
            "more --epochs": True,
        }
        listed = "; or ".join(text for text, fits in suggestions.items() if fits)
        yield from wrapped(
            "", f"On validation data, {_BASELINES.get(better[-1], better[-1])} does better. Try {listed}."
        )


def _scores(metrics: dict[str, Any]) -> dict[str, Any]:
    if "accuracy" in metrics:
        return {"accuracy": metrics["accuracy"]}
    outputs = metrics.get("per_output") or []
    if 1 < len(outputs) <= _MAX_COLUMNS:
        return {f"RMSE {output['name'] or index}": output["rmse"] for index, output in enumerate(outputs)}
    return {"RMSE": metrics.get("rmse"), "mean error": metrics.get("mae")}


def _describe_bound(bound: float | None, *scales: object) -> str:
    if bound is None:
        return "It has no certificate."
    scaled = any(scale not in (None, "raw") and set(scale) != {1} for scale in scales)  # type: ignore[call-overload]
    return (
        f"Proven: errors in the readings move the outputs by at most {format_number(bound, 'lipschitz_bound')} times "
        "their own size. A size is the root of the sum of squares over all nodes, in "
        f"{'scaled' if scaled else 'your own'} units."
    )


def describe_certificate(certificate: "Certificate") -> Iterator[str]:
    yield from (f"Certificate of {certificate.model}", "")
    yield from wrapped(_describe_bound(certificate.lipschitz_bound, certificate.input_scale, certificate.output_scale))
    if certificate.attained is not None and certificate.lipschitz_bound is not None:
        attained = format_number(certificate.attained, "lower")
        yield f"Some errors do move them {attained} times, so no proof can go below that."
    for side, scale in (("input", certificate.input_scale), ("output", certificate.output_scale)):
        if set(scale) != {1}:
            sizes = _first_few([format_number(size) for size in scale], _MAX_COLUMNS)
            yield f"One scaled unit of each {side} is {sizes} of your own."
    yield from wrapped("", f"In full: {certificate.statement}", "")
    yield f"SHA-256 of the weights: {certificate.weights_sha256}"
