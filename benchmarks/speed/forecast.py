"""A traffic forecast with intervals for many clients at once, beside FastAPI routes that compute nothing.

Both servers are one uvicorn process with the same loop and parser. Each request has another window of readings.
"""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson

from benchmarks.speed.rows import Row, Setting, in_turns
from benchmarks.speed.served import server_settings, service, train, upload
from benchmarks.speed.wire import ask_once, crowd, post
from benchmarks.stack import free_port, wait_for
from lipcore import read_files
from worker.config.settings import Settings

CLIENTS = 32
TARGET = 0.5
PEERS = {
    "/typed": "an empty route with a pydantic body",
    "/untyped": "an empty route with a `dict` body",
    "/bytes": "a route that only reads the bytes",
}
"""The target is about the first, which like `/predict` checks that each reading is a number."""


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def _empty_routes(setting: Setting) -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.speed.empty", str(port)]
    environment = Settings().environment() | server_settings(setting)
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment) as process:
        try:
            wait_for(partial(_listens, port))
            yield port
        finally:
            process.terminate()


def _send(port: int, requests: list[bytes]) -> int:
    crowd(port, requests, clients=CLIENTS)
    return len(requests)


def rows(setting: Setting) -> Iterator[Row]:
    folder = setting.data / "traffic-la"
    files = {"series": (folder / "los_speed.csv").read_bytes(), "edges": (folder / "los_adj.csv").read_bytes()}
    x = read_files(series=files["series"], edges=files["edges"]).x
    rounds, count = (1, CLIENTS) if setting.small else (6, 320)
    with _empty_routes(setting) as empty, service(setting) as (stack, port):
        options = {"lipschitz_bound": 2, "epochs": 1, "promote": True}
        window = train(stack, dataset=upload(stack, files=files), name="speed-forecast", **options)["options"]["window"]
        asked = {"model": "speed-forecast", "tolerance": {"absolute": 2}}
        bodies = [orjson.dumps(asked | {"x": x[start : start + window].tolist()}) for start in range(count)]
        assert len(orjson.loads(ask_once(port, post("/predict", bodies[0])))["lower"]) == x.shape[1]
        ports = {"/predict": port} | dict.fromkeys(PEERS, empty)
        senders = {path: partial(_send, at, [post(path, body) for body in bodies]) for path, at in ports.items()}
        rates = {path: 1 / seconds for path, seconds in in_turns(senders, rounds).items()}
    for path, peer in PEERS.items():
        share = rates["/predict"] / rates[path]
        counts = path == next(iter(PEERS))
        yield Row(
            work=f"A traffic forecast with intervals, {CLIENTS} clients",
            ours=f"{rates['/predict']:.0f} requests/s",
            peer=f"{rates[path]:.0f} requests/s, {peer}",
            ratio=f"{share:.2f} of its rate",
            target=f"at least {TARGET}" if counts else "",
            met=share >= TARGET if counts else None,
        )
