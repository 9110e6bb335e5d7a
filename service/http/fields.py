"""The fields of each request body. The checks and the OpenAPI schemas both come from these tables."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from typing import Annotated, Any

from fastapi import Path

from lipclient.references import DATASET_NAME_PATTERN
from lipcore import AttackOptions, InputError, Options
from lipcore.errors import unknown_name
from lipcore.evaluation.request import MAX_MODELS
from lipcore.graph.document import FIELDS, refuse_pandapower
from lipcore.inference.tolerance import Tolerance
from lipcore.options.constraints import items, matching, one_of
from lipcore.options.feed import FeedOptions
from lipcore.options.files import FILES, FileOptions
from lipcore.options.validation import FLAG, OBJECT, BaseOptions, Validator
from lipcore.pyg.description import Description
from lipcore.training.conformal import COVERAGES
from worker.storage.names import NAME_PATTERN


@dataclass(frozen=True)
class Field:
    """A field of a request body. Its `schema`, if given, is published in place of the validator's."""

    description: str
    validator: Validator | None = None
    """None where lipcore checks the value."""
    schema: Mapping[str, Any] | None = None
    option: bool = False
    """Null is a value of an option. In any other field, it means that the field is absent."""

    def describe(self) -> dict[str, Any]:
        return {"description": self.description, **(self.schema or (self.validator.schema() if self.validator else {}))}


Form = Mapping[str, Field]

Reference = Annotated[str, Path(description="An id, a name (its current version), or `name:version`.")]

_ARRAY = {"type": "array", "items": {}}
_FILE = {"type": "string", "format": "binary"}
_GRAPH = {"$ref": "#/components/schemas/Graph"}
_Model = Annotated[str, matching(r".{1,200}", "an id, a name, or name:version")]
_MODEL = Validator(_Model)
_DATASET = Validator(Annotated[str, matching(r".{1,200}", "the id that POST /datasets gave, or its name")])
FEED_NAME = Path(pattern=f"^{NAME_PATTERN}$", description="Letters, digits, dots, dashes and underscores.")
_Name = Annotated[str, matching(NAME_PATTERN, "up to 64 of A-Z, a-z, 0-9, '.', '_' and '-', from a letter or digit")]


def _options(kind: type[BaseOptions], *, multipart: bool = False) -> Form:
    """A field for each option. A multipart form cannot send null, so its schemas leave that out."""
    descriptions = kind.descriptions()
    form = {}
    for option in fields(kind):
        schema = kind.validators()[option.name].schema()
        if option.default is None:
            members = [member for member in schema["anyOf"] if member != {"type": "null"}]
            if not multipart:
                members.append({"enum": [None]})  # The console shows a union of enums as a drop-down list.
            schema = members[0] if len(members) == 1 else {"anyOf": members}
        if option.default is not MISSING and not multipart:
            schema["default"] = option.default
        form[option.name] = Field(descriptions[option.name], schema=schema, option=True)
    return form


GRAPH: Form = {
    name: Field(description, schema={"type": "boolean"} if name == "directed" else _ARRAY)
    for name, description in FIELDS.items()
}

UPLOAD: Form = {
    **{name: Field(description, schema=_FILE) for name, description in FILES.items()},
    **_options(FileOptions, multipart=True),
}

_DatasetName = Annotated[
    str, matching(DATASET_NAME_PATTERN, "up to 64 of A-Z, a-z, 0-9, '_' and '-', from a letter or digit")
]

RENAME: Form = {
    "name": Field(
        "A name that stands for the data set wherever its id does. Null removes it.",
        Validator(_DatasetName | None),
        option=True,
    )
}

NEW_FILES: Form = {
    "readings": Field(
        "New readings for the model's graph: read as `series` if it was trained on snapshots, and else as `nodes`.",
        schema=_FILE,
    ),
    "limits": Field(
        "`limits.nodes` as a table: a column of ids, and `min`, `max` or those for one target, such as `vm_pu_min`.",
        schema=_FILE,
    ),
    "document": Field("Beside other files: the JSON or npz that would otherwise be the whole body.", schema=_FILE),
    **UPLOAD,
}


OPTIONS = _options(Options)
ATTACK_OPTIONS = _options(AttackOptions)

TRAIN: Form = {
    "dataset": Field("The data set to train on: its id or its name.", _DATASET),
    "graph": Field("Instead of `dataset`: a graph, which is stored as a data set.", OBJECT, _GRAPH),
    "init": Field("A model to start from. It keeps its shape, and by default its data, bound and scales.", _MODEL),
    "name": Field("The model becomes the next version of this name.", Validator(_Name | None)),
    "promote": Field(
        "Make this version the current one. A name's first version always is. `if_better` does so only if it answers "
        "the same requests as the current one, and scores better on labels that neither has seen.",
        Validator(bool | Annotated[str, one_of("if_better")]),
    ),
    **OPTIONS,
}

