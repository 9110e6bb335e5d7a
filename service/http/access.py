"""Authentication and authorization: a request's API key, its scopes, its team, and that team's rate limit."""

import math
import time

from fastapi import HTTPException, Request

from service.http.keys import SCOPES, ApiKeys
from service.http.origins import refuse_other_sites
from worker.config.settings import Settings
from worker.errors import BusyError
from worker.storage.folder import DEFAULT_TEAM, DataFolder

OPEN_ROUTES = frozenset({"alive", "ready", "get_signing_keys", "v2_live", "v2_ready"})
"""The routes that need no key, by the name of their function. They reveal no team's data."""

_FOLLOWING_A_JOB = ("read", "train")
_SCOPES = {
    **dict.fromkeys(("predict", "add_polls", "v2_infer", "v2_infer_version"), ("predict",)),
    **dict.fromkeys(
        ("v2_server", "v2_metadata", "v2_metadata_version", "v2_model_ready", "v2_model_ready_version"),
        ("read", "predict"),
    ),
    **dict.fromkeys(("get_job", "watch_job"), _FOLLOWING_A_JOB),
    "whoami": SCOPES,
}
"""Any one of a route's scopes will do. Another route needs `read` for GET, and `train` otherwise."""

_BURST_SECONDS = 10
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class AccessControl:
    """It runs on the event loop alone, so it needs no lock."""

    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self._keys = ApiKeys(folder)
        self._needs_keys = settings.needs_keys
        self._hosts = frozenset(name.strip().lower() for name in settings.allowed_hosts.split(",")) - {""}
        self._rate = settings.max_requests_per_second
        self._busy_until: dict[str, float] = {}

    def authorize(self, request: Request) -> str:
        """Return the caller's team, or refuse the request."""
        route = request.scope["route"].name
        if route in OPEN_ROUTES:
            return DEFAULT_TEAM
        if self._needs_keys or self._keys.exist():
            team = self._team_of(request, _SCOPES.get(route, ("read",) if request.method == "GET" else ("train",)))
        else:
            refuse_other_sites(request, self._hosts)
            team = DEFAULT_TEAM
        self._check_rate(team)
        return team

    def _team_of(self, request: Request, scopes: tuple[str, ...]) -> str:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        secret = (token if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()
        if not secret:
            raise HTTPException(401, "There is no API key. Send it as Authorization: Bearer KEY.", _CHALLENGE)
        if (key := self._keys.find(secret)) is None:
            detail = "The API key is not known, or was revoked. Get one from `lipserve keys create`."
            raise HTTPException(401, detail, _CHALLENGE)
        request.state.key = key
        request.state.logged |= {"key": key["id"], "team": key["team"]}
        if not set(scopes) & set(key["scopes"]):
            raise HTTPException(
                403,
                f"This route needs the scope {' or '.join(scopes)}, but the key {key['id']} has only "
                f"{' and '.join(key['scopes'])}. Use another key.",
            )
        return str(key["team"])

    def _check_rate(self, team: str) -> None:
        """A leaky bucket: each request adds 1/rate seconds, and the bucket holds `_BURST_SECONDS`."""
        now = time.monotonic()
        ahead = max(self._busy_until.get(team, now) - now, 0) + 1 / self._rate
        if ahead > _BURST_SECONDS:
            raise BusyError(
                f"The team sends more than the limit of {self._rate:g} requests a second. Slow down, or raise "
                "LIPSERVE_MAX_REQUESTS_PER_SECOND.",
                seconds=math.ceil(ahead - _BURST_SECONDS),
            )
        self._busy_until[team] = now + ahead
