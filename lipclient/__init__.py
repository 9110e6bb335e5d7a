"""The Python client and the `lipserve` command. docs/reference/client.md lists the public names.

- `client.py` has `Client`. It sends through `transport.py`, and waits for jobs with `waiting.py` and `progress.py`.
- `payloads.py` and `predict_request.py` encode request bodies. `options.py` is generated, and types their options.
- `answers.py` has the response schemas, and `prediction.py` a prediction as numpy arrays. `errors.py` has the errors.
- `grid_answers.py` and `grid_prediction.py` have the parts of those two that are about a power grid.
- `feed_answers.py` has the response schemas of feeds.
- `checker.py` verifies a certificate offline, and `dsse.py` its signature.
- `cli.py` and `commands/` are the command line.

This package imports neither torch nor the other lipserve packages. The public names load on first use, so that the
command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lipclient.errors import (
    AccessError,
    ConflictError,
    InputError,
    JobError,
    LipserveError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
    WaitTimeoutError,
)

if TYPE_CHECKING:
    from lipclient.answers import AttackResult, Certificate, Dataset, EvaluationResult, Job, Model, TrainingResult
    from lipclient.client import Client
    from lipclient.feed_answers import Feed
    from lipclient.grid_answers import ContingencyResult
    from lipclient.prediction import Prediction
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lipclient' has no attribute {name!r}")
        module = {"Client": "client", "Prediction": "prediction", "Feed": "feed_answers"}.get(name, "answers")
        return getattr(import_module(f"lipclient.{module}"), name)


__all__ = [
    "AccessError",
    "AttackResult",
    "Certificate",
    "Client",
    "ConflictError",
    "ContingencyResult",
    "Dataset",
    "EvaluationResult",
    "Feed",
    "InputError",
    "Job",
    "JobError",
    "LipserveError",
    "Model",
    "NotFoundError",
    "Prediction",
    "TooLargeError",
    "TrainingResult",
    "UnavailableError",
    "WaitTimeoutError",
]
