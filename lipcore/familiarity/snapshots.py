"""The test for a model with fixed nodes: each node's own range, and the Mahalanobis distance of a whole snapshot.

The covariance is that of a factor analysis (a diagonal plus a low rank), so its size is linear in the nodes.
"""

from dataclasses import replace

import numpy as np

from lipcore.cache import memoize
from lipcore.familiarity.features import RESOLUTION, SMALLEST_DEVIATION
from lipcore.familiarity.finding import MOST_BLAMED, Finding, excess, most_odd_nodes, wild_excess, worst_first
from lipcore.familiarity.readings import Readings, as_stored
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.models.examples import batches, evenly
from lipcore.models.input_profile import FeatureProfile, NodeProfile
from lipcore.numerics.rounding import Floats

FEWEST_SNAPSHOTS = 12

_MOST_FACTORS = 12
_LOADING_ENTRIES = 2**19
_SAMPLE_ENTRIES = 2**21
_MOST_REMOVALS = 10
_FEWEST_CORRELATED = 20

_DISTANCE_SLACK = (2.0, 5.0)
"""Between these, it is the 99th percentile over the median, since a long tail goes on past what was seen."""

_RESIDUAL_SLACK = 1.5


def fit_nodes(readings: Readings, training: Ints, validation: Ints, features: FeatureProfile) -> NodeProfile:
    """Fits on the training snapshots, and sets the limits from the validation snapshots.

    With too few of those, the last fifth of the training snapshots is held out as well.
    """
    known = np.union1d(training, validation)
    if len(validation) < len(training) // 20 + 2:
        training, held_out = np.split(training, [4 * len(training) // 5])
        validation = np.union1d(validation, held_out)
    size = readings.graph.nodes * readings.graph.features
    most = min(max(_SAMPLE_ENTRIES // size, 32), 4096)
    x = readings.snapshots(evenly(training, most)).astype(np.float64)
    counts = (~np.isnan(x)).sum(axis=0)
    mean = np.where(counts > 0, np.nansum(x, axis=0) / np.maximum(counts, 1), features.mean)
    centred = np.nan_to_num(x - mean)
    own = np.sqrt((centred**2).sum(axis=0) / np.maximum(counts, 1))

    seen = _extremes(readings, known)
    # Too little is known of a node that was mostly silent, so it is held to its feature's statistics.
    silent = counts < FEWEST_SNAPSHOTS // 2
    varies = seen[1] - seen[0] > RESOLUTION * np.abs(mean)
    own = np.where(silent, features.deviation, own)
    deviation = np.where(varies.any(axis=0), np.sqrt((own**2).sum(axis=0) / np.maximum(varies.sum(axis=0), 1)), 0)
    typical = np.array([np.median(one[used]) if used.any() else 0 for one, used in zip(own.T, varies.T, strict=True)])
    typical = np.where(typical > 0, typical, features.deviation / 100)
    floor = np.maximum(np.maximum(typical / 4, 10 * RESOLUTION * np.abs(mean)), SMALLEST_DEVIATION)
    rank = max(min(_MOST_FACTORS, int(varies.sum()) // 4, len(x) // 20, _LOADING_ENTRIES // size), 1)
    noise, loadings = _factor_analysis(centred.reshape(len(x), -1), np.maximum(own, floor).ravel(), floor.ravel(), rank)

    shortage = 1 + 20 / len(known)
    margin = shortage * (seen[1] - seen[0] + 4 * typical)
    margin = np.maximum(np.where(deviation > 0, margin, 0), 100 * RESOLUTION * np.abs(mean) + SMALLEST_DEVIATION)
    lowest, highest = features.reading_limits
    low = np.where(silent, lowest, np.fmax(seen[0] - margin, lowest))
    high = np.where(silent, highest, np.fmin(seen[1] + margin, highest))
    uncalibrated = NodeProfile(
        mean=as_stored(mean),
        noise=as_stored(noise.reshape(mean.shape)),
        loadings=as_stored(loadings),
        reading_limits=as_stored([low, high]),
        mean_limits=features.mean_limits,
        least_peak=features.floor,
        least_correlation=features.floor,
        deviation=as_stored(deviation),
        distance_limit=as_stored([0]),
        residual_limit=as_stored([0]),
    )
    return _calibrated(uncalibrated, x, readings.snapshots(evenly(validation, most)), silent)


def _extremes(readings: Readings, snapshots: Ints) -> Floats:
    """[2, N, F]: the smallest and the largest reading, or NaN where there is none."""
    ends = np.full((2, readings.graph.nodes, readings.graph.features), np.nan)
    for block in batches(snapshots, ends[0].size):
        x = readings.snapshots(block)
        ends = np.stack([np.fmin(ends[0], np.fmin.reduce(x)), np.fmax(ends[1], np.fmax.reduce(x))])
    return ends


def _factor_analysis(centred: Floats, spread: Floats, floor: Floats, rank: int) -> tuple[Floats, Floats]:
    """The noise [D] and the loadings [D, rank] of centred rows [S, D], by two rounds of principal components.

    The first round finds how much of each reading the others explain. The second works in units of the rest.
    """
    standard = centred / spread
    directions, _ = _principal_components(standard, rank)
    unexplained = (standard - standard @ directions @ directions.T).std(axis=0) * spread
    noise = np.maximum(np.maximum(unexplained, spread / 10), floor)
    directions, variances = _principal_components(centred / noise, rank)
    return noise, directions * np.sqrt(np.maximum(variances - 1, 0))


def _principal_components(rows: Floats, rank: int) -> tuple[Floats, Floats]:
    """The leading directions [D, rank] and their variances, by a randomised SVD (Halko, Martinsson and Tropp)."""
    basis = np.random.default_rng(0).standard_normal((len(rows), rank + 8))
    for _ in range(3):
        basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    directions, sizes, _ = np.linalg.svd(rows.T @ basis, full_matrices=False)
    return directions[:, :rank], sizes[:rank] ** 2 / len(rows)


def _calibrated(profile: NodeProfile, training: Array, validation: Array, silent: Bools) -> NodeProfile:
    """Each limit is a multiple of a high quantile, so that a stray bad snapshot in the data does not set it."""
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
    # Where the largest reading hardly varies, like the speed on the freest road, a slightly larger unit shows.
    steadiness = (least / np.maximum(most, SMALLEST_DEVIATION)) ** 2
    shortage = 1 + 5 / len(validation)
    low, high = np.quantile(np.concatenate(means), [0.002, 0.998], axis=0)
    room = 0.25 + 20 / (len(training) + len(validation))
    margin = (high - low) * room
    # A node that comes back from silence may settle anywhere in its feature's range.
    widths = profile.reading_limits[1].astype(np.float64) - profile.reading_limits[0]
    margin += np.where(silent | (profile.deviation == 0), widths, 0).mean(axis=0)
    margin += 10 * RESOLUTION * np.abs(profile.mean).mean(axis=0, dtype=np.float64)
    weakest, usual = np.quantile(np.concatenate(correlations), [0.002, 0.5], axis=0)
    patterned = (weakest > 0.1) & (profile.deviation > 0) & (len(profile.mean) >= _FEWEST_CORRELATED)
    correlation = weakest - np.maximum(weakest / 2, (usual - weakest) * room)
    return replace(
        profile,
        mean_limits=as_stored([low - margin, high + margin]),
        least_peak=as_stored(least * np.maximum(0.8 * steadiness, 1 / 30)),
        least_correlation=as_stored(np.where(patterned, correlation, -2)),
        distance_limit=as_stored([shortage * slack * (distance + 2 * silent.sum())]),
        residual_limit=as_stored([shortage * _RESIDUAL_SLACK * max(*residuals, 4)]),
    )


def _standardised(profile: NodeProfile, x: Array) -> Floats:
    """z [B, N F] for x [B, N, F], where a missing reading takes its conditional mean given the others.

    That is the value with the smallest distance, so a missing reading is no evidence. With L_o the observed rows of
    the loadings, the factors are (I + L_oᵀ L_o)⁻¹ L_oᵀ z_o.
    """
    z: Floats = ((x.astype(np.float64) - profile.mean) / profile.noise).reshape(len(x), -1)
    missing = np.isnan(z)
    if missing.any():
        loadings = profile.loadings.astype(np.float64)
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(axis=1)).tolist():
            alike.setdefault(missing[row].tobytes(), []).append(row)
        for rows in alike.values():
            gaps = missing[rows[0]]
            observed = loadings[~gaps]
            gram = np.eye(loadings.shape[1]) + observed.T @ observed
            factors = np.linalg.lstsq(gram, (z[rows][:, ~gaps] @ observed).T)[0]
            z[np.ix_(np.array(rows), np.flatnonzero(gaps))] = (loadings[gaps] @ factors).T
    return z


def _residuals(profile: NodeProfile, z: Floats) -> Floats:
    """(I + L Lᵀ)⁻¹ z: what the factors leave of each reading. Its inner product with z is the squared distance."""
    return z - z @ profile.projection @ profile.projection.T


def _mean_and_correlation(profile: NodeProfile, x: Floats) -> tuple[Floats, Floats]:
    """Each [B, F], over the nodes of x [B, N, F]. The correlation is with the training means, and 1 for zeros."""
    mean = np.full(x.shape[1], 1 / x.shape[1]) @ x
    centred = (x - mean[:, None]).mT
    norm = np.sqrt(np.vecdot(centred, centred))
    return mean, (np.vecdot(centred, profile.pattern.T) + SMALLEST_DEVIATION) / (norm + SMALLEST_DEVIATION)


def _screen_limits(profile: NodeProfile) -> Floats:
    """[2, ...]: the limits on the readings, the means, correlations and peaks, the residuals and the distance."""
    least = np.concatenate([profile.least_correlation, profile.least_peak])
    from_below = np.stack([least, least + np.inf])
    residuals = np.outer([-1, 1], profile.residual_limit.repeat(profile.mean.size))
    distance = np.stack([np.array([-np.inf]), profile.distance_limit])
    return np.hstack([profile.reading_limits.reshape(2, -1), profile.mean_limits, from_below, residuals, distance])


def screen_nodes(profile: NodeProfile, x: Array) -> Bools:
    """[B]: true for each snapshot of x [B, N, F] that passes every test, with the training mean for what is missing."""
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
    """Tests one input [steps, N, F]. A few odd nodes are set aside, worst first, before the rest is judged."""
    x = x.astype(np.float64)
    nodes = x.shape[1]
    few = most_odd_nodes(~np.isnan(x))
    outside = excess(x, profile.reading_limits).max(axis=0)
    odd = worst_first((outside / profile.noise).max(axis=1))
    if len(odd) > few:
        counts = np.count_nonzero(outside, axis=0)
        features = worst_first(np.where(counts > few, counts, 0.0))
        return Finding(unfamiliar=True, nodes=odd[:MOST_BLAMED], features=features)
    # A feature that never changed describes the system, like a bus type, and the model has not learned its effect.
    constant = profile.deviation == 0
    spread = np.maximum(profile.deviation, profile.noise)
    wild = bool((outside / spread).max() > wild_excess(nodes))
    if outside[:, constant].any() or (wild and len(odd) > 1):
        return Finding(unfamiliar=True, nodes=odd, wild=True)

    most = min(few, len(odd) + _MOST_REMOVALS)
    while True:
        x[:, odd] = np.nan
        z = _standardised(profile, x)
        residual = _residuals(profile, z)
        blame = np.where(np.isnan(x), 0, np.abs(residual).reshape(x.shape)).max(axis=(0, 2))
        if blame.max() <= profile.residual_limit[0] or len(odd) == most:
            break
        odd = np.append(odd, blame.argmax())
    means, correlations = _mean_and_correlation(profile, z.reshape(x.shape) * profile.noise + profile.mean)
    shift = excess(means, profile.mean_limits).max(axis=0) / spread.max(axis=0)
    shift += (correlations < profile.least_correlation).any(axis=0)
    # The peak is NaN if a reading is missing or odd, since that one may have been the largest.
    shift += (np.abs(x).max(axis=1) < profile.least_peak).any(axis=0)
    distance = (z * residual).sum(axis=1).max()
    if shift.any() or distance > profile.distance_limit[0] or blame.max() > profile.residual_limit[0]:
        blamed = np.concatenate([odd, worst_first(blame)])[:MOST_BLAMED]
        return Finding(unfamiliar=True, nodes=blamed, features=worst_first(shift))
    return Finding(unfamiliar=False, nodes=odd, wild=wild)