IMPORT: Form = {
    "weights": Field("A safetensors file: lipserve's own, or a PyG `state_dict`.", schema=_FILE),
    "description": Field(
        "For a `state_dict`: its layers, as JSON.",
        OBJECT,
        {"type": "object", "properties": {name: field.describe() for name, field in _options(Description).items()}},
    ),
    "dataset": Field("The graph to certify it on, and the default input of its predictions and attacks.", _DATASET),
    "name": TRAIN["name"],
    "promote": Field("Make this version the current one. A name's first version always is.", FLAG),
}

READINGS = ("x", "node_ids", "feature_names", "missing", "timestamps")
"""The fields of a graph that may be sent without its edges."""

EDGE_FIELDS = ("edge_index", "edges", "edge_weight", "edge_attr", "graph_index", "directed")
"""Input with any of these is a whole graph, and without them it is readings for a stored one."""

TOLERANCE = _options(Tolerance)

_LIMIT = {"type": ["number", "array", "object", "null"]}
_LIMITS: dict[str, Any] = {
    "type": "object",
    "properties": {"min": _LIMIT, "max": _LIMIT},
    "additionalProperties": False,
}

_RATING = {"type": "object", "properties": {"max": {"type": ["number", "null"]}}, "additionalProperties": False}
_BRANCHES = {"type": "array", "items": {"type": "string"}}

PREDICT_OPTIONS: Form = {
    "nodes": Field(
        "The rows to answer with: a whole number is a position, and text is an id. For a graph task, "
        "the numbers of graphs. By default, all.",
        schema={"type": "array", "items": {"type": ["integer", "string"]}},
    ),
    "snapshot": Field(
        "One snapshot of the input, or the last of a forecast's window: a position (-1 is the latest) or a timestamp.",
        schema={"type": ["integer", "string"]},
    ),
    "future": Field(
        "For a forecast with `known_features`: their values over the horizon, `[horizon, N, K]`, with the nodes in the "
        "order of the input and the features in that of `known_features`. Without it, they are the last `horizon` "
        "rows of the input.",
        schema={
            "type": "array",
            "items": {"type": "array", "items": {"type": "array", "items": {"type": ["number", "null"]}}},
        },
    ),
    "tolerance": Field(
        "How wrong the readings may be. It gives `lower`, `upper` and `verdict`.",
        schema={
            "type": "object",
            "properties": {name: field.describe() for name, field in TOLERANCE.items()},
            "additionalProperties": False,
        },
    ),
    "limits": Field(
        "For regression, with `tolerance`: `min` and `max` in raw units. Each is a number, one per output, some by "
        "target name, or `[N, T]`; null is no limit. `nodes` has a `min` or `max` by node id, which replaces the "
        "general one for that node. For a `power_flow` model, `branches` has a `max` in MVA by branch id, and each "
        "limit replaces that same limit of the case.",
        schema={
            **_LIMITS,
            "properties": {
                **_LIMITS["properties"],
                "nodes": {"type": ["object", "null"], "additionalProperties": _LIMITS},
                "branches": {"type": ["object", "null"], "additionalProperties": _RATING},
            },
        },
    ),
    "coverage": Field(
        "Of the `statistical` band: 0.5, 0.8, 0.9, 0.95 or 0.99. By default 0.9.", schema={"enum": list(COVERAGES)}
    ),
    "explain": Field("Rank the five nodes whose errors matter most to each output.", FLAG),
    "tighten": Field(
        "Spend a backward pass per output on narrower intervals. By default, on small graphs except for forecasts.",
        FLAG,
    ),
    "outages": Field("For a `power_flow` model: the ids of the branches that are out.", schema=_BRANCHES),
    "prove": Field("For a `power_flow` model: also bound the AC power flow itself, in `physical`.", FLAG),
}

PREDICT: Form = {
    "model": Field("An id, a name, or `name:version`.", _MODEL),
    "graph": Field("Any graph with the model's features.", OBJECT, _GRAPH),
    "dataset": Field("Instead of `graph`: a stored one. By default, the model's training data.", _DATASET),
    **{name: GRAPH[name] for name in READINGS},
    "x": Field(
        "New readings for the stored graph: `[N, F]` or `[S, N, F]`; for a forecast, `[window, N, F]`.", schema=_ARRAY
    ),
    "node_ids": Field("The id of each row of `x`, if the rows are in another order.", schema=_ARRAY),
    **PREDICT_OPTIONS,
}

