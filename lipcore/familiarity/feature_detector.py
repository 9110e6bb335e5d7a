"""The detector for any graph. It tests each reading's range, and each feature's mean and magnitude over the nodes.

A feature's magnitude is the mean of its absolute values. All statistics are in raw units.
"""

import math

import numpy as np

from lipcore.cache import memoize
from lipcore.familiarity.finding import (
    MAX_REPORTED_NODES,
    Finding,
    excess,
    extreme_threshold,
    max_outlier_nodes,
    worst_first,
)
from lipcore.familiarity.readings import Readings, to_float32
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TRAIN, VALIDATION
from lipcore.models.examples import batches, evenly
from lipcore.models.input_profile import FeatureProfile
from lipcore.numerics.rounding import Floats

MIN_DEVIATION = 1e-30

RESOLUTION = 1e-6
"""A relative difference below this may come from rounding to float32."""

_SAMPLE_ENTRIES = 2**20
_MAX_GROUPS = 256
_BLOCK_ENTRIES = 2**18

_LOG_ODDS = 8.0
"""L in Bernstein's inequality: a mean over independent nodes exceeds its bound with probability at most e^−L."""

_ENOUGH_ROWS = 100
"""With fewer training rows, a constant value or a constant sign may be chance."""


def fit_features(readings: Readings, parts: Array) -> FeatureProfile:
    """Fit the profile, given the split `parts` [S, N]. Means use the training set; limits use validation too."""
    width = readings.graph.features
    training = np.flatnonzero(parts == TRAIN)
    known = np.flatnonzero((parts == TRAIN) | (parts == VALIDATION))
    sample = readings.rows(evenly(training, max(_SAMPLE_ENTRIES // width, 256))).astype(np.float64)
    seen = _extremes(readings, known)
    sample[:, np.isnan(sample).all(axis=0)] = seen.mean(axis=0)[np.isnan(sample).all(axis=0)]
    mean = np.nanmean(sample, axis=0)
    magnitude = np.nanmean(np.abs(sample), axis=0)
    span = _span(seen, len(known))
    deviation = np.nanstd(sample, axis=0)
    # A sparse feature has a tiny deviation, though a step of its whole span is ordinary.
    deviation = np.maximum(deviation, span / 20)

    groups = [_averages(readings, rows) for part in (TRAIN, VALIDATION) for rows in _groups(readings, parts == part)]
    averages = np.stack([*groups, np.stack([mean, magnitude])])
    lowest = np.fmin.reduce(averages)
    highest = np.fmax.reduce(averages)
    # Few graphs or snapshots say little about how the next one may differ, so they get a wider margin.
    unexplored = np.stack([1.5 * deviation, 0.55 * magnitude]) / np.sqrt(max(len(groups), 2))
    margin = (highest - lowest) / 4 + unexplored + _sampling_error(deviation, span, len(known))
    least_magnitude = _lower_magnitude_limit(lowest[1], margin[1], magnitude)
    return FeatureProfile(
        seen=to_float32(seen),
        reading_limits=to_float32(_reading_limits(sample, seen, span, len(known))),
        mean_limits=to_float32([lowest[0] - margin[0], highest[0] + margin[0]]),
        magnitude_limits=to_float32([least_magnitude, highest[1] + margin[1]]),
        floor=to_float32(_floor(sample, span)),
        mean=to_float32(mean),
        magnitude=to_float32(magnitude),
        deviation=to_float32(deviation),
    )


def _extremes(readings: Readings, rows: Ints) -> Floats:
    """Return each feature's minimum and maximum [2, F], or 0 for a feature with no reading."""
    blocks = (readings.rows(block) for block in batches(rows, readings.graph.features))
    ends = np.concatenate([[np.fmin.reduce(block), np.fmax.reduce(block)] for block in blocks])
    return np.nan_to_num(np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)], np.float64))


def _span(seen: Floats, rows: int) -> Floats:
    """Return the width [F] of each feature's range, or a positive substitute for a constant feature."""
    low, high = seen
    size = np.abs(seen).max(axis=0)
    substitute = size if rows < _ENOUGH_ROWS else 0.01 * size
    span = np.where(high > low, np.maximum(high - low, 10 * RESOLUTION * size), substitute)
    # A column of zeros is probably a rare one-hot or bag-of-words feature, on the scale of the others.
    rare = high[low == 0].max(initial=1.0)
    return np.asarray(np.maximum(np.where(size == 0, 4 * rare, span), MIN_DEVIATION))


