"""Logs: one line of JSON for each record, on standard error, with the ids of the request and the job."""

import json
import logging
from contextvars import ContextVar

from worker.storage.folder import timestamp

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)


class _JsonFormatter(logging.Formatter):
    """A record adds fields of its own with `extra={"fields": {...}}`."""

    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "message": record.getMessage().strip(),
            "request_id": request_id.get(),
            "job_id": job_id.get(),
            **getattr(record, "fields", {}),
            "trace": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None}, default=str)


def log_as_json(role: str, level: str) -> None:
    """Log lipserve at `level`, and other libraries only from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(role))
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("lipserve").setLevel(threshold)
    logging.captureWarnings(True)
