"""Describes the likely cause of an unfamiliar input.

A guess at a wrong unit or at swapped columns is verified by undoing it and testing the input again.
"""

import math
import re
from itertools import product

import numpy as np

from lipcore.errors import show
from lipcore.familiarity.detection import examine
from lipcore.familiarity.finding import Finding, excess
from lipcore.graph.arrays import Array
from lipcore.models.input_profile import InputProfile
from lipcore.numerics.rounding import Floats

_SPEED_UNITS = {
    1.609344: "km/h for mph",
    1 / 1.609344: "mph for km/h",
    0.44704: "m/s for mph",
    1 / 0.44704: "mph for m/s",
    3.6: "km/h for m/s",
    1 / 3.6: "m/s for km/h",
}
_OTHER_UNITS = {
    -1.0: "a flipped sign",
    1e3: "kW for MW, or W for kW",
    1e-3: "MW for kW, or kW for W",
    1e6: "W for MW",
    1e-6: "MW for W",
    100.0: "a percentage for a fraction, or MW for pu",
    0.01: "a fraction for a percentage, or pu for MW",
}
_ELECTRICAL = re.compile(r"(?<![a-z])([km]?w|[km]?var|[km]va|kv|pu|load|power|voltage)(?![a-z])", re.IGNORECASE)

_MAX_NAMED = 3
_MAX_SWAPPED = 8
"""With more features than this, swaps are tried only among the features that fail a test."""

_MAX_ENTRIES = 2**18
"""Guesses are verified only on inputs up to this size, since each check is a pass over the input."""

_MAX_LOG_GAP = math.log(1.6)
"""How far, as a log ratio, a measured ratio may be from a unit's factor. Daily cycles move readings too."""


def likely_cause(profile: InputProfile, x: Array, finding: Finding, names: tuple[str, ...] | None) -> str:
    """Return the likely cause of an unfamiliar input [steps, N, F], as a clause with its final punctuation."""
    x = x[[_worst_step(profile, x)]]
    suspects = finding.features.tolist()
    if swapped := _swapped_columns(profile, x, suspects):
        first, second = (_name(feature, names) for feature in swapped)
        return f"{first} and {second} look like each other's training values: swapped columns?"
    ratios = _ratios(profile, x[0])
    scaled = [feature for feature in suspects or range(len(ratios)) if not 0.8 < ratios[feature] < 1.25]
    if scaled and (units := _wrong_units(profile, x, ratios, scaled, names)):
        return units
    if _looks_shuffled(profile, x[0]):
        return "the readings are ordinary, but not for the nodes that they came with: shuffled sensors or ids?"
    limits = (profile.nodes or profile.features).reading_limits
    beyond = excess(x[0], limits).any(axis=1).sum()
    scaled = [feature for feature in scaled if feature in suspects]
    if scaled and (beyond or profile.nodes is None):
        alike = [feature for feature in scaled if math.isclose(ratios[feature], ratios[scaled[0]], rel_tol=0.3)]
        subject = _subject(alike, names, len(ratios))
        if not ratios[scaled[0]]:
            return f"{subject} are mostly 0: a marker for missing readings?"
        return f"{subject} are about {_rounded(ratios[scaled[0]])} times those of training."
    if beyond > 1:
        return f"{beyond} nodes have readings far outside the range of training."
    if suspects:
        mean = np.nanmean(x[0, :, suspects[0]], dtype=np.float64)
        return (
            f"the readings are each plausible, but do not fit together: {_subject(suspects[:1], names, len(ratios))} "
            f"average {mean:.3g} over the nodes, against {profile.features.mean[suspects[0]]:.3g} in training."
        )
    return "the readings are each plausible, but do not fit together as they did in training."


def _worst_step(profile: InputProfile, x: Array) -> int:
    """Return the latest step of a window that is unfamiliar on its own, or else the last step."""
    steps = range(len(x) - 1, -1, -1) if len(x) > 1 else ()
    return next((step for step in steps if examine(profile, x[step : step + 1]).unfamiliar), len(x) - 1)


def _swapped_columns(profile: InputProfile, x: Array, suspects: list[int]) -> tuple[int, int] | None:
    width = x.shape[-1]
    others = range(width) if width <= _MAX_SWAPPED else suspects[:4]
    pairs = {(min(pair), max(pair)) for pair in product(suspects[:2] or others[:4], others) if pair[0] != pair[1]}
    for first, second in sorted(pairs) if x.size <= _MAX_ENTRIES else ():
        order = np.arange(width)
        order[[first, second]] = second, first
        finding = examine(profile, x[..., order])
        if not finding.unfamiliar and not len(finding.nodes):
            return first, second
    return None


