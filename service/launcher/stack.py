"""`lipserve up`: Redis, the workers and the API, started and stopped together."""

import fcntl
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from redis import RedisError

from service.http.keys import check_exposure
from service.launcher.children import Child
from service.launcher.gpus import expand_auto_device
from service.launcher.local_redis import find_server, reserve_disk_space, server_command, socket_path
from service.probe import answers
from worker.config.settings import Settings
from worker.devices import WorkerDevice
from worker.errors import StartError
from worker.jobs.store import JobStore
from worker.logs import log_as_json
from worker.storage.folder import DataFolder

_TICK_SECONDS = 0.1
_RESTART_SECONDS = 1.0
_EXIT_SECONDS = 5.0

log = logging.getLogger("lipserve")


def up(settings: Settings) -> None:
    """Run until SIGTERM or Ctrl-C. Once the stack is ready, a process that dies is started again."""
    log_as_json("launcher", settings.log_level)
    with ExitStack() as stack:
        _Supervisor(settings.model_copy(update={"device": expand_auto_device(settings.device)}), stack).run()


class _Supervisor:
    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self._children: list[Child] = []
        self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup sets it to be ignored.
            signal.signal(signal.SIGHUP, self._stop)
        folder = DataFolder(self._settings.data_dir)
        check_exposure(self._settings, folder)
        _check_port(self._settings)
        manages_redis = self._settings.redis_url is None
        if manages_redis:
            self._start_redis(folder)
        else:
            self._check_redis(folder)
        jobs = JobStore(self._settings, folder)
        earlier_workers = _local_workers(jobs)
        # -P keeps the working folder off the import path.
        python = [sys.executable, "-P", "-m"]
        threads = self._settings.compute_threads
        servers = [
            self._start("worker", [*python, "worker.app"], device=device, threads=threads)
            for device in self._settings.worker_devices
        ]
        servers.append(self._start("API", [*python, "service.server"]))
        for server in servers:
            self._stack.callback(server.terminate)
        devices: list[WorkerDevice] = []

        def is_ready() -> bool:
            """Every worker must have started, so that one whose GPU cannot be used stops the whole stack."""
            devices[:] = [device for name, device in _local_workers(jobs).items() if name not in earlier_workers]
            return len(devices) >= len(self._settings.worker_devices) and answers(self._settings, "/readyz")

        if self._wait_for(is_ready):
            self._announce(folder, devices)
        self._supervise(folder, manages_redis=manages_redis)

    def _announce(self, folder: DataFolder, devices: list[WorkerDevice]) -> None:
        host = self._settings.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{self._settings.port}"
        lines = [f"lipserve is ready at {address} (data in {folder.root}; Ctrl-C stops it)"]
        lines += [f"A worker computes on {device.describe()}" for device in devices]
        print("\n".join(lines), flush=True)

    def _supervise(self, folder: DataFolder, *, manages_redis: bool) -> None:
        """Restart any child that exits, until a signal asks to stop."""
        while not self._stopping:
            for child in self._children:
                if child.exit_code is not None:
                    log.warning("The %s ended with code %d. Restarting it.", child.name, child.exit_code)
                    time.sleep(_RESTART_SECONDS)
                    if manages_redis:
                        reserve_disk_space(folder.root / "redis")
                    child.restart()
            time.sleep(_TICK_SECONDS)

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, name: str, command: list[str], pass_fds: tuple[int, ...] = (), **overrides: object) -> Child:
        environment = self._settings.model_copy(update=overrides).environment()
        child = Child(
            name, command, environment, grace_seconds=self._settings.stop_seconds + _EXIT_SECONDS, pass_fds=pass_fds
        )
        self._children.append(child)
        self._stack.callback(child.stop)
        return child

    def _start_redis(self, folder: DataFolder) -> None:
        redis_folder = folder.root / "redis"
        redis_folder.mkdir(mode=0o700, exist_ok=True)
        lock = self._stack.enter_context((redis_folder / "lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(
                f"Another lipserve is using the data folder {folder.root}. Stop it, or choose another --data-dir."
            ) from None
        reserve_disk_space(redis_folder)
        path = self._stack.enter_context(socket_path(redis_folder))
        self._settings = self._settings.model_copy(update={"redis_url": f"unix://{path}"})
        # Redis inherits the lock, so no second one can open its files while it lives.
        self._start("Redis server", server_command(find_server(), redis_folder, path), pass_fds=(lock.fileno(),))
        self._wait_for(lambda: self._redis_error(folder) is None, hint=str(redis_folder / "redis.log"))

    def _check_redis(self, folder: DataFolder) -> None:
        if error := self._redis_error(folder):
            raise StartError(
                f"The Redis at LIPSERVE_REDIS_URL does not answer ({error}). Start it, or unset the variable."
            )

    def _redis_error(self, folder: DataFolder) -> str | None:
        try:
            JobStore(self._settings, folder).live_workers()
        except RedisError as error:
            return str(error).rstrip(".")
        return None

    def _wait_for(self, condition: Callable[[], bool], *, hint: str = "its message above") -> bool:
        while not self._stopping:
            for child in self._children:
                if child.exit_code is not None:
                    raise StartError(f"The {child.name} ended with code {child.exit_code} at start. See {hint}.")
            if condition():
                return True
            time.sleep(_TICK_SECONDS)
        return False


def _local_workers(jobs: JobStore) -> dict[str, WorkerDevice]:
    """The live workers on this host, by name. Other hosts may share the same Redis."""
    try:
        workers = jobs.worker_devices()
    except RedisError:
        return {}
    return {name: device for name, device in workers.items() if device and name.endswith(f"@{socket.gethostname()}")}


def _check_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise StartError(
            f"Port {settings.port} on {settings.host} cannot be used ({cause}). Choose another with --port."
        ) from None
