"""Every exception of the client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lipclient.answers import Job


class LipserveError(Exception):
    """`detail` is the server's explanation, or else the client's. `status` is the HTTP status, if any."""

    def __init__(self, detail: str, status: int | None = None, request_id: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.request_id = request_id


class InputError(LipserveError):
    """The data or an option breaks a rule."""


class TooLargeError(InputError):
    """The request exceeds one of the server's limits."""


class AccessError(LipserveError):
    """The API key is missing, unknown or without the scope."""


class NotFoundError(LipserveError):
    """There is no such data set, job or model."""


class ConflictError(LipserveError):
    """The request conflicts with the current state of the job, model or data set."""


class UnavailableError(LipserveError):
    """The service could not be reached, or stayed busy through every retry."""


class JobError(LipserveError):
    """The job failed or was cancelled."""

    job: "Job"


class WaitTimeoutError(LipserveError):
    """The wait timed out. The job is still queued or running."""

    job: "Job"
