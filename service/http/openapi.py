"""The parts of the OpenAPI document that FastAPI cannot see, because the routes read their own bodies."""

from typing import Any

from lipclient import answers
from service.http.bodies import FORM, NPZ
from service.http.fields import (
    ATTACK,
    CONTINGENCIES,
    EVALUATE,
    EVALUATION_FILES,
    FEED,
    GRAPH,
    IMPORT,
    NEW_FILES,
    POLL,
    POLL_TABLE,
    PREDICT,
    RENAME,
    TRAIN,
    UPLOAD,
    form_schema,
)
from service.http.problems import MEDIA_TYPE
from service.kserve.request import INFER
from service.kserve.response import BINARY

_ROAD = {
    "node_ids": list("abcdefghij"),
    "feature_names": ["speed", "occupancy"],
    "x": [[64, 6], [61, 9], [66, 5], [58, 11], [55, 14], [27, 38], [21, 44], [18, 52], [24, 41], [15, 57]],
    "edges": [[position, position + 1] for position in range(9)],
    "y": ["free"] * 5 + ["jam"] * 5,
}

_EXAMPLES: dict[str, dict[str, Any]] = {
    "/datasets": {"Ten sensors on a road": _ROAD},
    "/train": {"A graph inline": {"name": "road", "graph": _ROAD, "lipschitz_bound": 0.5, "epochs": 200}},
    "/attack": {"Three budgets": {"model": "road", "epsilons": [10, 30, 100], "nodes": "all", "steps": 50}},
    "/contingencies": {
        "N-1 at the case's schedule": {"model": "grid", "tolerance": {"relative": {"p_mw": 0.02, "q_mvar": 0.02}}}
    },
    "/evaluate": {"Two versions": {"models": ["road:1", "road:2"], "dataset": "d-0123456789abcdef0123456789abcdef"}},
    "/predict": {
        "The training data": {"model": "road", "nodes": ["a", "j"]},
        "New readings": {"model": "road", "x": [[60, 8]] * 7 + [[20, 45]] * 3},
        "Another graph": {"model": "road", "graph": {"x": [[62, 7], [19, 50]], "edges": [[0, 1]]}},
    },
}

_INFERENCE = {
    "inputs": [{"name": "x", "shape": [10, 2], "datatype": "FP64", "data": [60, 8] * 7 + [20, 45] * 3}],
    "parameters": {"tolerance_absolute": 2},
    "outputs": [{"name": "predictions"}, {"name": "verdict"}],
}


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _add_feed_bodies(paths: dict[str, Any]) -> None:
    feed = {"model": "highway", "tolerance": {"absolute": 2}, "limits": {"min": 35}}
    content = {"application/json": {"schema": _reference("FeedRequest"), "example": feed}}
    paths["/feeds/{name}"]["put"]["requestBody"] = {"required": True, "content": content}
    poll = {"time": "2024-03-09T17:20:00", "readings": {"km1": 61.5, "km3": None}}
    content = {
        "application/json": {"schema": _reference("Poll"), "example": poll},
        FORM: {"schema": _reference("PollTable")},
        "text/csv": {"schema": {"type": "string"}},
    }
    paths["/feeds/{name}/readings"]["post"]["requestBody"] = {"required": True, "content": content}


def _add_dataset_bodies(paths: dict[str, Any]) -> None:
    content: dict[str, Any] = {FORM: {"schema": _reference("Files")}}
    paths["/datasets/preview"]["post"]["requestBody"] = {"required": True, "content": content}
    content = {"application/json": {"schema": _reference("RenameRequest"), "example": {"name": "march"}}}
    paths["/datasets/{id}"]["patch"]["requestBody"] = {"required": True, "content": content}


def complete(document: dict[str, Any]) -> None:
    """Add the request bodies with their examples, and replace FastAPI's errors with problem details (RFC 9457)."""
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= {
        "Graph": form_schema(GRAPH, required=("x",)),
        "Files": form_schema(UPLOAD),
        "NewFiles": form_schema(NEW_FILES),
        "RenameRequest": form_schema(RENAME, required=("name",)),
        "ImportRequest": form_schema(IMPORT, required=("weights",)),
        "TrainRequest": form_schema(TRAIN),
        "PredictRequest": form_schema(PREDICT, required=("model",)),
        "AttackRequest": form_schema(ATTACK, required=("model", "epsilons")),
        "ContingenciesRequest": form_schema(CONTINGENCIES, required=("model",)),
        "EvaluateRequest": form_schema(EVALUATE, required=("models", "dataset")),
        "FeedRequest": form_schema(FEED, required=("model",)),
        "Poll": form_schema(POLL),
        "PollTable": form_schema(POLL_TABLE),
        "InferRequest": form_schema(INFER),
        "Problem": answers.Problem.model_json_schema(),
    }
    for path in _EXAMPLES:
        name = "Graph" if path == "/datasets" else f"{path[1:].title()}Request"
        examples = {title: {"value": value} for title, value in _EXAMPLES[path].items()}
        content: dict[str, Any] = {"application/json": {"schema": _reference(name), "examples": examples}}
        if path in ("/datasets", "/predict", "/contingencies"):
            content[NPZ] = {"schema": {"type": "string", "format": "binary"}}
            content[FORM] = {"schema": _reference("Files" if path == "/datasets" else "NewFiles")}
        if path == "/evaluate":
            content[FORM] = {"schema": form_schema(EVALUATION_FILES, required=("document",))}
        document["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    files = {FORM: _reference("ImportRequest"), "application/octet-stream": {"type": "string", "format": "binary"}}
    content = {kind: {"schema": schema} for kind, schema in files.items()}
    document["paths"]["/models"]["post"]["requestBody"] = {"required": True, "content": content}
    examples = {"New readings": {"value": _INFERENCE}}
    content = {"application/json": {"schema": _reference("InferRequest"), "examples": examples}}
    content[BINARY] = {"schema": {"type": "string", "format": "binary"}}
    for path in ("/v2/models/{model}/infer", "/v2/models/{model}/versions/{version}/infer"):
        document["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    _add_feed_bodies(document["paths"])
    _add_dataset_bodies(document["paths"])
    ended = {"description": "The job has ended, and no event comes after `Last-Event-ID`"}
    document["paths"]["/jobs/{id}/events"]["get"]["responses"]["204"] = ended
    failure = {"description": "An error", "content": {MEDIA_TYPE: {"schema": _reference("Problem")}}}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": failure, "503": failure}
