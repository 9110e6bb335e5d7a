"""Prometheus metrics. Those of jobs are read from Redis at each scrape, so every API gives the same."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from redis import RedisError

from worker.devices import WorkerDevice
from worker.jobs.kinds import JOB_KINDS
from worker.jobs.store import FINAL_STATUSES, JobStore

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names where several API processes pool their figures."""

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def _device_metrics(workers: dict[str, WorkerDevice | None]) -> Iterator[Metric]:
    labels = ["worker", "device", "gpu", "gpu_problem"]
    info = GaugeMetricFamily("lipserve_worker_info", "1 for each live worker, with its device.", labels=labels)
    for name, reported in workers.items():
        device = reported or WorkerDevice("unknown")
        info.add_metric([name, device.device, device.gpu or "", device.gpu_problem or ""], 1)
    yield info
    yield GaugeMetricFamily(
        "lipserve_workers_with_unusable_gpu",
        "Workers that are on the CPU although their host has a GPU.",
        sum(1 for device in workers.values() if device and device.gpu_problem),
    )


class _JobCollector(Collector):
    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("lipserve_redis_up", "1 if Redis answers. If not, the figures of jobs are left out.")
        try:
            queued, running, outcomes = self._jobs.counts()
            workers = self._jobs.worker_devices()
        except RedisError:
            up.add_metric([], 0)
        else:
            up.add_metric([], 1)
            yield GaugeMetricFamily("lipserve_queue_depth", "Jobs that wait for a worker.", queued)
            yield GaugeMetricFamily("lipserve_jobs_running", "Jobs that a worker holds.", running)
            yield GaugeMetricFamily("lipserve_live_workers", "Workers that answer.", len(workers))
            yield from _device_metrics(workers)
            ended = CounterMetricFamily("lipserve_jobs", "Jobs that have ended.", labels=["kind", "status"])
            for kind in JOB_KINDS:
                for status in sorted(FINAL_STATUSES):
                    ended.add_metric([kind, status], int(outcomes.get(f"{kind} {status}", 0)))
            yield ended
        yield up


class Metrics:
    def __init__(self, jobs: JobStore) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_JobCollector(jobs))
        if pooled := SHARED_FOLDER in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self.latency = Histogram(
            "lipserve_request_duration_seconds",
            "From a request's arrival to the end of its answer.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=None if pooled else self._registry,
        )
        self._unfamiliar = Counter(
            "lipserve_unfamiliar_predictions",
            "Predictions whose input, or a snapshot of it, was unlike the training data.",
            registry=None if pooled else self._registry,
        )

    def count_prediction(self, fields: dict[str, Any]) -> None:
        flags = fields["unfamiliar"]
        if flags.any() if isinstance(flags, np.ndarray) else flags:
            self._unfamiliar.inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)
