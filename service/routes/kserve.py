"""The routes of the Open Inference Protocol. None of them needs Redis."""

from functools import partial
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Request, Response

from service.context import Context, TeamContext
from service.http.bodies import Body, RequestBody
from service.http.fields import Reference
from service.kserve import answers
from service.kserve.fields import predict_form
from service.kserve.request import LENGTH_HEADER, read_request
from service.kserve.response import BINARY, respond
from service.kserve.signature import Tensors, inputs_of, outputs_of
from service.prediction.predict import ParsedRequest, answer_prediction

_MODEL = "/v2/models/{model}"
_VERSION = "/v2/models/{model}/versions/{version}"
_INFERRED: dict[str, Any] = {"response_model": answers.Inferred, "responses": {200: {"content": {BINARY: {}}}}}

_Name = Annotated[str, Path(description="A model's name.")]
_Version = Annotated[str, Path(description="The number of one of its versions.")]
_JsonLength = Annotated[
    int | None,
    Header(alias=LENGTH_HEADER, ge=1, description="With binary inputs: the length of the JSON before them, in bytes."),
]

router = APIRouter(tags=["Open Inference Protocol"])


@router.get("/v2", response_model=answers.ServerMetadata)
async def v2_server(request: Request) -> Any:
    return {"name": "lipserve", "version": request.app.version, "extensions": ["binary_tensor_data", "parameters"]}


@router.get("/v2/health/live", response_model=answers.Live)
async def v2_live() -> Any:
    return {"live": True}


@router.get("/v2/health/ready", response_model=answers.Ready)
async def v2_ready() -> Any:
    """Unlike `/readyz`, it does not wait for Redis or a worker, since inference needs neither."""
    return {"ready": True}


@router.get(_MODEL, response_model=answers.ModelMetadata)
def v2_metadata(model: Reference, context: TeamContext) -> Any:
    """The model's tensors, for one snapshot. Every input is optional."""
    name, version, identifier = _find(context, model)
    loaded = context.model(identifier)
    labels = [] if version is None else chain.from_iterable(context.models.names.by_model().values())
    return {
        "name": name,
        "versions": [str(number) for number in sorted(label["version"] for label in labels if label["name"] == name)],
        "platform": "lipserve",
        "inputs": _listed(inputs_of(loaded)),
        "outputs": _listed(outputs_of(loaded)),
    }


@router.get(_VERSION, response_model=answers.ModelMetadata)
def v2_metadata_version(model: _Name, version: _Version, context: TeamContext) -> Any:
    return v2_metadata(f"{model}:{version}", context)


@router.get(f"{_MODEL}/ready", response_model=answers.ModelReady)
def v2_model_ready(model: Reference, context: TeamContext) -> Any:
    """It loads the model, so one that is absent or damaged is an error."""
    name, _, identifier = _find(context, model)
    context.model(identifier)
    return {"name": name, "ready": True}


@router.get(f"{_VERSION}/ready", response_model=answers.ModelReady)
def v2_model_ready_version(model: _Name, version: _Version, context: TeamContext) -> Any:
    return v2_model_ready(f"{model}:{version}", context)


@router.post(f"{_MODEL}/infer", **_INFERRED)
async def v2_infer(
    model: Reference, body: RequestBody, context: TeamContext, json_length: _JsonLength = None
) -> Response:
    """`POST /predict`, with its fields as tensors and parameters."""
    return await answer_prediction(context, body, partial(_parse, context, model, body, json_length))


@router.post(f"{_VERSION}/infer", **_INFERRED)
async def v2_infer_version(
    model: _Name, version: _Version, body: RequestBody, context: TeamContext, json_length: _JsonLength = None
) -> Response:
    return await v2_infer(f"{model}:{version}", body, context, json_length)


def _parse(context: Context, reference: str, body: Body, json_length: int | None) -> ParsedRequest:
    name, version, identifier = _find(context, reference)
    request = read_request(body, json_length)
    form = predict_form(identifier, {tensor.name: tensor.array() for tensor in request.inputs}, request.parameters)
    return ParsedRequest(form, partial(respond, request, name=name, version=version))


def _find(context: Context, reference: str) -> tuple[str, int | None, str]:
    """The name, version and id. They come from one look-up, so that a promotion cannot make them disagree."""
    if context.models.is_id(reference):
        return reference, None, context.models.resolve(reference)
    name, version, identifier = context.models.names.find(reference)
    return name, version, context.models.resolve(identifier)


def _listed(tensors: Tensors) -> list[dict[str, Any]]:
    return [{"name": name, "datatype": datatype, "shape": shape} for name, (datatype, shape) in tensors.items()]
