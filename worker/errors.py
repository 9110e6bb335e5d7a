"""The exceptions of the job store, the file store and the start-up code."""


class ServiceError(Exception):
    """The base of these errors. Each message names the cause and the remedy."""


class NotFoundError(ServiceError):
    """No data set, model or job has that id or name."""


class ConflictError(ServiceError):
    """The request is well formed, but the present state rules it out."""


class BusyError(ServiceError):
    """A rate limit or the length of the queue was exceeded. The same request may succeed after `seconds`."""

    def __init__(self, message: str, *, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds


class StorageError(ServiceError):
    """Something stored is damaged, or was written by a later release."""


class StartError(ServiceError):
    """A server cannot start."""


def check_format(what: str, version: object, latest: int) -> None:
    if version not in range(1, latest + 1):
        raise StorageError(
            f"{what} has format version {version}, but this release reads version {latest}. Upgrade lipserve."
        )
