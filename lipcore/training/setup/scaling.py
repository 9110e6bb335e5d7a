"""Standardisation, and the units of the bound. Both are fitted on the training set alone."""

from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError
from lipcore.graph.arrays import Array, Bools, first
from lipcore.models.input_layout import InputLayout
from lipcore.models.model import Units
from lipcore.numerics.rounding import Floats
from lipcore.options.training import Scale

_RELATIVE_NOISE = 1e-12
"""A standard deviation under this fraction of a column's mean is rounding noise, and the column is constant."""

_MIN_DEVIATION = 1e-30

_MAX_STANDARDISED = 1e9
"""Standardised values are clipped here during training, so that an outlier in held-out data cannot overflow."""

_CHUNK_ENTRIES = 2**16


def _chunks(values: Array) -> list[slice]:
    """Slices of the first axis, small enough that their float64 copies stay in the cache."""
    count = max(_CHUNK_ENTRIES // max(values[:1].size, 1), 1)
    return [slice(start, start + count) for start in range(0, len(values), count)]


@dataclass(frozen=True, eq=False)
class Scaling:
    units: Units
    """The offset is the training mean. The scale is the unit of the bound."""
    deviation: Floats
    """The standard deviation on the training set, or 1 for a constant column."""
    constant: Bools

    @property
    def spread(self) -> Floats:
        """Each column's deviation, in the units of the bound."""
        return self.deviation / self.units.scale

    def typical_spread(self, left_out: Bools | None = None) -> float:
        """The root mean square of `spread`, over the columns that vary."""
        varying = self.spread[~self.constant if left_out is None else ~(self.constant | left_out)]
        return float(np.sqrt(np.mean(varying**2))) if len(varying) else 1.0

    def standardise(self, values: Array) -> Array:
        """Returns (values − mean) / deviation in float32. NaN stays NaN."""
        offset = self.units.offset.astype(np.float64)
        result = np.empty(values.shape, np.float32)
        for chunk in _chunks(values) if values.ndim > offset.ndim else [slice(None)]:
            standard = values[chunk] - offset
            standard /= self.deviation
            result[chunk] = standard.clip(-_MAX_STANDARDISED, _MAX_STANDARDISED, out=standard)
        return result

    def per_column(self, layout: InputLayout) -> "Scaling":
        """Expands one entry per feature to one per input column. The time-of-day columns are not scaled."""
        units = Units(layout.per_column(self.units.offset, time=0), layout.per_column(self.units.scale, time=1))
        return Scaling(units, layout.per_column(self.deviation, time=1), layout.per_column(self.constant, time=False))


def fit_scaling(rows: Array, scale: Scale, *, name: str, of: str) -> Scaling:
    """Fits the mean and the standard deviation to the training `rows`, where NaN is a missing value.

    With [S, N, columns], each node is centred on its own mean, and each column has one deviation around those means.
    `name` and `of` are the option and the kind of column, for error messages.
    """
    counts, sums, squares = np.zeros((3, *rows.shape[1:]))
    for chunk in _chunks(rows):
        counts += (~np.isnan(rows[chunk])).sum(axis=0)
        sums += np.nansum(rows[chunk], axis=0, dtype=np.float64)

    def over_nodes(values: Floats) -> Floats:
        return np.asarray(values.reshape(-1, rows.shape[-1]).sum(axis=0))

    if (absent := over_nodes(counts) == 0).any():
        raise InputError(
            f"{of.capitalize()} {first(absent)[0]} of {'y' if of == 'target' else 'x'} is missing on every training "
            "node. Give it some values, or drop the column."
        )
    mean = over_nodes(sums) / over_nodes(counts)
    centre = np.where(counts > 0, sums / np.maximum(counts, 1), mean)
    for chunk in _chunks(rows):
        squares += np.nansum((rows[chunk] - centre) ** 2, axis=0)
    deviation = np.sqrt(over_nodes(squares) / over_nodes(counts))
    varies = (np.fmax.reduce(rows, axis=0) > np.fmin.reduce(rows, axis=0)).reshape(-1, len(mean)).any(axis=0)
    size = np.abs(centre).reshape(-1, len(mean)).max(axis=0)
    constant = ~varies | (deviation <= np.maximum(_RELATIVE_NOISE * size, _MIN_DEVIATION))
    deviation = np.where(constant, 1.0, deviation).astype(np.float32).astype(np.float64)
    if isinstance(scale, str):
        unit = deviation if scale == "standard" else np.ones_like(deviation)
    elif len(scale) == len(mean):
        # The stored unit is float32. A bound also holds for smaller input units and for larger output units.
        unit = _round_toward(np.array(scale), np.inf if name == "input_scale" else 0.0)
    else:
        raise InputError(f"{name} has {len(scale)} numbers, but the data has {len(mean)} {of}s. Give one each.")
    return Scaling(Units(centre.astype(np.float32), unit.astype(np.float32)), deviation, constant)


def _round_toward(values: Floats, side: float) -> Floats:
    """Rounds to float32 toward `side`, which is 0 or infinity."""
    nearest = values.astype(np.float32)
    wrong_side = nearest < values if side else nearest > values
    return np.where(wrong_side, np.nextafter(nearest, np.float32(side)), nearest).astype(np.float64)


def unscaled(columns: int) -> Scaling:
    """The identity scaling, for a classifier's logits."""
    units = Units(np.zeros(columns, np.float32), np.ones(columns, np.float32))
    return Scaling(units, np.ones(columns), np.zeros(columns, bool))
