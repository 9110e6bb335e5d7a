"""Parses a KServe V2 (Open Inference Protocol) request: its JSON, and the bytes of each binary input."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import HTTPException

from lipcore.errors import InputError, unknown_name
from lipcore.graph.arrays import LARGEST_WHOLE, MAX_AXES, as_text
from lipcore.graph.caps import Caps
from lipcore.options.constraints import JsonObject, Range, items, matching, one_of
from lipcore.options.validation import FLAG, OBJECT, Validator
from service.http.bodies import Body
from service.http.fields import Field, Form, form_schema, read_form
from service.kserve.fields import AS_LISTS, FIELDS, PARAMETERS
from service.kserve.signature import OUTPUTS
from service.kserve.tensors import DATATYPES, Sent

LENGTH_HEADER = "Inference-Header-Content-Length"

_OBJECT_BYTES = 80
"""About what a Python text, number or short list takes, with the pointer to it."""

_Size = Annotated[int, Range(0, LARGEST_WHOLE)]
_SIZE = Validator(_Size)
_NAME = Validator(Annotated[str, matching(r".{1,200}", "a name")])
_ID = Validator(Annotated[str, matching(r".{0,1000}", "a line of up to 1,000 characters")])
_TENSORS = Validator(Annotated[tuple[JsonObject, ...], items(100)])
_IGNORED = Field("Accepted, and ignored.")

_INPUT_PARAMETERS: Form = {
    "binary_data_size": Field(
        "Instead of `data`: how many of the bytes after the JSON are this input's.", Validator(_Size)
    ),
    "content_type": _IGNORED,
}
_INPUT: Form = {
    "name": Field("A field of the request.", _NAME, {"enum": list(FIELDS)}),
    "shape": Field("The length of each axis.", Validator(Annotated[tuple[_Size, ...], items(MAX_AXES)])),
    "datatype": Field("Numbers may be of any width.", Validator(Annotated[str, one_of(*DATATYPES)])),
    "parameters": Field("How it is sent.", OBJECT, form_schema(_INPUT_PARAMETERS)),
    "data": Field("The values: flat in row-major order, or nested.", schema={"type": "array", "items": {}}),
}
_INPUT_REQUIRED = ("name", "shape", "datatype")

_OUTPUT_PARAMETERS: Form = {"binary_data": Field("Send it as bytes after the JSON.", FLAG), "content_type": _IGNORED}
_OUTPUT: Form = {
    "name": Field("A field of the answer.", _NAME, {"enum": list(OUTPUTS)}),
    "parameters": Field("How to send it.", OBJECT, form_schema(_OUTPUT_PARAMETERS)),
}

_REQUEST_PARAMETERS: Form = {
    **{name: Field("As in POST /predict.") for name in PARAMETERS},
    "binary_data_output": Field("Send outputs as bytes after the JSON, unless one says otherwise.", FLAG),
    **dict.fromkeys(("priority", "timeout", "content_type"), _IGNORED),
}

INFER: Form = {
    "id": Field("Comes back in the answer.", _ID),
    "model_name": Field("Accepted, and ignored: the path names the model."),
    "parameters": Field("Fields of the request that are not tensors.", OBJECT, form_schema(_REQUEST_PARAMETERS)),
    "inputs": Field(
        "With none, the input is the training data.",
        _TENSORS,
        _TENSORS.schema() | {"items": form_schema(_INPUT, required=_INPUT_REQUIRED)},
    ),
    "outputs": Field(
        "By default, all that the answer has.",
        _TENSORS,
        _TENSORS.schema() | {"items": form_schema(_OUTPUT, required=("name",))},
    ),
}


@dataclass(frozen=True)
class Inference:
    id: str | None
    inputs: list[Sent]
    parameters: dict[str, Any]
    """The parameters that are fields of `POST /predict`."""
    outputs: dict[str, bool]
    """Whether each output that was asked for goes as bytes."""
    binary: bool
    """Whether outputs go as bytes when the request lists none."""


def read_request(body: Body, json_length: int | None) -> Inference:
    """Validate the request without building any tensor, so that a false shape cannot allocate memory."""
    end = len(body.content) if json_length is None else json_length
    if end > len(body.content):
        raise HTTPException(
            400, f"{LENGTH_HEADER} is {end:,}, but the body has {len(body.content):,} bytes. Give the JSON's length."
        )
    request = read_form(INFER, replace(body, content=body.content[:end]).json())
    parameters = _read("parameters", _REQUEST_PARAMETERS, request.get("parameters", {}))
    inputs = _read_inputs(request.get("inputs", ()), memoryview(body.content)[end:])
    _check_sizes(inputs, body.caps)
    binary = parameters.get("binary_data_output", False)
    outputs = _by_name("output", _OUTPUT, request.get("outputs", ()), OUTPUTS, ("name",))
    return Inference(
        id=as_text("id", request["id"]) if "id" in request else None,
        inputs=inputs,
        parameters={name: value for name, value in parameters.items() if name in PARAMETERS},
        outputs={
            name: _parameters(name, _OUTPUT_PARAMETERS, output).get("binary_data", binary)
            for name, output in outputs.items()
        },
        binary=binary,
    )


def _read_inputs(listed: Collection[dict[str, Any]], rest: memoryview) -> list[Sent]:
    inputs = []
    end = 0
    for name, tensor in _by_name("input", _INPUT, listed, FIELDS, _INPUT_REQUIRED).items():
        size = _parameters(name, _INPUT_PARAMETERS, tensor).get("binary_data_size")
        if (size is None) == ("data" not in tensor):
            raise InputError(f"The input {name} needs either data or parameters.binary_data_size. Send one of them.")
        data = tensor["data"] if size is None else rest[end : end + size]
        end += size or 0
        inputs.append(Sent(name, tensor["datatype"], tensor["shape"], data))
    if end != len(rest):
        raise HTTPException(
            400,
            f"The inputs' binary_data_size add up to {end:,}, but {len(rest):,} bytes follow the JSON. "
            f"Correct the sizes, and give the JSON's length as {LENGTH_HEADER}.",
        )
    return inputs


def _check_sizes(inputs: list[Sent], caps: Caps) -> None:
    caps.unpacked.check(sum(sent.unpacked_bytes for sent in inputs), "By their shapes, the inputs unpack to {} bytes")
    for sent in inputs:
        caps.check_shape(sent.name, sent.shape)
    objects = sum(sent.count * len(sent.shape) for sent in inputs if sent.datatype == "BYTES" or sent.name in AS_LISTS)
    caps.memory.check(_OBJECT_BYTES * objects, "The texts, nodes and tolerances take about {} bytes once read")


def _by_name(
    kind: str, form: Form, listed: Collection[dict[str, Any]], known: Collection[str], required: tuple[str, ...]
) -> dict[str, dict[str, Any]]:
    tensors: dict[str, dict[str, Any]] = {}
    for position, entry in enumerate(listed):
        tensor = _read(f"{kind}s[{position}]", form, entry)
        if absent := [name for name in required if name not in tensor]:
            raise InputError(f"{kind}s[{position}] has no {absent[0]}. Each {kind} needs {', '.join(required)}.")
        if tensor["name"] not in known:
            raise unknown_name(kind, tensor["name"], known)
        if tensors.setdefault(tensor["name"], tensor) is not tensor:
            raise InputError(f"The {kind} {tensor['name']} is listed twice. List it once.")
    return tensors


def _parameters(name: str, form: Form, tensor: Mapping[str, Any]) -> dict[str, Any]:
    return _read(f"the parameters of {name}", form, tensor.get("parameters", {}))


def _read(where: str, form: Form, document: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return read_form(form, document)
    except InputError as error:
        raise InputError(f"In {where}: {error}") from None
