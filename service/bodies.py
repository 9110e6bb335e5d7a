"""Request bodies: read under a limit, and parsed as JSON or npz."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import Depends, HTTPException, Request

from lipcore.errors import InputError, TooLargeError, show
from lipcore.formats.npz import read_arrays
from lipcore.graph.arrays import Array
from service.context import Shared

NPZ = "application/x-npz"
FORM = "multipart/form-data"


@dataclass(frozen=True)
class Body:
    """Parsing a large body takes long, so call `json` and `arrays` off the event loop."""

    content: bytes
    media_type: str
    limit: int

    @property
    def is_npz(self) -> bool:
        """No JSON starts as a zip file does, so a missing Content-Type does no harm."""
        return self.media_type == NPZ or self.content.startswith(b"PK")

    def arrays(self) -> tuple[dict[str, Array], tuple[str, ...]]:
        return read_arrays(self.content, limit=self.limit)

    def job_request(self) -> dict[str, Any]:
        if self.is_npz:
            raise HTTPException(415, "The body is an npz. Send it to POST /datasets, and its id here as dataset.")
        return self.json()

    def json(self) -> dict[str, Any]:
        if not self.content.strip():
            raise HTTPException(400, "The body is empty. Send a JSON object; GET /docs has examples.")
        try:
            document = orjson.loads(self.content)
        except orjson.JSONDecodeError:
            document = _parse_leniently(self.content)
        if not isinstance(document, dict):
            raise InputError(f"The body is {show(document)}, but must be a JSON object with named fields.")
        return document


def _parse_leniently(content: bytes) -> Any:
    """Also reads NaN, Infinity and a byte order mark, so that a later check can name the node at fault."""
    try:
        return json.loads(content)
    except RecursionError:
        reason = "it is nested too deeply"
    except json.JSONDecodeError as error:
        reason = f"{error.msg}: line {error.lineno}, column {error.colno}"
    except UnicodeError:
        reason = "it is not UTF-8 text"
    except ValueError:
        reason = "a number has thousands of digits"
    raise HTTPException(
        400,
        f"The body is not valid JSON ({reason}). Correct it. To send a file with curl, use --data-binary @FILE.",
    )


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _read_document(request: Request, context: Shared) -> Body:
    if (media_type := _media_type(request)).startswith("multipart/"):
        raise HTTPException(
            415,
            f"The Content-Type is {show(media_type)}, but must be application/json or {NPZ}. "
            "Send the file as the whole body (with curl, --data-binary @FILE).",
        )
    return await _read(request, context)


async def _read_document_or_form(request: Request, context: Shared) -> Body:
    return await (_read if _media_type(request) == FORM else _read_document)(request, context)


async def _read(request: Request, context: Shared) -> Body:
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise HTTPException(415, f"The Content-Encoding is {show(encoding)}. Send the body unpacked, or as an npz.")
    limit = context.settings.max_body_bytes
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, limit)
        chunks.append(chunk)
    return Body(b"".join(chunks), _media_type(request), limit)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The body has {size:,} bytes or more, past the limit of {limit:,}. "
            "Send it as an npz, which is smaller, or raise LIPSERVE_MAX_BODY_BYTES."
        )


RequestBody = Annotated[Body, Depends(_read_document)]
UploadBody = Annotated[Body, Depends(_read_document_or_form)]