def _ratios(profile: InputProfile, x: Array) -> Floats:
    """Return the ratio [F] of the readings [N, F] to those of training, or 1 where it cannot be estimated."""
    ratios = np.ones(x.shape[1])
    for feature in range(x.shape[1]):
        column = x[:, feature].astype(np.float64)
        observed = ~np.isnan(column)
        if profile.nodes is not None:
            mean = profile.nodes.mean[:, feature]
            if (clear := observed & (np.abs(mean) > profile.nodes.noise[:, feature])).any():
                ratios[feature] = np.median(column[clear] / mean[clear])
                continue
        if observed.any() and (magnitude := float(profile.features.magnitude[feature])):
            usual = float(profile.features.mean[feature])
            flipped = abs(usual) > magnitude / 4 and usual * column[observed].mean() < 0
            ratios[feature] = np.abs(column[observed]).mean() / magnitude * (-1 if flipped else 1)
    return ratios


def _wrong_units(
    profile: InputProfile, x: Array, ratios: Floats, scaled: list[int], names: tuple[str, ...] | None
) -> str | None:
    """Name the unit conversion that explains the worst feature's ratio, and all the features that share it."""
    worst = scaled[0]
    ratio = float(ratios[worst])
    name = names[worst] if names else ""
    if ratio > 3 and 0.95 < profile.features.seen[1, worst] < 1.2 and re.search(r"volt|^vm?(_|$)", name.lower()):
        return (
            f"{_subject([worst], names, len(ratios))} are about {_rounded(ratio)} times those of training: kV for pu?"
        )
    may_be_speed = profile.features.seen[0, worst] >= 0 and not _ELECTRICAL.search(name)
    units = _OTHER_UNITS | (_SPEED_UNITS if may_be_speed else {})
    for factor in sorted(units, key=lambda factor: _log_gap(ratio, factor))[:2]:
        if _log_gap(ratio, factor) > _MAX_LOG_GAP:
            break
        sharing = [
            feature
            for feature in range(len(ratios))
            if _log_gap(ratios[feature], factor) < _log_gap(ratios[feature], 1)
        ]
        sharing = [feature for feature in sharing if _log_gap(ratios[feature], factor) <= _MAX_LOG_GAP]
        undone = x / np.where(np.isin(np.arange(len(ratios)), sharing), factor, 1) if x.size <= _MAX_ENTRIES else None
        # The factors of _OTHER_UNITS are far outside ordinary variation, so they need no verification.
        if sharing and (factor in _OTHER_UNITS or (undone is not None and not examine(profile, undone).unfamiliar)):
            subject = _subject(sharing, names, len(ratios))
            return f"{subject} are about {_rounded(factor)} times those of training: {units[factor]}?"
    return None


def _log_gap(ratio: float, factor: float) -> float:
    return abs(math.log(ratio / factor)) if ratio / factor > 0 else math.inf


def _looks_shuffled(profile: InputProfile, x: Array) -> bool:
    """Return whether some feature of x [N, F] would match the nodes' training means far better if permuted."""
    if profile.nodes is None:
        return False
    for column, mean in zip(x.T.astype(np.float64), profile.nodes.mean.T.astype(np.float64), strict=True):
        observed = ~np.isnan(column)
        if observed.sum() > 3:
            sent = column[observed] - column[observed].mean()
            usual = mean[observed] - mean[observed].mean()
            best = np.sort(sent) @ np.sort(usual)
            near = np.abs(np.sort(column[observed]) - np.sort(mean[observed])).mean() < 2 * np.abs(usual).mean()
            if near and best > 0 and sent @ usual < 0.3 * best:
                return True
    return False


def _name(feature: int, names: tuple[str, ...] | None) -> str:
    return show(names[feature]) if names else f"feature {feature}"


def _subject(features: list[int], names: tuple[str, ...] | None, width: int) -> str:
    if len(features) == width and (names is None or width > _MAX_NAMED):
        return "the readings"
    listed = " and ".join(_name(feature, names) for feature in features[:_MAX_NAMED])
    others = f" and {len(features) - _MAX_NAMED} more" if len(features) > _MAX_NAMED else ""
    return f"the readings of {listed}{others}"


def _rounded(ratio: float) -> str:
    """Format a ratio with two significant digits."""
    return f"{float(f'{ratio:.2g}'):.7g}"
