"""The API's processes. `python -m service.server` starts them."""

import os
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING

import uvicorn

from service.http.keys import check_exposure
from service.metrics import SHARED_FOLDER
from worker.config.settings import Settings, read_settings
from worker.loading import long_lived
from worker.logs import log_as_json
from worker.storage.folder import DataFolder

if TYPE_CHECKING:
    from fastapi import FastAPI

_GRACE_SECONDS = 3
"""How long open requests, such as event streams, may delay a stop."""

_STALL_SECONDS = 120
"""One of several processes is replaced if it is silent for this long. Parsing a large body can hold it up."""


def make_app() -> "FastAPI":
    """Runs in each process that serves. The uvicorn supervisor of several processes never loads torch."""
    settings = read_settings()
    log_as_json("api", settings.log_level)
    with long_lived():
        import torch

        from service.app import create_app

        torch.set_num_threads(settings.compute_threads)
        return create_app(settings)


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    settings.require_redis()
    check_exposure(settings, DataFolder(settings.data_dir))
    log_as_json("api", settings.log_level)
    os.environ.update(settings.environment())
    with ExitStack() as stack:
        if settings.api_processes > 1:
            os.environ[SHARED_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="lipserve-metrics-"))
        uvicorn.run(
            "service.server:make_app",
            factory=True,
            workers=settings.api_processes,
            host=settings.host,
            port=settings.port,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_worker_healthcheck=_STALL_SECONDS,
        )


if __name__ == "__main__":
    serve(read_settings())
