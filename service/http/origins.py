"""Protection against cross-site requests and DNS rebinding, for a service without API keys.

Such a service is guarded only by its network, and any web page can make a browser on that network call it.
"""

import ipaddress

from fastapi import HTTPException, Request

from lipcore.errors import show


def _name(authority: str) -> str:
    """`host:port` or `[address]:port` without the port."""
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0].rstrip(".")


def _is_local(name: str) -> bool:
    """Whether the name is one that no public DNS server can point at this service."""
    try:
        return bool("." not in name or name.endswith(".localhost") or ipaddress.ip_address(name))
    except ValueError:
        return False


def refuse_other_sites(request: Request, allowed: frozenset[str]) -> None:
    headers = request.headers
    host = headers.get("host", "").lower()
    origin = headers.get("origin")
    if not (_is_local(_name(host)) or _name(host) in map(_name, allowed)):
        raise HTTPException(
            403,
            f"The Host is {show(host)}. Without API keys, the service answers to a domain name only if it is in "
            "LIPSERVE_ALLOWED_HOSTS. Add it there, or use the address.",
        )
    followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link
    if origin is not None:
        source = origin.lower().partition("://")[2]
        foreign |= not source or (source != host and source not in allowed)
    if foreign:
        raise HTTPException(
            403,
            f"The request comes from a web page of another origin ({show(origin)}), which may not use this service. "
            "Call it from a program, or from its own pages.",
        )
