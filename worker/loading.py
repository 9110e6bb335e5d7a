"""A quicker start for the processes that load torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived() -> Iterator[None]:
    """For a block whose objects last as long as the process, such as imports.

    The garbage collector does not walk them: not while they pile up, not at exit, and not in a forked process,
    where that would copy their pages.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
