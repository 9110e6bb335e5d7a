"""The processes that `lipserve up` owns."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

_PR_SET_PDEATHSIG = 1


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Child:
    """Each has a session of its own, so Ctrl-C reaches only the launcher, which stops them in order."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        patience: float,
        keep: Sequence[int] = (),
    ) -> None:
        self.name = name
        self._patience = patience
        self._command = command
        self._environment = environment
        self._keep = keep
        self._start()

    def _start(self) -> None:
        self._asked = False
        self._process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            pass_fds=self._keep,
            start_new_session=True,
            preexec_fn=_end_with_parent,
        )

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def restart(self) -> None:
        self.stop()
        self._start()

    def ask_to_stop(self) -> None:
        if not self._asked:
            self._asked = True
            self._process.terminate()

    def stop(self) -> None:
        """Ask it to end, and after `patience` seconds kill whatever is left of its process group."""
        self.ask_to_stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
