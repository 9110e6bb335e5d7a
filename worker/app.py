"""The Celery worker: one job at a time, on one device. `python -m worker.app` starts it."""

import ctypes
import multiprocessing
import os
import secrets
import socket
import threading
import warnings
from contextlib import suppress
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from redis import RedisError

from worker.broker import TASK, Broker, every_second
from worker.folder import Folder
from worker.jobs import JobStore
from worker.settings import Settings, read_settings
from worker.supervisor import Supervisor


def run_worker(settings: Settings) -> None:
    """Work until SIGTERM or Ctrl-C, and then hand the present job back to the queue."""
    jobs = JobStore(settings, Folder(settings.data_dir))
    broker = Broker(jobs)
    name = f"lipserve-{secrets.token_hex(3)}@{socket.gethostname()}"
    # Shared memory, because the signal reaches Celery's main process and the job is watched by its child.
    stopping = multiprocessing.RawValue(ctypes.c_bool, False)
    supervisor = Supervisor(settings, jobs, stopping=lambda: bool(stopping.value))
    stop_upkeep = threading.Event()

    def run(job: str) -> None:
        supervisor.run(job)

    def upkeep() -> None:
        jobs.mark_alive(name)
        broker.reap()

    def on_child_start(**_: Any) -> None:
        supervisor.prepare()

    def on_ready(**_: Any) -> None:
        every_second(upkeep, stop_upkeep)

    def on_stop(**_: Any) -> None:
        stopping.value = True
        stop_upkeep.set()

    broker.celery.task(name=TASK, shared=False)(run)
    signals.worker_process_init.connect(on_child_start)
    signals.worker_ready.connect(on_ready)
    signals.worker_shutting_down.connect(on_stop)
    # Celery warns about root because of pickled messages, and only JSON is accepted here.
    os.environ.setdefault("C_FORCE_ROOT", "1")
    warnings.filterwarnings("ignore", category=SecurityWarning)
    try:
        broker.celery.worker_main(
            [
                *("--quiet", "worker", "--pool=prefork", "--concurrency=1", "--loglevel=WARNING"),
                *(f"--hostname={name}", "--without-gossip", "--without-mingle", "--without-heartbeat"),
            ]
        )
    finally:
        with suppress(RedisError):
            jobs.mark_gone(name)


if __name__ == "__main__":
    run_worker(read_settings())
