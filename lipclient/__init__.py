"""The Python client and the `lipserve` command. docs/reference/client.md lists the public names.

- `client.py` has `Client`. It sends through `transport.py`, and waits for jobs with `waiting.py` and `progress.py`.
- `payloads.py` and `predict_request.py` encode request bodies. `options.py` is generated, and types their options.
- `answers/` has the response schemas, and `errors.py` the errors.
- `prediction.py` has a prediction as numpy arrays, and `grid_prediction.py` its parts that are about a power grid.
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
    from lipclient.answers.feeds import Feed
    from lipclient.answers.grids import ContingencyResult
    from lipclient.client import Client
    from lipclient.prediction import Prediction
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lipclient' has no attribute {name!r}")
        module = name.lower() if name in ("Client", "Prediction") else "answers"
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
