"""Node coordinates. They are only used for drawing, so invalid ones give a warning and never an error."""

from typing import Any

import numpy as np

from lipcore.errors import InputError
from lipcore.graph.arrays import check_shape, numbers
from lipcore.numerics.rounding import FLOAT32_MAX, Floats


def read_pos(value: Any, nodes: int, warnings: list[str]) -> Floats | None:
    """Return `pos` [N, 2], with a row of NaN for a node without finite coordinates, or None if it is unusable."""
    try:
        given, _ = numbers("pos", value)
        check_shape("pos", given, (nodes, 2), "east and north for each node")
    except InputError as error:
        warnings.append(f"The coordinates are ignored. {error}")
        return None
    placed = np.asarray((np.abs(given) <= FLOAT32_MAX).all(axis=1))
    if not placed.all():
        warnings.append(f"{np.count_nonzero(~placed)} node(s) have no finite coordinates, and so no place on the map.")
    return np.where(placed[:, None], given.astype(np.float64), np.nan) if placed.any() else None


def from_degrees(degrees: Floats) -> Floats:
    """Apply an equirectangular projection to longitudes and latitudes [N, 2].

    east = longitude · cos(middle latitude) and north = latitude, both in degrees of latitude.
    """
    longitude, latitude = degrees.T
    known = np.isfinite(degrees).all(axis=1)
    if not known.any():
        return degrees
    if np.ptp(longitude[known]) > 180 > np.ptp(longitude[known] % 360):
        longitude = longitude % 360
    middle = (latitude[known].min() + latitude[known].max()) / 2
    return np.column_stack([longitude * np.cos(np.radians(middle)), latitude])
