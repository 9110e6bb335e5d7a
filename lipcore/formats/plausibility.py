"""Warnings about readings that were read as they stand, but may not be what the user means."""

import re

import numpy as np

from lipcore.errors import show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.graph.arrays import Array, reduce_columns

_LOW_MARKERS = (-1, -2, -9, -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -32768, -99999, -999999)
_HIGH_MARKERS = (254, 255, 999, 999.9, 9999, 9999.9, 32767, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1)

_POWER_FLOW_NAME = re.compile(r"^[pq][dg]?$|(?<![a-z])([mk]w|[mk]var|pu|injections?)(?![a-z])", re.IGNORECASE)
_POWER_FLOW_RESULT = re.compile(
    r"(res_)?(bus_)?(v[ma]|vm_(pu|kv)|va_(deg|degrees?|rad)|v_mag_pu|v_ang|voltage(_?(angle|magnitude|pu))?|angle"
    r"|loading(_percent)?|i_((from|to)_)?ka|[pq](l|_from|_to)_m(w|var))",
    re.IGNORECASE,
)


def warn_of_readings(node_data: NodeData, file: str, context: ReadContext, *, zeros: bool = True) -> None:
    """Give all these warnings. `zeros` is false for a grid, where a bus with no injection reads 0."""
    _warn_of_markers(node_data, file, context)
    _warn_of_results(node_data, context)
    if zeros and file == "series":
        _warn_of_zeros(node_data, context)


def _warn_of_markers(node_data: NodeData, file: str, context: ReadContext) -> None:
    arrays = [node_data.x] if node_data.y is None or node_data.classes else [node_data.x, node_data.y]
    counts: dict[float, int] = {}
    for array in arrays:
        rows = array.reshape(-1, array.shape[-1])
        has_low = np.isin(reduce_columns(np.fmin, rows), np.array(_LOW_MARKERS, rows.dtype))
        has_high = np.isin(reduce_columns(np.fmax, rows), np.array(_HIGH_MARKERS, rows.dtype))
        for column in np.flatnonzero(has_low | has_high):
            for marker, count in _outlying_markers(rows[:, column]).items():
                counts[marker] = counts.get(marker, 0) + count
    if counts:
        found = ", ".join(f"{marker} ({count} time(s))" for marker, count in sorted(counts.items()))
        settings = " and ".join(f"missing_value={marker}" for marker in (*context.markers, *sorted(counts)))
        context.warn(
            f"{file} has {found}, apart from its other readings. Such values are likely markers of missing readings, "
            f"but are kept. If they mean that, set {settings}."
        )


def _outlying_markers(values: Array) -> dict[float, int]:
    """Count the usual markers that lie beyond all other values: negative where none of those is, or far from them."""
    masks = {marker: values == marker for marker in (*_LOW_MARKERS, *_HIGH_MARKERS)}
    masks = {marker: mask for marker, mask in masks.items() if mask.any()}
    others = values[~np.logical_or.reduce([np.isnan(values), *masks.values()])]
    if not len(others) or np.isin(others, (0, 1)).all():
        return {}
    low = float(others.min())
    high = float(others.max())
    margin = (high - low) / 4
    return {
        marker: int(np.count_nonzero(mask))
        for marker, mask in masks.items()
        if marker < 0 <= low or marker < min(low - margin, 2 * low) or marker > max(high + margin, 1.2 * high)
    }


def _warn_of_results(node_data: NodeData, context: ReadContext) -> None:
    """Warn of features that a power flow computes, where it also computes a target."""
    if not any(map(_POWER_FLOW_RESULT.fullmatch, node_data.fields.get("target_names") or ())):
        return
    if results := list(filter(_POWER_FLOW_RESULT.fullmatch, node_data.fields.get("feature_names") or ())):
        context.warn(
            f"The column(s) {show(results)} are results of a power flow, but are read as inputs, so every prediction "
            "will need them, and a schedule has none. Add them to target or to ignore."
        )


def _warn_of_zeros(node_data: NodeData, context: ReadContext) -> None:
    """Warn of zeros that may come from a dead sensor. Signed, binary and power-flow features are exempt."""
    x = node_data.x
    if any(map(_POWER_FLOW_NAME.search, node_data.fields.get("feature_names") or ())) or not (x == 0).any():
        return
    suspect = ~reduce_columns(np.logical_or, x < 0) & reduce_columns(np.logical_or, (x > 0) & (x != 1))
    zeros = (x == 0)[..., suspect]
    if not (count := np.count_nonzero(zeros)):
        return
    advice = "If 0 means a dead sensor, set missing_value=0."
    if len(x) > 1 and (zeros == zeros[0]).all():
        advice = "Each is 0 throughout, as at a bus with no injection. If those sensors are dead, empty their cells."
    context.warn(f"{count} reading(s) in series are 0, and are kept. {advice}")
