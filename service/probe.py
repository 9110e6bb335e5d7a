"""The health check of the API on this machine. `python -m service.probe` exits 0 if it is alive."""

import http.client
import sys
from contextlib import closing

from worker.config.settings import Settings, read_settings


def answers(settings: Settings, path: str) -> bool:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    try:
        with closing(http.client.HTTPConnection(host, settings.port, timeout=2)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False


if __name__ == "__main__":
    sys.exit(0 if answers(read_settings(), "/healthz") else "The API does not answer.")
