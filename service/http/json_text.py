"""JSON as bytes: its encoding and its escapes."""

import json


def as_utf8(content: bytes, errors: str = "surrogatepass") -> bytes:
    """JSON in UTF-8, UTF-16 or UTF-32, with or without a byte order mark, as plain UTF-8.

    These are the encodings that `json.loads` reads. Windows PowerShell, for one, writes files in UTF-16.
    """
    encoding = json.detect_encoding(content)
    return content if encoding == "utf-8" else content.decode(encoding, errors).encode("utf-8", "surrogatepass")


def without_escapes(content: bytes) -> bytes:
    """The text without escaped backslashes and quotes, so that each quote that is left starts or ends a string."""
    return content.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in content else content