def _reading_limits(sample: Floats, seen: Floats, span: Floats, rows: int) -> Floats:
    """Return the observed range [2, F] with a margin, which is wider for long tails and for few rows."""
    tails = np.abs(seen - np.nanquantile(sample, [0.01, 0.99], axis=0))
    margin = span * (0.25 + 20 / rows) + 2 * tails
    low = seen[0] - margin[0]
    high = seen[1] + margin[1]
    if rows >= _ENOUGH_ROWS:
        # If every value was positive, 0 or less is an outlier, however close to 0 the values came.
        low = np.where(seen[0] > 0, np.maximum(low, seen[0] / 1000), low)
        high = np.where(seen[1] < 0, np.minimum(high, seen[1] / 1000), high)
    return np.stack([low, high])


def _floor(sample: Floats, span: Floats) -> Floats:
    """Return the size [F] that some reading must reach: 1/20 of the smallest non-zero row's max norm, in spans."""
    sizes = np.fmax.reduce(np.abs(sample) / span, axis=1)
    return np.asarray(span * sizes[sizes > 0].min() / 20 if (sizes > 0).any() else 0 * span)


def _groups(readings: Readings, chosen: Bools) -> list[Ints]:
    """Return the chosen rows of each snapshot or graph, for an evenly spaced sample of those."""
    graph = readings.graph
    if graph.x.ndim == 3:
        snapshots = evenly(np.flatnonzero(chosen.any(axis=1)), _MAX_GROUPS)
        return [snapshot * graph.nodes + np.flatnonzero(chosen[snapshot]) for snapshot in snapshots]
    rows = np.flatnonzero(chosen[0])
    members = graph.graph_of_node[rows]
    return [rows[members == member] for member in evenly(np.unique(members), _MAX_GROUPS)]


def _averages(readings: Readings, rows: Ints) -> Floats:
    """Return each feature's mean and magnitude [2, F], or NaN for a feature with no reading."""
    totals = np.zeros((3, readings.graph.features))
    for block in batches(rows, readings.graph.features):
        x = readings.rows(block).astype(np.float64)
        totals += [np.nansum(x, axis=0), np.nansum(np.abs(x), axis=0), (~np.isnan(x)).sum(axis=0)]
    return np.asarray(totals[:2] / np.where(totals[2] > 0, totals[2], np.nan))


def _sampling_error(deviation: Floats, span: Floats, count: Array | int) -> Floats:
    """Return Bernstein's bound on the error of a mean of n readings: σ √(2L/n) + 2L · span / (3n)."""
    return np.asarray(deviation * np.sqrt(2 * _LOG_ODDS / count) + 2 * _LOG_ODDS * span / (3 * count))


def _lower_magnitude_limit(least: Floats, margin: Floats, magnitude: Floats) -> Floats:
    """Return a lower limit on a magnitude: least · exp(−margin / magnitude).

    The margin is applied as a ratio, so that readings on a far smaller scale are still noticed. A margin of 4
    magnitudes or more means a sparse feature, which may be 0 at every node, so its limit is 0.
    """
    ratio = margin / np.maximum(magnitude, MIN_DEVIATION)
    return np.where(ratio < 4, least * np.exp(-ratio), 0.0)


def _average_limits(profile: FeatureProfile, count: Array | int) -> tuple[Floats, Floats]:
    """Return the limits on the mean and on the magnitude of `count` readings, each [2, ..., F]."""
    low, high = profile.seen.astype(np.float64)
    deviation = profile.deviation.astype(np.float64)
    error = _sampling_error(deviation, np.maximum(high - low, deviation), count)
    least, most = profile.magnitude_limits.astype(np.float64)
    return (
        np.stack([profile.mean_limits[0] - error, profile.mean_limits[1] + error]),
        np.stack([_lower_magnitude_limit(least, error, profile.magnitude.astype(np.float64)), most + error]),
    )


def _screen_limits(profile: FeatureProfile, nodes: int) -> Floats:
    """Return the limits [2, 4 F] on the minimum, the maximum, the sum and the sum of absolute values."""
    means, magnitudes = _average_limits(profile, nodes)
    return np.concatenate([profile.reading_limits, profile.reading_limits, nodes * means, nodes * magnitudes], axis=1)


