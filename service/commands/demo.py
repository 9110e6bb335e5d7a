"""`lipserve demo`: starts a temporary service, trains a model on example data and prints a certified forecast."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from lipclient.commands.output import print_err, print_out
from lipclient.commands.summaries import wrapped

_EXAMPLE_IN_WHEEL = Path(__file__).with_name("example")
_EXAMPLE = _EXAMPLE_IN_WHEEL if _EXAMPLE_IN_WHEEL.is_dir() else Path(__file__).parents[2] / "examples/traffic"

_STEPS = {
    "Ten made-up sensors on a highway have recorded speeds for five days. Train a forecast to survive a broken one:": (
        "train --name highway --series speeds.csv --edges distances.csv --nodes sensors.csv --missing-value 0 "
        "--faults 1 --bound 3"
    ),
    "Any one sensor may read anything from 0 to 80 mph. Given the last hour, is the forecast above 35 mph?": (
        "predict highway last-hour.csv --faulty 1 --faulty-range 0,80 --min 35 --nodes km1,km17"
    ),
    "Now break one. In this copy of that hour, km17 is stuck at 65 mph. Its jam is still forecast:": (
        "predict highway broken-hour.csv --tolerance 0 --min 35 --nodes km1,km17"
    ),
}


def demo(
    context: typer.Context,
    stay: Annotated[bool, typer.Option("--stay", help="Then keep the service up, to try its web console.")] = False,
) -> None:
    """Go from nothing to a certified forecast, in a minute.

    It starts a service of its own, and leaves nothing behind.
    """
    root = context.find_root().command
    # The caller's settings might name a service in use.
    for name in [name for name in os.environ if name.startswith("LIPSERVE_") and name != "LIPSERVE_DEVICE"]:
        del os.environ[name]
    print_out("Starting a service in a temporary folder.")
    with _temporary_service() as (process, url), chdir(_EXAMPLE):
        for introduction, line in _STEPS.items():
            print_out("", *wrapped(introduction), "", f"$ lipserve {line}")
            if code := root.main([*shlex.split(line), "--url", url], "lipserve", standalone_mode=False):
                raise typer.Exit(code)
        print_out("", f"The files are in {_EXAMPLE}.", "For your own, start `lipserve up`, and run the same commands.")
        if stay:
            print_out(f"The web console is at {url}. Ctrl-C stops it.")
            with suppress(KeyboardInterrupt):
                process.wait()


@contextmanager
def _temporary_service() -> Iterator[tuple[subprocess.Popen[str], str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-P", "-m", "lipclient", "up", "--port", str(port), "--data-dir"]
    quiet = os.environ | {"LIPSERVE_LOG_LEVEL": "error"}
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda signum, _: sys.exit(128 + signum))
    with (
        tempfile.TemporaryDirectory(prefix="lipserve-demo-") as folder,
        subprocess.Popen([*command, folder], env=quiet, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            if not any("is ready" in line for line in process.stdout or ()):
                print_err("lipserve: The demo's service did not start. See its message above.")
                raise typer.Exit(1)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()
