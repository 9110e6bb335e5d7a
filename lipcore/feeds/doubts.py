"""Where a feed must not report `within`, although its model does."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.polls import Axes, Poll
from lipcore.feeds.sensors import SILENT_STEPS
from lipcore.graph.arrays import Bools
from lipcore.inference.result import Prediction
from lipcore.models.power_flow import is_power_flow
from lipcore.numerics.rounding import Floats

ANOTHER_GRID = (
    "There is no prediction. The latest poll was for an earlier model, and has readings that this one does not read, "
    "for which its case would stand in. Send a new poll."
)


def doubtful(model: FeedModel, prediction: Prediction, steps: Floats, request: Mapping[str, Any]) -> Bools:
    """For all nodes and branches at once, or for a forecast, [N]. `steps` is the window of the prediction."""
    if prediction.unfamiliar:
        return np.array(True)
    if is_power_flow(model.model):
        band = prediction.statistical
        is_void = band is not None and bool(np.all(band.verdict == "undecided"))
        return np.array(is_void or prediction.doubt is not None)
    has_range = _has_range(model.vocabulary.features, request)
    if model.target is None:
        lacks = ~np.isfinite(steps[-1, :, : model.graph.features]) & ~model.assumed(steps)
        return np.array((lacks & ~has_range).any())
    latest = steps[: model.past][-SILENT_STEPS:, :, model.target]
    return np.asarray(~np.isfinite(latest).any(axis=0) & ~has_range[model.target])


def is_for_another_grid(model: FeedModel, poll: Poll | None, axes: Axes) -> bool:
    """Whether a poll that a `power_flow` model would refuse was stored before the feed had that model."""
    if poll is None or not model.vocabulary.fills_from_case:
        return False
    is_number = np.isfinite(poll.values)
    return bool(is_number.sum() > is_number[axes.places(model.vocabulary.sensors, model.columns)].sum())


def _has_range(features: Sequence[str], request: Mapping[str, Any]) -> Bools:
    """[F]: the features that `faulty_range` surely covers."""
    ranges = (request.get("tolerance") or {}).get("faulty_range")
    if isinstance(ranges, Mapping):
        return np.array([ranges.get(name) is not None for name in features])
    return np.full(len(features), ranges is not None and all(one is not None for one in ranges))


def varied_readings(stored: Sequence[str], axes: Axes) -> Bools:
    """[sensors, columns]: the readings that were ever sent as null, or with another value than the model would assume.

    However long such a meter is silent, that value must not stand in for it. `stored` is from `with_varied`.
    """
    varied = np.zeros((len(axes.sensors), len(axes.columns)), bool)
    for column, bits in enumerate(stored):
        varied[:, column] = np.unpackbits(np.frombuffer(bytes.fromhex(bits), np.uint8), count=len(varied))
    return varied


def with_varied(stored: Sequence[str], axes: Axes, model: FeedModel, polls: Iterable[Poll]) -> list[str]:
    """Add those of these polls. The result has a bit for each sensor, in hexadecimal, for each column."""
    varied = varied_readings(stored, axes)
    places = axes.places(model.vocabulary.sensors, model.vocabulary.features)
    for poll in polls:
        sent = poll.values[places]
        varied[places] |= ~np.isnan(sent) & ~np.isclose(sent, model.habits.constants, rtol=1e-6) & model.habits.is_read
    return [np.packbits(column).tobytes().hex() for column in varied.T]
