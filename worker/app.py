"""The Celery worker: one job at a time, on one device. `python -m worker.app` starts it."""

import ctypes
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
import warnings
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from celery.utils.log import get_multiprocessing_logger
from redis import RedisError

from worker.config.settings import Settings, read_settings
from worker.devices import find_device
from worker.errors import StartError
from worker.jobs.broker import ASSIST_TASK, TASK, Broker
from worker.jobs.lease import Lease
from worker.jobs.maintenance import Maintenance, every_second
from worker.jobs.store import JobStore
from worker.jobs.supervisor import Supervisor
from worker.logs import log_as_json
from worker.storage.folder import DataFolder

log = logging.getLogger("lipserve")


def run_worker(settings: Settings) -> None:
    """Run jobs until SIGTERM or Ctrl-C, and then put the running job back in the queue."""
    if "," in settings.device:
        raise StartError(f"The device is {settings.device}, but a worker has one. Start a worker for each.")
    folder = DataFolder(settings.data_dir)
    jobs = JobStore(settings, folder)
    broker = Broker(jobs)
    name = f"lipserve-{secrets.token_hex(3)}@{socket.gethostname()}"
    device = find_device(settings.device)
    # Jobs get the resolved device, so none can fall back to the CPU while the worker reports a GPU.
    settings = settings.model_copy(update={"device": device.device})
    log_as_json("worker", settings.log_level)
    level = logging.WARNING if device.gpu_problem else logging.INFO
    log.log(level, "The worker computes on %s", device.describe(), extra={"fields": {"worker": name, **asdict(device)}})
    # Shared memory, because the signal reaches Celery's main process and the job is watched by its child.
    stopping = multiprocessing.RawValue(ctypes.c_bool, False)
    terminated = threading.Event()
    supervisor = Supervisor(settings, folder, jobs, stopping=lambda: bool(stopping.value) or terminated.is_set())
    stop_maintenance = threading.Event()

    def run(job: str) -> None:
        # Some service managers send SIGTERM to every process. This one must live to queue the job again.
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        try:
            supervisor.run(job)
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
            terminated.clear()

    def assist(job: str, attempt: int) -> None:
        supervisor.assist(Lease(job, attempt))

    def on_logging(**_: Any) -> None:
        log_as_json("worker", settings.log_level)
        get_multiprocessing_logger().propagate = True

    def on_child_start(**_: Any) -> None:
        supervisor.prepare()

    def on_child_end(**_: Any) -> None:
        supervisor.close()

    def on_ready(**_: Any) -> None:
        maintenance = Maintenance(settings, folder, jobs, broker)
        every_second([lambda: jobs.mark_alive(name, device), *maintenance.steps()], stop_maintenance)

    def on_stop(**_: Any) -> None:
        stopping.value = True
        stop_maintenance.set()

    broker.celery.task(name=TASK, shared=False)(run)
    broker.celery.task(name=ASSIST_TASK, shared=False)(assist)
    signals.setup_logging.connect(on_logging)
    signals.worker_process_init.connect(on_child_start)
    signals.worker_process_shutdown.connect(on_child_end)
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
    try:
        run_worker(read_settings())
    except StartError as error:
        sys.exit(f"lipserve: {error}")
