"""LIPSERVE_REDIS_URL, read once by redis-py's rules for both the job store and Celery's broker."""

from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from redis import ConnectionPool, RedisError, SSLConnection, UnixDomainSocketConnection
from redis.connection import parse_url

from worker.errors import StartError

_TRANSPORT_OPTIONS = (
    "socket_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "health_check_interval",
    "client_name",
)
"""The options of redis-py that kombu takes under the same name."""

_ESCAPING = "In a password, write / as %2F, ? as %3F, # as %23 and & as %26."


def check_redis_url(url: str) -> None:
    """Refuse a URL that redis-py cannot use, or would misread. No connection is opened.

    The messages quote no part of the URL, and none of redis-py's own words: where a password holds an unescaped
    delimiter, pieces of it are taken for the port, the database or an option.
    """
    if problem := _problem(url):
        raise StartError(f"The setting LIPSERVE_REDIS_URL is not valid: {problem}. {_ESCAPING}")


def _problem(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        parse_url(url)
    except ValueError:
        return "its host or port cannot be read, or an option such as db or socket_timeout is not a number"
    if parts.fragment or any("@" in name for name in parse_qs(parts.query, keep_blank_values=True)):
        return "it holds a # or a ? where none belongs"
    if parts.scheme != "unix" and (database := parts.path.strip("/")) and not database.isdecimal():
        return "its path must be the number of a database, as in redis://localhost:6379/0"
    try:
        ConnectionPool.from_url(url).make_connection()
    except (TypeError, ValueError, RedisError):
        return (
            "redis-py does not take one of its options. The usual ones are db, username, password and "
            "socket_timeout, and with rediss://, ssl_ca_certs and ssl_cert_reqs (required, optional or none)"
        )
    return None


def broker_settings(url: str, *, connect_timeout: float) -> dict[str, Any]:
    """The Celery settings that reach the same database, as the same user, as `Redis.from_url(url)`.

    kombu has its own URL syntax, so the URL is parsed by redis-py and written again. The password goes before the
    `@`, the only place where kombu masks it in logs.
    """
    options = parse_url(url)
    login = ":".join(quote(options.get(name, ""), safe="") for name in ("username", "password"))
    database = options.get("db", 0)
    transport_options = {name: options[name] for name in _TRANSPORT_OPTIONS if options.get(name)}
    settings: dict[str, Any] = {
        "broker_transport_options": {"socket_connect_timeout": connect_timeout} | transport_options
    }
    if options.get("connection_class") is UnixDomainSocketConnection:
        path = quote(options.get("path", ""))
        return settings | {"broker_url": f"redis+socket://{login}@{path}?virtual_host={database}"}
    if options.get("connection_class") is SSLConnection:
        # Without ssl_cert_reqs, redis-py checks the server's certificate and kombu does not.
        tls_options = {name: value for name, value in options.items() if name.startswith("ssl_")}
        settings["broker_use_ssl"] = {"ssl_cert_reqs": "required"} | tls_options
    host = options.get("host", "localhost")
    address = f"[{host}]" if ":" in host else host
    return settings | {"broker_url": f"redis://{login}@{address}:{options.get('port', 6379)}/{database}"}
