"""The Python client and the `lipserve` command. docs/reference/client.md lists the public names.

They load on first use, so that the command starts quickly. Nothing here loads torch.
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
    from lipclient.answers import AttackResult, Certificate, Dataset, Job, Model, TrainingResult
    from lipclient.client import Client
    from lipclient.prediction import Prediction
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lipclient' has no attribute {name!r}")
        home = name.lower() if name in ("Client", "Prediction") else "answers"
        return getattr(import_module(f"lipclient.{home}"), name)


__all__ = [
    "AccessError",
    "AttackResult",
    "Certificate",
    "Client",
    "ConflictError",
    "Dataset",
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
