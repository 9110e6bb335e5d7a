"""The child processes of `lipserve up`."""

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
    """Each child runs in a new session, so Ctrl-C reaches only the launcher, which stops them in order."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        grace_seconds: float,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.name = name
        self._grace_seconds = grace_seconds
        self._command = command
        self._environment = environment
        self._pass_fds = pass_fds
        self._start()

    def _start(self) -> None:
        self._terminating = False
        self._process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            pass_fds=self._pass_fds,
            start_new_session=True,
            preexec_fn=_end_with_parent,
        )

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def restart(self) -> None:
        self.stop()
        self._start()

    def terminate(self) -> None:
        if not self._terminating:
            self._terminating = True
            self._process.terminate()

    def stop(self) -> None:
        """Send SIGTERM, and after `grace_seconds` kill whatever is left of its process group."""
        self.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._grace_seconds)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
