"""The base class of all answers, and those about the service itself."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

Label = bool | int | str
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


_Item = TypeVar("_Item", bound=Answer)


class Page(Answer, Generic[_Item]):
    items: list[_Item]
    """Newest first."""
    next: str | None
    """The path of the next page, or null after the last."""


class Problem(Answer):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    """The rule, the value and the remedy."""
    error: str | None = None
    """Only under `/v2`: the same as `detail`."""


class Health(Answer):
    status: Literal["ok"]


class WorkerDevice(Answer):
    worker: str
    """The worker's name, without the `@host` that it has in logs and metrics."""
    device: str | None = None
    """`cpu`, `cuda` or `cuda:N`. Null for a worker of a release that does not report it."""
    gpu: str | None = None
    """The name of the GPU in use."""
    gpu_problem: str | None = None
    """Why the worker is on the CPU although its host has a GPU."""


class Readiness(Health):
    workers: int
    devices: list[WorkerDevice] = []
    """One for each worker."""


class Identity(Answer):
    key: str | None
    """The id of the caller's API key, or null where no keys are in use."""
    note: str | None
    team: str
    scopes: list[str]
