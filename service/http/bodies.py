"""Request bodies: read under a limit, and parsed as JSON or npz."""

import asyncio
import io
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from lipcore.errors import InputError, show
from lipcore.formats.npz import read_arrays
from lipcore.graph.arrays import MAX_AXES, Array
from lipcore.graph.caps import Caps
from lipcore.graph.document import FIELDS
from service.context import TeamContext
from service.http.garbage_collection import full_collections_postponed
from service.http.parsing import parse_json
from service.http.readings import PLACEHOLDER, cut_out_readings
from service.http.scanning import MAX_GROWTH, TooDeepError, check_json
from service.limits.caps import caps_for
from service.limits.memory_gate import MemoryGate, busy
from worker.config.limits import Limits
from worker.costs import cap

NPZ = "application/x-npz"
FORM = "multipart/form-data"

_JOINED_BODY = 2**25
_JOINED_PIECES = 1024
_SMALL_BODY = 2**20
_RECEIVING_MEMORY = MemoryGate(small=_SMALL_BODY)
_PARSING_MEMORY = MemoryGate(small=2**26)
"""The first counts the bytes of bodies as they arrive, and the second the objects that they are parsed into."""

_STALL_SECONDS = 120.0
_MIN_BYTES_PER_SECOND = 4096

_PACKED_PART = re.compile(rb"\r\n\r\n(?:PAR1|PK|\x1f\x8b|\x89HDF|\xd0\xcf)")
"""The start of a file in a form that may unpack to far more: Parquet, zip, gzip, HDF5 or Excel."""

_GROWTH = 20
"""About how many times its size a body takes while it is read."""


@dataclass(frozen=True)
class Body:
    """Parsing a large body takes long, so call `json` and `arrays` off the event loop."""

    content: bytes
    media_type: str
    limit: int
    limits: Limits = field(default_factory=Limits.model_construct)

    @cached_property
    def caps(self) -> Caps:
        same = self.limit == self.limits.max_body_bytes
        limits = self.limits if same else self.limits.model_copy(update={"max_body_bytes": self.limit})
        return caps_for(limits, len(self.content))

    @property
    def is_npz(self) -> bool:
        """No JSON starts as a zip file does, so a missing Content-Type does no harm."""
        return self.media_type == NPZ or self.content.startswith(b"PK")

    def arrays(self, *others: str) -> tuple[dict[str, Array], tuple[str, ...]]:
        """The fields of a graph and `others` from an npz, and a warning about any array that is neither."""
        arrays, warnings = read_arrays(self.content, limit=self.caps, names=(*FIELDS, *others))
        self.caps.check_document(arrays)
        return arrays, warnings

    def job_request(self) -> dict[str, Any]:
        if self.is_npz:
            raise HTTPException(415, "The body is an npz. Send it to POST /datasets, and its id here as dataset.")
        return self.json()

    def json_with_readings(self) -> dict[str, Any]:
        """The same as `json`, but a rectangular `x` comes as an array, unless the body may be near a limit."""
        limits = self.limits
        safe = MAX_GROWTH * len(self.content) <= limits.max_document_bytes and limits.max_json_depth > MAX_AXES
        if safe and (cut := cut_out_readings(self.content)):
            rest, x = cut
            with suppress(HTTPException, InputError):
                document = self._parse(rest)
                if document.get("x") == PLACEHOLDER:
                    document["x"] = x
                    self.caps.check_shape("x", x.shape)
                    return document
        return self.json()

    def json(self) -> dict[str, Any]:
        if not self.content or self.content.isspace():
            raise HTTPException(400, "The body is empty. Send a JSON object; GET /docs has examples.")
        return self._parse(self.content)

    def _parse(self, content: bytes) -> dict[str, Any]:
        memory = cap(self.limits, "max_document_bytes")
        try:
            check_json(content, "The body", deepest=self.limits.max_json_depth, memory=memory)
        except TooDeepError as error:
            raise HTTPException(400, str(error)) from None
        document = _parse_body(content)
        if not isinstance(document, dict):
            raise InputError(f"The body is {show(document)}, but must be a JSON object with named fields.")
        for graph in (document, document.get("graph")):
            if isinstance(graph, dict):
                self.caps.check_document(graph)
        return document


