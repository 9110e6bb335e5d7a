"""The settings of the API and the worker. Each is read from a LIPSERVE_* variable."""

import ipaddress
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import SettingsConfigDict

from worker.config.limits import Limits
from worker.config.redis_url import check_redis_url
from worker.errors import StartError

KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Without these, glibc hands each freed tensor back to the kernel and faults it in again next epoch."""

_PREFIX = "LIPSERVE_"
_MAX_THREADS = 8
_DEVICE = r"(auto|cpu|cuda(:(0|[1-9]\d?))?)"


class Settings(Limits):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    host: str = Field(default="127.0.0.1", description="The address that the API listens on.")
    port: int = Field(default=8000, ge=1, le=65535, description="The port of the API.")
    allow_no_keys: bool = Field(
        default=False,
        description="Serve without API keys on an address other than loopback. Whoever reaches it can do everything.",
    )
    allowed_hosts: str = Field(
        default="", description="Domain names, with commas, by which the service is reached while it has no keys."
    )
    data_dir: Path = Field(
        default=Path("lipserve-data"),
        description="Holds data sets, models and names. The API and every worker must see the same folder.",
    )
    redis_url: str | None = Field(
        default=None,
        pattern=r"^(redis|rediss|unix)://",
        repr=False,
        description="`redis://`, `rediss://` or `unix://`, in redis-py's form. Without it, `lipserve up` starts Redis.",
    )
    device: str = Field(
        default="auto",
        pattern=f"^{_DEVICE}(,{_DEVICE})*$",
        description="Where a worker trains: `auto`, `cpu`, `cuda` or `cuda:N`. `up` takes several, with commas.",
    )
    cuda_kernels: bool = Field(
        default=False, description="Use custom CUDA kernels and CUDA graphs in training. No GPU has run them yet."
    )
    workers: int = Field(default=1, ge=1, le=64, description="How many workers `lipserve up` starts for each device.")
    api_processes: int = Field(default=1, ge=1, le=64, description="How many API processes share the port.")
    threads: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="CPU threads for one job or prediction. By default workers share all cores but one, 8 at most.",
    )
    cached_models: int = Field(default=32, ge=1, description="How many models the API keeps loaded.")
    cached_datasets: int = Field(default=4, ge=1, description="How many data sets the API keeps loaded.")
    lease_seconds: float = Field(
        default=15.0,
        ge=1,
        description="How long a silent worker keeps its job before the job is queued again.",
    )
    checkpoint_seconds: float = Field(
        default=2.0, ge=0, description="How often a job saves its state; less often if that would take 5% of its time."
    )
    stop_seconds: float = Field(
        default=6.0, ge=0, le=3600, description="How long a stopping worker waits for its job to save its state."
    )
    max_job_seconds: float = Field(default=86400.0, gt=0, description="A job fails if one attempt runs for longer.")
    max_job_resident_bytes: int | None = Field(
        default=None, ge=1, description="A job fails if its process holds more of the host's memory."
    )
    max_queued_jobs: int = Field(default=1000, ge=1, description="How many jobs of one team may wait.")
    max_feeds: int = Field(default=1000, ge=0, description="How many feeds one team may have.")
    max_feed_polls: int = Field(
        default=120_000,
        ge=100,
        description="The largest `keep_polls` of a feed, and the most polls in one request.",
    )
    max_requests_per_second: float = Field(
        default=1000.0,
        ge=0.1,
        le=1e9,
        description="For one team at one API process. A burst may spend ten seconds' worth at once.",
    )
    keep_jobs_days: float = Field(
        default=30.0,
        ge=0,
        le=36500,
        description="When a job that has ended is deleted. With 0, never. Its model stays.",
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`debug`, `info` (a line for each request and job), `warning` or `error`."
    )

    @property
    def worker_devices(self) -> list[str]:
        return self.device.split(",") * self.workers

    @property
    def needs_keys(self) -> bool:
        """Whether the API must not serve without keys."""
        try:
            return not (self.allow_no_keys or self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback)
        except ValueError:
            return True

    @property
    def compute_threads(self) -> int:
        """One core is left free, because PyTorch's threads stall badly when one of them has to wait."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.threads or min(max((cores - 1) // len(self.worker_devices), 1), _MAX_THREADS)

    def require_redis(self) -> str:
        if self.redis_url is None:
            raise StartError(
                "LIPSERVE_REDIS_URL is not set. Set it, for example to redis://localhost:6379/0, "
                "or use `lipserve up`, which starts Redis itself."
            )
        check_redis_url(self.redis_url)
        return self.redis_url

    def environment(self) -> dict[str, str]:
        """The environment for a child process that is to have these settings.

        This is also how `cuda_kernels` reaches a job, since lipcore reads LIPSERVE_CUDA_KERNELS itself.
        """
        values = self.model_dump(exclude_none=True) | {"data_dir": self.data_dir.resolve()}
        threads = {"OMP_NUM_THREADS": str(self.compute_threads), "OPENBLAS_NUM_THREADS": "1"}
        variables = {_PREFIX + name.upper(): str(value) for name, value in values.items()}
        return {**threads, **KEPT_MEMORY, **os.environ, **variables}


def read_settings(**flags: Any) -> Settings:
    """Flags that are not None win over the environment."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        # A Redis address may hold a password.
        value = "not valid" if name == "redis_url" else repr(problem["input"])
        raise StartError(f"The setting {_PREFIX}{name.upper()} is {value}: {problem['msg']}.") from None
