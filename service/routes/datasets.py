"""Stored graphs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from lipclient import answers
from lipcore import InputError
from lipcore.graph.document import from_document
from lipcore.graph.summary import summarise
from service.context import TeamContext
from service.http.bodies import FORM, UploadBody
from service.http.paging import DEFAULT_LIMIT, Cursor, Limit, page_of_records
from service.http.uploads import read_upload
from worker.errors import ConflictError

_Like = Annotated[str | None, Query(description="A model. The files are read as its training files were.")]

router = APIRouter(tags=["data sets"])


@router.post("/datasets", status_code=201, response_model=answers.Dataset)
async def upload_dataset(
    body: UploadBody, request: Request, response: Response, context: TeamContext, like: _Like = None
) -> Any:
    """Check and store a graph, sent as JSON, as an npz with the same names, or as a form with your own files."""
    upload = await read_upload(body, request.headers) if body.media_type == FORM else None

    def store() -> dict[str, Any]:
        if upload:
            remembered = None if like is None else context.model(context.models.resolve(like)).file_options
            return context.datasets.add(upload.graph(remembered))
        if like is not None:
            raise InputError("like says how to read files, but the body is JSON or an npz. Leave like out.")
        document, warnings = body.arrays() if body.is_npz else (body.json(), ())
        return context.datasets.add(from_document(document, warnings=warnings))

    record = await context.store(store)
    response.headers["Location"] = f"/datasets/{record['id']}"
    return record


@router.get("/datasets", response_model=answers.Page[answers.Dataset])
def list_datasets(context: TeamContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Any:
    return page_of_records("/datasets", context.datasets.records(), limit, cursor)


@router.get("/datasets/{id}", response_model=answers.DatasetDetail)
def get_dataset(id: str, context: TeamContext) -> Any:
    record = context.datasets.record(id)
    graph = context.graph(id)
    # A record from an earlier release has only the counts.
    summary = {} if "feature_ranges" in record else summarise(graph)
    return record | summary | {"node_ids": graph.node_ids}


@router.delete("/datasets/{id}", status_code=204)
def delete_dataset(id: str, context: TeamContext) -> None:
    """Refused while a model or an unfinished job needs it."""
    with context.folder.locked():
        context.datasets.record(id)
        users = context.tickets.needing("dataset", id)
        users += [model["id"] for model in context.models.records() if model["dataset"] == id]
        if users:
            raise ConflictError(
                f"The data set {id} is needed by {len(users)} job(s) or model(s): {', '.join(users[:5])}. "
                "Cancel the jobs and delete the models first."
            )
        context.datasets.remove(id)
    context.loaded.forget_deleted()