def _parse_body(content: bytes) -> Any:
    try:
        return parse_json(content, "The body", lenient=True)
    except InputError:
        raise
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


async def _read_document(request: Request, context: TeamContext) -> AsyncIterator[Body]:
    async with read_body(request, context.settings, forms=False) as body:
        yield body


async def _read_document_or_form(request: Request, context: TeamContext) -> AsyncIterator[Body]:
    async with read_body(request, context.settings, forms=True) as body:
        yield body


class _BodyBuffer:
    """Collects the chunks of a body.

    A small body is joined at the end, since a growing buffer is copied many times. A large one goes into a buffer,
    since joining takes twice the memory.
    """

    def __init__(self) -> None:
        self.size = 0
        self._pieces = list[bytes]()
        self._buffer = io.BytesIO()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._pieces.append(chunk)
        if self.size > _JOINED_BODY or len(self._pieces) > _JOINED_PIECES:
            self._buffer.writelines(self._pieces)
            self._pieces = []

    def take(self) -> bytes:
        pieces = self._pieces
        self._pieces = []
        if not self._buffer.tell():
            return b"".join(pieces)
        self._buffer.writelines(pieces)
        return self._buffer.getvalue()


@asynccontextmanager
async def read_body(request: Request, limits: Limits, *, forms: bool) -> AsyncIterator[Body]:
    """Receive a body. Memory is reserved as bytes arrive, so a client cannot tie it up with Content-Length alone."""
    if (media_type := _media_type(request)).startswith("multipart/") and not (forms and media_type == FORM):
        raise HTTPException(
            415,
            f"The Content-Type is {show(media_type)}, but must be application/json or {NPZ}. "
            "Send the file as the whole body (with curl, --data-binary @FILE).",
        )
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise HTTPException(415, f"The Content-Encoding is {show(encoding)}. Send the body unpacked, or as an npz.")
    _check_size(int(request.headers.get("content-length", 0)), limits)
    content = _BodyBuffer()
    reserved = 0
    try:
        async for chunk in _chunks(request):
            _check_size(content.size + len(chunk), limits)
            if content.size > _SMALL_BODY:
                if not _RECEIVING_MEMORY.try_acquire(
                    len(chunk), max(limits.max_document_bytes / 2, limits.max_body_bytes)
                ):
                    raise busy()
                reserved += len(chunk)
            content.add(chunk)
        body = Body(content.take(), media_type, limits.max_body_bytes, limits)
        async with _PARSING_MEMORY.reserve(
            min(_parsing_bytes(body), limits.max_document_bytes), 1.5 * limits.max_document_bytes
        ):
            with full_collections_postponed() if content.size > _SMALL_BODY else nullcontext():
                yield body
    finally:
        _RECEIVING_MEMORY.release(reserved)


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    """A slow client must not tie up memory for ever. Each byte extends the timeout, up to `_STALL_SECONDS`."""
    credit = _STALL_SECONDS
    more = True
    while more:
        started = time.monotonic()
        try:
            async with asyncio.timeout(credit):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(
                408,
                f"The body stalled for {_STALL_SECONDS:g} s, or came at under {_MIN_BYTES_PER_SECOND:,} bytes/s. "
                "Send it again.",
                {"Connection": "close"},
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        more = message.get("more_body", False)
        credit = min(credit - (time.monotonic() - started) + len(chunk) / _MIN_BYTES_PER_SECOND, _STALL_SECONDS)
        yield chunk


def _parsing_bytes(body: Body) -> int:
    """The memory to reserve. The unpacked size of a compressed file is not known yet, so the limit is assumed."""
    content = body.content
    packed = (body.is_npz and content[8:10] != b"\0\0") or (body.media_type == FORM and _PACKED_PART.search(content))
    return max(_GROWTH * len(content), min(3 * int(body.caps.unpacked.most), 1000 * len(content)) if packed else 0)


def _check_size(size: int, limits: Limits) -> None:
    cap(limits, "max_body_bytes").check(size, "The body has {} bytes or more", "Send it as an npz, which is smaller")


RequestBody = Annotated[Body, Depends(_read_document, scope="function")]
UploadBody = Annotated[Body, Depends(_read_document_or_form, scope="function")]