def screen_features(profile: FeatureProfile, x: Array) -> Bools:
    """Return a mask [B] of the snapshots of x [B, N, F] that are complete and within all limits, in one pass."""
    nodes, width = x.shape[1:]
    rows = max(_BLOCK_ENTRIES // width, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        if nodes <= rows:
            summary = _summary(x)
        else:
            blocks = np.stack([_summary(x[:, start : start + rows]) for start in range(0, nodes, rows)])
            smallest, largest, sums = np.split(blocks, [width, 2 * width], axis=-1)
            summary = np.concatenate([smallest.min(axis=0), largest.max(axis=0), sums.sum(axis=0)], axis=-1)
    limits = memoize(profile, ("screen", nodes), lambda: _screen_limits(profile, nodes))
    above_floor = (np.abs(summary[:, : 2 * width]).reshape(-1, 2, width) >= profile.floor).any(axis=(1, 2))
    return np.asarray(above_floor & ((summary >= limits[0]) & (summary <= limits[1])).all(axis=1))


def _summary(x: Array) -> Array:
    ones = np.ones(x.shape[1], x.dtype)
    return np.concatenate([_reduce(np.minimum, x), _reduce(np.maximum, x), ones @ x, ones @ np.abs(x)], axis=1)


def _reduce(function: np.ufunc, x: Array) -> Array:
    """Reduce x [B, N, F] over the nodes. numpy has a cost per row, so short rows are first joined into long ones."""
    count, nodes, width = x.shape
    if nodes > 128:
        joined = math.isqrt(nodes)
        whole = nodes - nodes % joined
        head = function.reduce(x[:, :whole].reshape(count, -1, joined * width), axis=1)
        x = np.concatenate([head.reshape(count, joined, width), x[:, whole:]], axis=1)
    return np.asarray(function.reduce(x, axis=1))


def examine_features(profile: FeatureProfile, x: Array) -> Finding:
    """Test one input [steps, N, F]. Outlier readings are left out of the averages, like missing ones."""
    steps, nodes, width = x.shape
    beyond = np.zeros(nodes)
    has_reading = np.ones((1, nodes, 1), bool)
    totals = np.zeros((3, steps, width))
    outlier_counts = np.zeros(width)
    largest = np.zeros((steps, width))
    low, high = profile.reading_limits
    size = max(_BLOCK_ENTRIES // (steps * width), 1)
    for start in range(0, nodes, size):
        # Nearly all nodes have every reading within its limits, and only add to the sums.
        block = x[:, start : start + size]
        is_plain = np.asarray(((block >= low) & (block <= high)).all(axis=(0, 2)))
        rows = start + np.flatnonzero(~is_plain)
        plain = block[:, is_plain] if len(rows) else block
        sizes = np.abs(plain)
        totals[:2] += [plain.sum(axis=1, dtype=np.float64), sizes.sum(axis=1, dtype=np.float64)]
        totals[2] += plain.shape[1]
        largest = np.maximum(largest, sizes.max(axis=1, initial=0))
        if not len(rows):
            continue
        block = x[:, rows].astype(np.float64)
        outside = excess(block, profile.reading_limits) / profile.deviation
        observed = ~np.isnan(block)
        usable = observed & (outside == 0)
        kept = np.where(usable, block, 0)
        totals += [kept.sum(axis=1), np.abs(kept).sum(axis=1), usable.sum(axis=1)]
        largest = np.fmax(largest, np.fmax.reduce(np.abs(block), axis=1))
        outlier_counts += (outside > 0).any(axis=0).sum(axis=0)
        has_reading[0, rows, 0] = observed.any(axis=(0, 2))
        beyond[rows] = outside.max(axis=(0, 2))
    count = np.maximum(totals[2], 1)
    means, magnitudes = _average_limits(profile, count)
    shift = excess(totals[0] / count, means) + excess(totals[1] / count, magnitudes)
    shift = np.where(totals[2] > 0, shift / profile.deviation, 0).max(axis=0)
    # Each feature may be 0 throughout a small graph, but all of them being tiny points to a far larger unit.
    tiny = (largest < profile.floor).all(axis=1) & (totals[2] > 0).all(axis=1)
    shift += (largest[tiny] > 0).any(axis=0)

    outliers = worst_first(beyond)
    max_outliers = max_outlier_nodes(has_reading)
    if len(outliers) <= max_outliers and not shift.any():
        extreme = bool(beyond.max() > extreme_threshold(nodes))
        return Finding(unfamiliar=extreme and len(outliers) > 1, nodes=outliers, extreme=extreme)
    features = worst_first(shift + np.where(outlier_counts > max_outliers, outlier_counts, 0))
    return Finding(
        unfamiliar=True,
        nodes=(outliers if len(outliers) else worst_first(_distances(profile, x)))[:MAX_REPORTED_NODES],
        features=features,
    )


def _distances(profile: FeatureProfile, x: Array) -> Floats:
    """Return how far [N] each node's furthest reading is from its mean, in standard deviations."""
    blocks = (x[:, rows].astype(np.float64) for rows in batches(np.arange(x.shape[1]), 8 * x[:, 0].size))
    distances = (np.fmax(np.abs(block - profile.mean) / profile.deviation, 0) for block in blocks)
    return np.concatenate([distance.max(axis=(0, 2)) for distance in distances])
