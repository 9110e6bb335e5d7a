"""Prometheus metrics. Those of jobs are read from Redis at each scrape, so every API gives the same."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from redis import RedisError

from worker.jobs import FINAL_STATUSES, JobStore

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names where several API processes pool their figures."""

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class _Jobs(Collector):
    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("lipserve_redis_up", "1 if Redis answers. If not, the figures of jobs are left out.")
        try:
            (queued, running, outcomes), workers = self._jobs.counts(), self._jobs.live_workers()
        except RedisError:
            up.add_metric([], 0)
        else:
            up.add_metric([], 1)
            yield GaugeMetricFamily("lipserve_queue_depth", "Jobs that wait for a worker.", queued)
            yield GaugeMetricFamily("lipserve_jobs_running", "Jobs that a worker holds.", running)
            yield GaugeMetricFamily("lipserve_live_workers", "Workers that answer.", len(workers))
            ended = CounterMetricFamily("lipserve_jobs", "Jobs that have ended.", labels=["kind", "status"])
            for kind in ("train", "attack"):
                for status in sorted(FINAL_STATUSES):
                    ended.add_metric([kind, status], int(outcomes.get(f"{kind} {status}", 0)))
            yield ended
        yield up


class Metrics:
    def __init__(self, jobs: JobStore) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_Jobs(jobs))
        if pooled := SHARED_FOLDER in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self.latency = Histogram(
            "lipserve_request_duration_seconds",
            "From a request's arrival to the end of its answer.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=None if pooled else self._registry,
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)
