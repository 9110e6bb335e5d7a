"""Stored models."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from lipclient import answers
from lipcore import split_of
from service.context import Caller, TeamContext
from service.http.fields import Reference
from service.http.paging import DEFAULT_LIMIT, Cursor, Limit, page_of_records
from service.prediction.warming import warm_up
from worker.promotion import plain_promotion, with_promotion

_BINARY = "application/octet-stream"

router = APIRouter(tags=["models"])


@router.get("/models", response_model=answers.Page[answers.Model])
def list_models(context: TeamContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Any:
    return page_of_records("/models", context.models.describe_all(), limit, cursor)


@router.get("/models/{model}", response_model=answers.Model)
def get_model(model: Reference, context: TeamContext) -> Any:
    return context.models.describe(model)


@router.get("/models/{model}/weights", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
def get_weights(model: Reference, context: TeamContext) -> Response:
    """The safetensors file, which `lipcore.load` reads."""
    identifier = context.models.resolve(model)
    file = context.models.open(identifier)
    headers = {
        "Content-Disposition": f'attachment; filename="{identifier}.safetensors"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, 2**20), b"")

    return StreamingResponse(pieces(), headers=headers, media_type=_BINARY)


@router.get("/models/{model}/split", response_model=answers.Split)
def get_split(model: Reference, context: TeamContext) -> Any:
    """The nodes or snapshots behind each of the model's metrics."""
    identifier = context.models.resolve(model)
    parts = split_of(context.model(identifier), context.graph(context.models.dataset_of(identifier)))
    return {name: nodes.tolist() for name, nodes in parts.items()}


@router.post("/models/{model}/promote", response_model=answers.Model)
def promote_model(model: Reference, context: TeamContext, caller: Caller) -> Any:
    """Make this version the one that its name means. A warning says if that changes the inputs or the outputs."""
    warm_up(context, context.models.resolve(model))
    record, previous = context.models.promote(model, by=caller)
    return with_promotion(record, plain_promotion(context, previous, record["id"]))


@router.post("/models/{model}/rollback", response_model=answers.Model)
def roll_back_model(model: Reference, context: TeamContext, caller: Caller) -> Any:
    """Undo the name's latest promotion, and then the one before. With `name:version`, only if that is current."""
    record, previous = context.models.roll_back(model, by=caller)
    warm_up(context, record["id"])
    return with_promotion(record, plain_promotion(context, previous, record["id"]))


@router.get("/models/{model}/promotions", response_model=answers.Promotions)
def list_promotions(model: Reference, context: TeamContext) -> Any:
    """Who made which version of this name current, and when."""
    return {"items": context.models.history(model)[::-1]}


@router.delete("/models/{model}", status_code=204)
def delete_model(model: Reference, context: TeamContext) -> None:
    """Delete one version, or by id all of a model's versions. A name's current version goes last."""
    context.models.delete(model, users=partial(context.tickets.needing, "model"))
    context.loaded.forget_deleted()
