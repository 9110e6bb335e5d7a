"""A fork server: a process that imports a module once, and then forks a child for each line that it is sent.

`python -m worker.jobs.fork_server MODULE` is the server, and each child calls `MODULE.main(line)`, which gives
the exit code. Importing the module must not start a thread or touch CUDA, since neither survives a fork.

Standard input is a socket to the owner. For each line, the server answers with the child's pid, and then with its
exit code. There is one child at a time. It ends when the server or the owner does.
"""

import importlib
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NoReturn

import psutil

from worker.loading import long_lived

_NUMBER = struct.Struct("i")

_REAP_SECONDS = 10.0
"""A server that has not reported a killed child by then is killed too."""


class Fork:
    """A child of the server. It has no process until the server has loaded."""

    def __init__(self, server: subprocess.Popen[bytes], channel: socket.socket) -> None:
        self._server = server
        self._channel = channel
        self._forked = False
        self._process: psutil.Process | None = None
        self.exit_code: int | None = None
        """Negative for a signal. If the server ended first, it is the server's."""

    def wait(self, seconds: float | None) -> bool:
        """Wait for up to `seconds`, and return whether the child has ended."""
        self._channel.settimeout(seconds)
        with suppress(TimeoutError):
            while self.exit_code is None:
                self._receive()
        return self.exit_code is not None

    def _receive(self) -> None:
        message = b""
        with suppress(ConnectionError):
            message = self._channel.recv(_NUMBER.size)
        if not message:  # The child holds the socket too, so both are gone.
            self.exit_code = self._server.wait()
        elif self._forked:
            self.exit_code = _NUMBER.unpack(message)[0]
        else:
            self._forked = True
            with suppress(psutil.NoSuchProcess):
                self._process = psutil.Process(*_NUMBER.unpack(message))

    def send_signal(self, number: int) -> None:
        if not self._forked:
            self._server.send_signal(number)
        elif self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.send_signal(number)

    def resident_bytes(self) -> int:
        with suppress(psutil.NoSuchProcess):
            if self._process:
                return self._process.memory_info().rss
        return 0

    def kill(self) -> None:
        """Kill the child, and wait until it is gone."""
        if self.exit_code is None:
            self.send_signal(signal.SIGKILL)
            # A server that was killed before it forked must not be taken for a live one afterwards.
            if not (self._forked and self.wait(_REAP_SECONDS)):
                self._server.kill()
                self._server.wait()
                self.wait(None)


class ForkServer:
    """Starts the server, and asks it for children."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self._module = module
        self._environment = environment
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """Start the server unless it is alive. It loads in the background."""
        if self._running is None or self._running[0].poll() is not None:
            self.close()
            owner_end, server_end = socket.socketpair()
            with server_end:
                # -P keeps the working folder off the import path.
                command = [sys.executable, "-P", "-m", __name__, self._module]
                server = subprocess.Popen(command, stdin=server_end.fileno(), env=self._environment)
                self._running = (server, owner_end)
        return self._running

    @contextmanager
    def fork(self, line: str) -> Iterator[Fork]:
        """The child is killed when the block ends."""
        server, channel = self.start()
        child = Fork(server, channel)
        try:
            with suppress(ConnectionError):
                channel.sendall(f"{line}\n".encode())
            yield child
        finally:
            child.kill()

    def close(self) -> None:
        if self._running:
            server, channel = self._running
            self._running = None
            server.kill()
            server.wait()
            channel.close()


def _exit_when_closed(*parent_fds: int) -> NoReturn:
    """Nothing is written to these while a child lives, so they turn readable only when their other end closes."""
    select.select(parent_fds, [], [])
    os._exit(1)


def _run_child(main: Callable[[str], int], line: str, *parent_fds: int) -> NoReturn:
    code = 1
    try:
        threading.Thread(target=_exit_when_closed, args=parent_fds, daemon=True).start()
        code = main(line)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)  # The next child need not wait while Python takes the modules apart.


def _serve(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner.
    with long_lived():
        main = importlib.import_module(module).main
    owner = sys.stdin.fileno()
    server_gone, server_here = os.pipe()
    with suppress(ConnectionError):
        for line in sys.stdin:
            # Some service managers send SIGTERM to every process. The child must have the time to save its state.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if (pid := os.fork()) == 0:
                os.close(server_here)
                _run_child(main, line, owner, server_gone)
            os.write(owner, _NUMBER.pack(pid))
            os.write(owner, _NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


if __name__ == "__main__":
    _serve(sys.argv[1])
    os._exit(0)
