"""One team's feeds as Prometheus gauges. They are read from the data folder, so every API process gives the same."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lipcore.inference.request import DEFAULT_COVERAGE
from service.context import Context
from service.feeds.monitoring import summary
from worker.errors import NotFoundError, ServiceError

_GAUGES = {
    "up": "1 if the feed's database can be read. If not, its other gauges are left out.",
    "polls": "Different times that the feed has received.",
    "last_poll_timestamp_seconds": "When its last poll arrived, or else when it was made.",
    "advanced_timestamp_seconds": "When the time of its latest poll last moved on, or else when it was made.",
    "has_prediction": "1 if its latest window gives a prediction.",
    "unfamiliar": "1 if its latest window is unlike the training data.",
    "silent_sensors": "Sensors with no reading in its last three polls.",
    "stuck_sensors": "Sensors that repeat one value.",
    "coverage": "The share of the last day's labels that its statistical band held.",
    "nominal_coverage": "The share that the band should hold.",
    "band_scale": "The most that it has had to widen the band of any output by.",
}


class FeedCollector(Collector):
    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        gauges = {name: _gauge(name, text) for name, text in _GAUGES.items()}
        verdicts = _gauge("verdicts", "Nodes and branches with a limit, by their worst verdict.", "verdict")
        errors = _gauge("mae", "The mean absolute error over the last day, by step or target, from 0.", "output")
        for record in self._context.feeds.records():
            name = record["name"]
            try:
                feed = summary(self._context, record)
            except NotFoundError:
                continue
            except (ServiceError, OSError, ValueError):
                gauges["up"].add_metric([name], 0)
                continue
            for gauge, value in _values(feed).items():
                if value is not None:
                    gauges[gauge].add_metric([name], value)
            for verdict, count in feed["verdicts"].items():
                verdicts.add_metric([name, verdict], count)
            for output, scores in enumerate(feed["scores"]["recent"]["per_output"] if feed["scores"] else ()):
                if scores["mae"] is not None:
                    errors.add_metric([name, str(output)], scores["mae"])
        yield from (*gauges.values(), verdicts, errors)


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"lipserve_feed_{name}", text, labels=["feed", *labels])


def _values(feed: dict[str, Any]) -> dict[str, float | None]:
    return {
        "up": 1,
        "polls": feed["polls"],
        "last_poll_timestamp_seconds": datetime.fromisoformat(feed["received"] or feed["created"]).timestamp(),
        "advanced_timestamp_seconds": datetime.fromisoformat(feed["advanced"] or feed["created"]).timestamp(),
        "has_prediction": feed["input"] != "none",
        "unfamiliar": feed["input"] == "unfamiliar",
        "silent_sensors": len(feed["silent"]),
        "stuck_sensors": len(feed["stuck"]),
        "coverage": feed["scores"] and feed["scores"]["recent"]["coverage"],
        "nominal_coverage": feed["coverage"] or DEFAULT_COVERAGE,
        "band_scale": max(feed["band_scale"], default=None),
    }
