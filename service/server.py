"""The API's process. `python -m service.server` starts it."""

import torch
import uvicorn

from service.app import create_app
from worker.folder import Folder
from worker.settings import Settings, read_settings

_GRACE_SECONDS = 3
"""How long open requests, such as event streams, may delay a stop."""


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    settings.require_redis()
    Folder(settings.data_dir)
    torch.set_num_threads(settings.compute_threads)
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        log_level="warning",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )


if __name__ == "__main__":
    serve(read_settings())
