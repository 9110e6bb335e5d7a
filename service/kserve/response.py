"""The answer of POST /predict, as output tensors."""

from typing import Any

import numpy as np
from fastapi import Response

from lipcore.errors import InputError
from service.http.rendering import render_json
from service.kserve.request import LENGTH_HEADER, Inference
from service.kserve.tensors import output_tensor, to_bytes
from service.prediction.flattening import flat_fields

BINARY = "application/octet-stream"


def respond(request: Inference, fields: dict[str, Any], *, name: str, version: int | None) -> Response:
    present = {key: value for key, value in flat_fields(fields) if value is not None and key != "model"}
    for key in ("unfamiliar_nodes", "suspects"):
        if (nodes := present.get(key)) is not None and nodes.dtype.kind == "i":
            # An output has one datatype, whether or not the graph of a request has ids.
            present[key] = np.where(nodes < 0, "", nodes.astype(str))
    outputs = []
    pieces = []
    for key, binary in (request.outputs or dict.fromkeys(present, request.binary)).items():
        if key not in present:
            raise InputError(
                f"This answer has no {key}: it needs another kind of model, a certificate, or a field such as "
                f"tolerance, limits or explain. It has {', '.join(present)}."
            )
        datatype, array = output_tensor(present[key])
        output: dict[str, Any] = {"name": key, "datatype": datatype, "shape": array.shape}
        if binary:
            pieces.append(to_bytes(datatype, array))
            output["parameters"] = {"binary_data_size": len(pieces[-1])}
        else:
            output["data"] = array.ravel()
        outputs.append(output)
    # Here too, so that a caller who picks outputs still gets them.
    warnings = {"warnings": "\n".join(fields["warnings"])} if fields["warnings"] else {}
    unfamiliar = {} if fields["unfamiliar"] is None else {"unfamiliar": str(np.any(fields["unfamiliar"])).lower()}
    document = {
        "model_name": name,
        **({} if version is None else {"model_version": str(version)}),
        **({} if request.id is None else {"id": request.id}),
        "parameters": {"model": fields["model"], **unfamiliar, **warnings},
        "outputs": outputs,
    }
    head = render_json(document)
    if not pieces:
        return Response(head, media_type="application/json")
    return Response(b"".join([head, *pieces]), headers={LENGTH_HEADER: str(len(head))}, media_type=BINARY)
