"""What a forecast's answer has beside its intervals: its band, the filled and the suspect sensors, and advice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError, show
from lipcore.forecasting.imputation import Fill
from lipcore.forecasting.quantiles import PEER_STEPS, RECENT_STEPS, BandInputs
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.inference.limits import Limits
from lipcore.inference.tolerance import Tolerance
from lipcore.models.model import ErrorBand, Model
from lipcore.numerics.rounding import Floats
from lipcore.options.training import MAX_FAULTS


@dataclass(frozen=True, eq=False)
class Windows:
    """The inputs of a batch of forecasts."""

    x: Array
    """[B, N, columns] in raw units, with the missing readings filled in."""
    missing: Bools
    fill_norm: float
    """The Lipschitz constant of filling them in."""
    at_mean: int
    """How many of them had no reading to be filled from, and so are the training mean."""


def checked_windows(model: Model, x: Array, missing: Bools, fill: Fill | None) -> Windows:
    if fill is None:
        return Windows(x, missing, fill_norm=1.0, at_mean=0)
    if missing[..., model.layout.steps_of(model.target_feature)].all():
        raise InputError(
            "Every reading of the target in the window is missing, so a forecast would only be the training mean. "
            "Send a window that has some."
        )
    return Windows(x, missing, fill_norm=fill.norm, at_mean=int(np.count_nonzero(~fill.weights.any(axis=1))))


def statistical_widths(model: Model, windows: Windows, forecast: Floats, rows: Ints, coverage: float) -> Floats:
    """[2, B, rows, T] in raw units: how far the band reaches below and above `forecast`."""
    band = model.error_band
    assert band is not None and band.heads is not None
    inputs = band_inputs(model, windows.x, windows.missing, forecast, rows)
    return np.moveaxis(band_widths(band, coverage, band.heads.features(inputs), inputs.missing[..., -1], rows), -2, 0)


def band_inputs(model: Model, x: Array, missing: Bools, forecast: Floats, rows: Ints) -> BandInputs:
    """`x` is filled raw inputs, [B, N, columns], and `forecast` is [B, rows, T] in raw units."""
    assert model.error_band is not None and model.imputer is not None
    steps = model.layout.steps_of(model.target_feature)
    readings = x[..., steps][..., -RECENT_STEPS:].astype(np.float64)
    means = model.input_units.offset[..., model.target_feature, None]
    peers = readings[..., -PEER_STEPS:]
    if (donors := model.imputer.donors) is not None:
        centred = np.ascontiguousarray((peers - means).swapaxes(-1, -2))
        peers = donors.conditional_mean(centred, model.target_feature).swapaxes(-1, -2) + means
    scale = model.error_band.scale
    return BandInputs(
        recent=readings.take(rows, -2),
        missing=missing[..., steps][..., -RECENT_STEPS:].take(rows, -2),
        peers=peers.take(rows, -2),
        forecast=forecast,
        mean=means if means.ndim == 1 else means[rows],
        error_scale=scale if scale.ndim == 1 else scale[rows],
        clock=x[..., model.layout.readings :].take(rows, -2),
    )


def band_widths(band: ErrorBand, coverage: float, features: Array, filled: Bools, rows: Ints) -> Floats:
    """[B, rows, 2, T] in raw units: how far the band reaches below and above the forecast."""
    assert band.heads is not None and band.filled_factors is not None
    factors = np.where(filled[..., None], band.filled_factors[coverage], band.factors[coverage])
    scale = band.scale if band.scale.ndim == 1 else band.scale[rows]
    return np.asarray(band.heads.widths(features) * (scale * factors)[..., None, :])


def latest_missing(model: Model, missing: Bools) -> Bools:
    """[..., N]: where any reading of the window's last step is missing."""
    layout = model.layout
    return np.asarray(missing[..., layout.window_columns - layout.features : layout.window_columns].any(axis=-1))


def suspects(model: Model, x: Array, missing: Bools) -> Ints | None:
    """For one filled input, [N, columns]. A trusted feature is never suspect. None for a model with no donors."""
    if model.imputer is None or model.imputer.donors is None:
        return None
    layout = model.layout
    latest = slice(layout.window_columns - layout.features, layout.window_columns)
    present = ~missing[:, latest]
    present[:, [column for column in model.network.trusted if column < layout.features]] = False
    centred = x[:, latest] - model.input_units.offset[:, latest].astype(np.float64)
    return np.array(model.imputer.donors.suspects(centred, present), np.int64)


def request_warnings(model: Model, tolerance: Tolerance | None, limits: Limits | None) -> Iterator[str]:
    options = model.options
    if options.task == "forecast" and tolerance is not None and (tolerance.faulty or 0) > options.faults:
        built = f"for {options.faults} broken sensor(s)" if options.faults else "without faults"
        yield (
            f"tolerance.faulty is {tolerance.faulty}, but the model was trained {built}, so its intervals may span "
            f"much of faulty_range. For narrow ones, train with faults: {min(tolerance.faulty or 0, MAX_FAULTS)}."
        )
    if limits is not None and (ends := model.output_units.limits) is not None:
        for name, values in (("min", limits.min), ("max", limits.max)):
            beyond = (
                (values <= ends[0]) | (values > ends[1]) if name == "min" else (values < ends[0]) | (values >= ends[1])
            )
            if len(outside := values[beyond & np.isfinite(values)]):
                yield (
                    f"limits.{name} has {outside[0]:g}, which is not inside the model's target_range of "
                    f"{show(list(options.target_range or ()))}. Every forecast is held to that range, so this limit "
                    "gives the same verdict whatever the readings."
                )


def missing_note(count: int, at_mean: int, uncovered: int, *, has_intervals: bool) -> str:
    """For the warnings. `uncovered` of the `count` missing readings have no `faulty_range`."""
    note = f"{count} missing reading(s) are filled in from the sensor's other readings and from other sensors."
    if at_mean:
        note += f" {at_mean} of them have no reading to be filled from, and enter as the training mean."
    if not has_intervals:
        return note
    if not uncovered:
        return f"{note} The intervals cover their whole faulty_range."
    return (
        f"{note} For {uncovered} reading(s), the intervals and verdicts are about the filled value, and not about what "
        "the sensor would have read. To cover that, send tolerance.faulty_range."
    )
