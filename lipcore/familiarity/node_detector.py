"""The detector for a fixed set of nodes. It tests each node's range, and a snapshot's Mahalanobis distance.

The covariance is a factor model, diagonal plus low rank, so its size is linear in the nodes. With the standardised
snapshot z = vec((x − mean) / noise) [N F] and the loadings L [N F, rank], the squared distance is

    d² = zᵀ (I + L Lᵀ)⁻¹ z.
"""

from dataclasses import replace

import numpy as np

from lipcore.cache import memoize
from lipcore.familiarity.feature_detector import MIN_DEVIATION, RESOLUTION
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
from lipcore.models.examples import batches, evenly
from lipcore.models.input_profile import FeatureProfile, NodeProfile
from lipcore.numerics.rounding import Floats

MIN_SNAPSHOTS = 12

_MAX_FACTORS = 12
_LOADING_ENTRIES = 2**19
_SAMPLE_ENTRIES = 2**21
_MAX_REMOVALS = 10
_MIN_CORRELATED_NODES = 20

_DISTANCE_SLACK = (2.0, 5.0)
"""The range of the distance limit's safety factor. Within it, the factor is the 99th percentile over the median."""

_RESIDUAL_SLACK = 1.5


def fit_nodes(readings: Readings, training: Ints, validation: Ints, features: FeatureProfile) -> NodeProfile:
    """Fit the factor model to the training snapshots, and calibrate the limits with the validation snapshots.

    If there are too few of those, the last fifth of the training snapshots is held out as well.
    """
    known = np.union1d(training, validation)
    if len(validation) < len(training) // 20 + 2:
        training, held_out = np.split(training, [4 * len(training) // 5])
        validation = np.union1d(validation, held_out)
    size = readings.graph.nodes * readings.graph.features
    max_samples = min(max(_SAMPLE_ENTRIES // size, 32), 4096)
    x = readings.snapshots(evenly(training, max_samples)).astype(np.float64)
    counts = (~np.isnan(x)).sum(axis=0)
    mean = np.where(counts > 0, np.nansum(x, axis=0) / np.maximum(counts, 1), features.mean)
    centred = np.nan_to_num(x - mean)
    node_deviation = np.sqrt((centred**2).sum(axis=0) / np.maximum(counts, 1))

    seen = _extremes(readings, known)
    # A node with few readings is tested against its feature's statistics instead of its own.
    rarely_observed = counts < MIN_SNAPSHOTS // 2
    varies = seen[1] - seen[0] > RESOLUTION * np.abs(mean)
    node_deviation = np.where(rarely_observed, features.deviation, node_deviation)
    deviation = np.where(
        varies.any(axis=0), np.sqrt((node_deviation**2).sum(axis=0) / np.maximum(varies.sum(axis=0), 1)), 0
    )
    typical = np.array(
        [np.median(column[used]) if used.any() else 0 for column, used in zip(node_deviation.T, varies.T, strict=True)]
    )
    typical = np.where(typical > 0, typical, features.deviation / 100)
    floor = np.maximum(np.maximum(typical / 4, 10 * RESOLUTION * np.abs(mean)), MIN_DEVIATION)
    rank = max(min(_MAX_FACTORS, int(varies.sum()) // 4, len(x) // 20, _LOADING_ENTRIES // size), 1)
    noise, loadings = _factor_analysis(
        centred.reshape(len(x), -1), np.maximum(node_deviation, floor).ravel(), floor.ravel(), rank
    )

    small_sample_factor = 1 + 20 / len(known)
    margin = small_sample_factor * (seen[1] - seen[0] + 4 * typical)
    margin = np.maximum(np.where(deviation > 0, margin, 0), 100 * RESOLUTION * np.abs(mean) + MIN_DEVIATION)
    lowest, highest = features.reading_limits
    low = np.where(rarely_observed, lowest, np.fmax(seen[0] - margin, lowest))
    high = np.where(rarely_observed, highest, np.fmin(seen[1] + margin, highest))
    uncalibrated = NodeProfile(
        mean=to_float32(mean),
        noise=to_float32(noise.reshape(mean.shape)),
        loadings=to_float32(loadings),
        reading_limits=to_float32([low, high]),
        mean_limits=features.mean_limits,
        least_peak=features.floor,
        least_correlation=features.floor,
        deviation=to_float32(deviation),
        distance_limit=to_float32([0]),
        residual_limit=to_float32([0]),
    )
    return _calibrated(uncalibrated, x, readings.snapshots(evenly(validation, max_samples)), rarely_observed)


def _extremes(readings: Readings, snapshots: Ints) -> Floats:
    """Return each node's minimum and maximum [2, N, F], or NaN where it has no reading."""
    ends = np.full((2, readings.graph.nodes, readings.graph.features), np.nan)
    for block in batches(snapshots, ends[0].size):
        x = readings.snapshots(block)
        ends = np.stack([np.fmin(ends[0], np.fmin.reduce(x)), np.fmax(ends[1], np.fmax.reduce(x))])
    return ends


def _factor_analysis(centred: Floats, spread: Floats, floor: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the noise [D] and the loadings [D, rank] of centred rows [S, D], by two rounds of PCA.

    The first round estimates each reading's noise, as what the leading components leave unexplained. The second finds
    the loadings in units of that noise.
    """
    standard = centred / spread
    directions, _ = _principal_components(standard, rank)
    unexplained = (standard - standard @ directions @ directions.T).std(axis=0) * spread
    noise = np.maximum(np.maximum(unexplained, spread / 10), floor)
    directions, variances = _principal_components(centred / noise, rank)
    return noise, directions * np.sqrt(np.maximum(variances - 1, 0))


def _principal_components(rows: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the leading principal directions [D, rank] and their variances, by a randomised SVD.

    See Halko, Martinsson and Tropp, "Finding Structure with Randomness".
    """
    basis = np.random.default_rng(0).standard_normal((len(rows), rank + 8))
    for _ in range(3):
        basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    directions, sizes, _ = np.linalg.svd(rows.T @ basis, full_matrices=False)
    return directions[:, :rank], sizes[:rank] ** 2 / len(rows)


def _calibrated(profile: NodeProfile, training: Array, validation: Array, rarely_observed: Bools) -> NodeProfile:
    """Set the limits from high quantiles, not maxima, so that one bad snapshot in the data does not set them."""
    distances = []
    residuals = []
    means = []
    peaks = []
    correlations = []
    for x in (training, validation):
        z = _standardised(profile, x)
        residual = _residuals(profile, z)
        distances.append((z * residual).sum(axis=1))
        residuals.append(np.quantile(np.abs(residual).max(axis=1), 0.99))
        mean, correlation = _mean_and_correlation(profile, z.reshape(x.shape) * profile.noise + profile.mean)
        means.append(mean)
        correlations.append(correlation)
        peaks.append(np.nan_to_num(np.abs(x)).max(axis=1).astype(np.float64))
    distance = max(*(np.quantile(part, 0.99) for part in distances), 8)
    slack = np.clip(distance / max(np.median(distances[0]), 4), *_DISTANCE_SLACK)
    least, most = np.quantile(np.concatenate(peaks), [0.002, 0.998], axis=0)
    # If the peak hardly varies, like the speed on the freest road, its limit can be tight enough to catch a unit.
    steadiness = (least / np.maximum(most, MIN_DEVIATION)) ** 2
    small_sample_factor = 1 + 5 / len(validation)
    low, high = np.quantile(np.concatenate(means), [0.002, 0.998], axis=0)
    relative_margin = 0.25 + 20 / (len(training) + len(validation))
    margin = (high - low) * relative_margin
    # A node that had few readings may later read anywhere in its feature's range.
    widths = profile.reading_limits[1].astype(np.float64) - profile.reading_limits[0]
    margin += np.where(rarely_observed | (profile.deviation == 0), widths, 0).mean(axis=0)
    margin += 10 * RESOLUTION * np.abs(profile.mean).mean(axis=0, dtype=np.float64)
    weakest, usual = np.quantile(np.concatenate(correlations), [0.002, 0.5], axis=0)
    patterned = (weakest > 0.1) & (profile.deviation > 0) & (len(profile.mean) >= _MIN_CORRELATED_NODES)
    correlation = weakest - np.maximum(weakest / 2, (usual - weakest) * relative_margin)
    return replace(
        profile,
        mean_limits=to_float32([low - margin, high + margin]),
        least_peak=to_float32(least * np.maximum(0.8 * steadiness, 1 / 30)),
        least_correlation=to_float32(np.where(patterned, correlation, -2)),
        distance_limit=to_float32([small_sample_factor * slack * (distance + 2 * rarely_observed.sum())]),
        residual_limit=to_float32([small_sample_factor * _RESIDUAL_SLACK * max(*residuals, 4)]),
    )


def _standardised(profile: NodeProfile, x: Array) -> Floats:
    """Standardise x [B, N, F] to z [B, N F], imputing each missing reading by its conditional mean.

    That value minimises the distance, so a missing reading is no evidence of a shift. With L_o the observed rows of the
    loadings, the factors are (I + L_oᵀ L_o)⁻¹ L_oᵀ z_o.
    """
    z: Floats = ((x.astype(np.float64) - profile.mean) / profile.noise).reshape(len(x), -1)
    missing = np.isnan(z)
    if missing.any():
        loadings = profile.loadings.astype(np.float64)
        rows_by_mask: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(axis=1)).tolist():
            rows_by_mask.setdefault(missing[row].tobytes(), []).append(row)
        for rows in rows_by_mask.values():
            gaps = missing[rows[0]]
            observed = loadings[~gaps]
            gram = np.eye(loadings.shape[1]) + observed.T @ observed
            factors = np.linalg.lstsq(gram, (z[rows][:, ~gaps] @ observed).T)[0]
            z[np.ix_(np.array(rows), np.flatnonzero(gaps))] = (loadings[gaps] @ factors).T
    return z


def _residuals(profile: NodeProfile, z: Floats) -> Floats:
    """Return (I + L Lᵀ)⁻¹ z, the part of z that the factors do not explain. Its inner product with z is d²."""
    return z - z @ profile.projection @ profile.projection.T


def _mean_and_correlation(profile: NodeProfile, x: Floats) -> tuple[Floats, Floats]:
    """Return the mean over the nodes of x [B, N, F], and its correlation with the training means, each [B, F].

    The correlation is 1 for a feature that is equal at all nodes.
    """
    mean = np.full(x.shape[1], 1 / x.shape[1]) @ x
    centred = (x - mean[:, None]).mT
    norm = np.sqrt(np.vecdot(centred, centred))
    return mean, (np.vecdot(centred, profile.pattern.T) + MIN_DEVIATION) / (norm + MIN_DEVIATION)


def _screen_limits(profile: NodeProfile) -> Floats:
    """Return the limits [2, ...] on the readings, means, correlations, peaks, residuals and distance."""
    least = np.concatenate([profile.least_correlation, profile.least_peak])
    from_below = np.stack([least, least + np.inf])
    residuals = np.outer([-1, 1], profile.residual_limit.repeat(profile.mean.size))
    distance = np.stack([np.array([-np.inf]), profile.distance_limit])
    return np.hstack([profile.reading_limits.reshape(2, -1), profile.mean_limits, from_below, residuals, distance])


def screen_nodes(profile: NodeProfile, x: Array) -> Bools:
    """Return a mask [B] of the snapshots of x [B, N, F] within all limits. Missing readings take the mean."""
    mean, precision, limits = memoize(
        profile,
        "screen",
        lambda: (profile.mean.astype(np.float64), 1 / profile.noise.astype(np.float64), _screen_limits(profile)),
    )
    x = x.astype(np.float64)
    np.copyto(x, mean, where=np.isnan(x))
    z = ((x - mean) * precision).reshape(len(x), -1)
    residual = _residuals(profile, z)
    by_feature = (*_mean_and_correlation(profile, x), np.abs(x).max(axis=1))
    summary = np.concatenate([x.reshape(z.shape), *by_feature, residual, np.vecdot(z, residual)[:, None]], axis=1)
    return np.asarray(((summary >= limits[0]) & (summary <= limits[1])).all(axis=1))


def examine_nodes(profile: NodeProfile, x: Array) -> Finding:
    """Test one input [steps, N, F]. A few outlier nodes are masked, worst first, before the rest is tested."""
    x = x.astype(np.float64)
    nodes = x.shape[1]
    max_outliers = max_outlier_nodes(~np.isnan(x))
    outside = excess(x, profile.reading_limits).max(axis=0)
    outliers = worst_first((outside / profile.noise).max(axis=1))
    if len(outliers) > max_outliers:
        counts = np.count_nonzero(outside, axis=0)
        features = worst_first(np.where(counts > max_outliers, counts, 0.0))
        return Finding(unfamiliar=True, nodes=outliers[:MAX_REPORTED_NODES], features=features)
    # A feature that never changed describes the system, like a bus type, and the model has not learned its effect.
    constant = profile.deviation == 0
    spread = np.maximum(profile.deviation, profile.noise)
    extreme = bool((outside / spread).max() > extreme_threshold(nodes))
    if outside[:, constant].any() or (extreme and len(outliers) > 1):
        return Finding(unfamiliar=True, nodes=outliers, extreme=True)

    max_masked = min(max_outliers, len(outliers) + _MAX_REMOVALS)
    while True:
        x[:, outliers] = np.nan
        z = _standardised(profile, x)
        residual = _residuals(profile, z)
        scores = np.where(np.isnan(x), 0, np.abs(residual).reshape(x.shape)).max(axis=(0, 2))
        if scores.max() <= profile.residual_limit[0] or len(outliers) == max_masked:
            break
        outliers = np.append(outliers, scores.argmax())
    means, correlations = _mean_and_correlation(profile, z.reshape(x.shape) * profile.noise + profile.mean)
    shift = excess(means, profile.mean_limits).max(axis=0) / spread.max(axis=0)
    shift += (correlations < profile.least_correlation).any(axis=0)
    # The peak is NaN if a reading is missing or odd, since that one may have been the largest.
    shift += (np.abs(x).max(axis=1) < profile.least_peak).any(axis=0)
    distance = (z * residual).sum(axis=1).max()
    if shift.any() or distance > profile.distance_limit[0] or scores.max() > profile.residual_limit[0]:
        reported = np.concatenate([outliers, worst_first(scores)])[:MAX_REPORTED_NODES]
        return Finding(unfamiliar=True, nodes=reported, features=worst_first(shift))
    return Finding(unfamiliar=False, nodes=outliers, extreme=extreme)