SCREENING: Form = {
    "contingencies": Field(
        "`n-1`, the default, takes out each branch in turn. Or list the contingencies, each a list of branch ids.",
        schema={"anyOf": [{"const": "n-1"}, {"type": "array", "items": _BRANCHES}]},
    ),
    "outages": Field("The ids of the branches that are out in every row, beside its contingency.", schema=_BRANCHES),
    "prove": Field("By default, a status rests on the physical proof. If false, on the model's estimate.", FLAG),
    "snapshot": Field(
        "One snapshot of the input: a position (-1 is the latest) or a timestamp. By default, all.",
        schema=PREDICT_OPTIONS["snapshot"].schema,
    ),
    "tolerance": Field(
        "How wrong the readings may be. By default they are exact.", schema=PREDICT_OPTIONS["tolerance"].schema
    ),
    "limits": Field(
        "As in a prediction. Each replaces that same limit of the case.", schema=PREDICT_OPTIONS["limits"].schema
    ),
    "coverage": Field(
        "Of the statistical band in an estimate. By default 0.99.", schema=PREDICT_OPTIONS["coverage"].schema
    ),
}

CONTINGENCIES: Form = {
    "model": PREDICT["model"],
    "graph": Field("The readings, as a whole graph with the edges of the model's case.", OBJECT, _GRAPH),
    "dataset": Field("Instead of `graph`: a stored one. By default, the schedule of the model's case.", _DATASET),
    **{name: PREDICT[name] for name in READINGS},
    "x": Field(
        "New readings, `[N, F]` or `[S, N, F]`. Columns and buses that they lack are as in the case.", schema=_ARRAY
    ),
    **SCREENING,
}

FEED_OPTIONS = _options(FeedOptions)

FEED: Form = {
    "model": Field("An id, a name, or `name:version`. A name follows its promotions.", _MODEL),
    **{name: PREDICT_OPTIONS[name] for name in ("tolerance", "limits", "coverage")},
    **FEED_OPTIONS,
}

POLL: Form = {
    "time": Field("When the readings were taken, in ISO 8601.", schema={"type": "string"}),
    "readings": Field(
        "By sensor id: a number, a list with one for each feature, or an object by feature and target. Null is a "
        "missing reading.",
        schema={"type": ["object", "array"]},
    ),
    "polls": Field(
        "Instead of those two: a list of such polls.", schema={"type": "array", "items": {"type": "object"}}
    ),
}

POLL_TABLE: Form = {
    "readings": Field("A table of readings over time, with a poll for each time.", schema=_FILE),
    "series": Field("The same as `readings`.", schema=_FILE),
    **{name: field for name, field in UPLOAD.items() if field.option},
}

ATTACK: Form = {
    "model": PREDICT["model"],
    "dataset": Field("A labelled data set: its id or its name. By default, the model's training data.", _DATASET),
    **ATTACK_OPTIONS,
}

_MOMENT = {"type": ["integer", "string"]}

EVALUATION_OPTIONS: Form = {
    "start": Field(
        "The time of the first label to score: ISO 8601, or a snapshot's position. Earlier readings still fill the "
        "windows.",
        schema=_MOMENT,
    ),
    "end": Field("The time of the last label to score. A date alone includes that whole day.", schema=_MOMENT),
    "tolerance": replace(PREDICT_OPTIONS["tolerance"], description="As in `POST /predict`. It gives the `verdicts`."),
    "limits": replace(
        PREDICT_OPTIONS["limits"], description="As in `POST /predict`, but needs no tolerance. It gives `alarms`."
    ),
    "coverage": PREDICT_OPTIONS["coverage"],
}

EVALUATE: Form = {
    "models": Field(
        "The models to score, each an id, a name, or `name:version`. They must have the same task.",
        Validator(Annotated[tuple[_Model, ...], items(MAX_MODELS)]),
    ),
    "dataset": Field("The data set whose labels they are scored on: its id or its name.", _DATASET),
    **EVALUATION_OPTIONS,
}

EVALUATION_FILES: Form = {name: NEW_FILES[name] for name in ("document", "limits")}


def read_form(form: Form, document: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a request body against a form. An unknown field is an error."""
    values = {}
    for name, value in document.items():
        if name not in form:
            if name in GRAPH and "graph" in form:
                raise InputError(f"{name} is a field of a graph. Put it inside graph, beside x.")
            refuse_pandapower(document)
            raise unknown_name("field", name, form)
        validator = form[name].validator
        if value is not None or form[name].option:
            values[name] = validator.check(name, value) if validator else value
    if "graph" in values and "dataset" in values:
        raise InputError("The request has both graph and dataset. Send only one of them.")
    return values


def form_schema(form: Form, *, required: tuple[str, ...] = ()) -> dict[str, Any]:
    properties = {name: field.describe() for name, field in form.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }
