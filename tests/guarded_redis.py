"""A real Redis that asks for a password, and listens on a TCP port, a TLS port and a Unix socket."""

import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from benchmarks.stack import free_port, wait_for
from service.launcher.local_redis import find_server, socket_path
from tests.servers import answers_ping, running

SECRET = "hunter2"
"""Part of each password. It is the same with and without percent-encoding, so a search for it finds any leak."""

_PASSWORD = f"{SECRET}/?#@:&;+"
_USERS_PASSWORD = f"alice-{_PASSWORD}"


@contextmanager
def guarded_redis(folder, openssl):
    """Yields the values for a URL's template. `tls` is None if this build of Redis has no TLS."""
    certificate = folder / "certificate.pem"
    key = folder / "key.pem"
    request = [openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *subject, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with socket_path(folder) as socket:
        values = {
            "tcp": f"127.0.0.1:{free_port()}",
            "tls": f"127.0.0.1:{free_port()}",
            "socket": socket,
            "password": quote(_PASSWORD, safe=""),
            "alice": quote(_USERS_PASSWORD, safe=""),
            "certificate": certificate,
            "key": key,
        }
        plain = [
            *(find_server(), "--bind", "127.0.0.1", "--port", values["tcp"].partition(":")[2], "--unixsocket", socket),
            *("--dir", folder, "--save", "", "--logfile", "redis.log", "--requirepass", _PASSWORD),
            *("--user", "alice", "on", f">{_USERS_PASSWORD}", "~*", "&*", "+@all"),
        ]
        tls = [
            *("--tls-port", values["tls"].partition(":")[2], "--tls-auth-clients", "optional"),
            *("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate),
        ]
        url = "unix://{socket}?password={password}".format(**values)
        with running([*plain, *tls]) as server:
            wait_for(lambda: answers_ping(url) or server.poll() is not None)
            if server.poll() is None:
                yield values
                return
        with running(plain):
            wait_for(lambda: answers_ping(url))
            yield values | {"tls": None}


def fill(template, values):
    if "{tls}" in template and values["tls"] is None:
        pytest.skip("This Redis was built without TLS.")
    return template.format(**values)
