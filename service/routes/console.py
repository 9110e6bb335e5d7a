"""The web console's files. They hold nobody's data, so they need no key."""

import gzip
import hashlib
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from service.caching import loaded_once

_FOLDER = Path(__file__).parent.parent / "console"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_HEADERS = {
    # Plotly writes its own styles into the page. No script can be inline, and nothing can come from another host.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}

router = APIRouter(include_in_schema=False)


def _files() -> dict[str, Path]:
    """Plotly's script is taken from its package's folder, since importing the package is slow."""
    files = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _TYPES}
    if (package := find_spec("plotly")) and package.origin:
        files["plotly.min.js"] = Path(package.origin).parent / "package_data/plotly.min.js"
    return files


def _pack(path: Path, _changed: int) -> tuple[bytes, str]:
    content = path.read_bytes()
    return gzip.compress(content, 6, mtime=0), f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'


_packed = loaded_once(128, _pack)


@router.api_route("/", methods=["GET", "HEAD"])
def console_page(request: Request) -> Response:
    return console_file("index.html", request)


@router.api_route("/console/{name}", methods=["GET", "HEAD"])
def console_file(name: str, request: Request) -> Response:
    if (path := _files().get(name)) is None:
        raise HTTPException(404)
    packed, tag = _packed(path, path.stat().st_mtime_ns)
    headers = _HEADERS | {"ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, headers=headers | {"Content-Encoding": "gzip"}, media_type=_TYPES[path.suffix])
    return Response(path.read_bytes(), headers=headers, media_type=_TYPES[path.suffix])
