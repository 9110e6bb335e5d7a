"""Imputation of missing readings, as an affine map of the readings that are there.

A missing reading takes the first of these that exists:

1. the node's nearest good reading in the window, if that is at most `max_age` steps away;
2. its conditional mean under a Gaussian, given those of the node's donors that have a reading at that step;
3. the node's nearest good reading in the window, however old;
4. the training mean.

The map depends only on which readings are missing, and never on their values. So a proof can treat it as one more
linear layer. Arrays of inputs are [..., N, columns] in raw units, with the columns of an `InputLayout`.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.numerics.rounding import Floats, gamma, round_up

MAX_DONORS = 16
MAX_SUSPECTS = 20

_CANDIDATES = 6
"""For the next suspect, a repair is tried at this many of the nodes that disagree most."""


@dataclass(frozen=True, eq=False)
class Fill:
    """x[targets] = constant + Σ_d weights[:, d] · x[sources[:, d]], with indices into the flattened input.

    The sources of one target are present readings of the same feature, each at a different node. A source that is
    not used has a weight of 0.
    """

    targets: Ints
    """[M]"""
    sources: Ints
    """[M, D]"""
    weights: Floats
    """[M, D]"""
    constant: Floats
    """[M]"""

    def gather(self, values: Array) -> Floats:
        """[M, D]: the entries of `values` at the sources, with 0 for those that are not used."""
        return np.where(self.weights != 0, values.reshape(-1)[self.sources], 0.0)

    def apply(self, x: Array) -> Floats:
        filled = x.astype(np.float64, order="C")
        filled.reshape(-1)[self.targets] = self.constant + (self.weights * self.gather(filled)).sum(axis=1)
        return filled

    def rounding(self, magnitudes: Floats) -> Floats:
        """[M]: the most that `apply` errs by, for any input whose entries are at most `magnitudes` in size."""
        size: Floats = np.abs(self.constant) + (np.abs(self.weights) * self.gather(magnitudes)).sum(axis=1)
        return round_up(gamma(self.weights.shape[1] + 8) * size, self.weights.shape[1] + 2)

    @cached_property
    def norm(self) -> float:
        """A bound on the spectral norm of the map from the present readings to all.

        That map stacks the identity on a matrix B, and ‖B‖² is at most B's largest row sum times its largest column
        sum (Schur's test).
        """
        sizes = np.abs(self.weights)
        rows = sizes.sum(axis=1).max(initial=0)
        columns = np.bincount(self.sources.ravel(), sizes.ravel()).max(initial=0)
        return round_up(math.sqrt(1 + rows * columns), 2 * sizes.size + 4)


@dataclass(frozen=True, kw_only=True, eq=False)
class Donors:
    """For each feature of each node: the other nodes that tell most about it."""

    nodes: Ints
    """[F, N, D]"""
    covariance: Array
    """[F, N, D, D], among the donors, with a ridge on the diagonal. Its unit is the feature's variance."""
    cross_covariance: Array
    """[F, N, D], between the node and each donor."""
    suspect_limit: Array
    """[F, N], in raw units. A reading further than this from its conditional mean is suspect."""

    def weights(self, features: Ints, nodes: Ints, present: Bools) -> Floats:
        """[M, D]: those of the conditional mean, where the donors in `present` have a reading."""
        count = present.shape[1]
        patterns = (features * self.nodes.shape[1] + nodes) * 2**count + present @ 2 ** np.arange(count)
        _, distinct, places = np.unique(patterns, return_index=True, return_inverse=True)
        chosen = features[distinct], nodes[distinct]
        used = present[distinct]
        matrix = np.where(used[:, :, None] & used[:, None], self.covariance[chosen], np.eye(count))
        solved = np.linalg.solve(matrix, np.where(used, self.cross_covariance[chosen], 0.0)[..., None].astype(float))
        return np.asarray((solved[..., 0] * used)[places])

    @cached_property
    def _full_weights(self) -> Floats:
        """[F, N, D], where every donor has a reading."""
        return np.linalg.solve(self.covariance.astype(float), self.cross_covariance.astype(float)[..., None])[..., 0]

    def conditional_mean(self, centred: Floats, feature: int) -> Floats:
        """From one feature's readings less their training means, [..., N], to what each node's donors say of it."""
        return np.asarray(np.vecdot(centred.take(self.nodes[feature], axis=-1), self._full_weights[feature]))

    def suspects(self, centred: Floats, present: Bools) -> list[int]:
        """The nodes whose readings disagree with their donors', worst first. Both arrays are [N, F], at one step.

        A broken sensor also spoils the estimates of the nodes that it is a donor of. So the node that is named is the
        one whose repair removes most disagreement, and it is repaired before the next is looked for.
        """
        present = present.copy()
        suspects: list[int] = []
        while len(suspects) < MAX_SUSPECTS:
            residuals = self._residuals(centred, present)
            excess = np.abs(residuals / self.suspect_limit.T)
            worst = excess.max(axis=1)
            candidates = np.flatnonzero(worst > 1)
            if not len(candidates):
                break
            repairs = {}
            for node in candidates[np.argsort(-worst[candidates])[:_CANDIDATES]].tolist():
                repairs[node] = centred.copy()
                repairs[node][node] -= np.where(excess[node] > 1, residuals[node], 0)
            node = min(repairs, key=lambda node: self._disagreement(repairs[node], present))
            suspects.append(node)
            centred = repairs[node]
            present[node] = False
        return suspects

    def _residuals(self, centred: Floats, present: Bools) -> Floats:
        expected = [self.conditional_mean(column, feature) for feature, column in enumerate(centred.T)]
        return np.where(present, centred - np.stack(expected, axis=1), 0.0)

    def _disagreement(self, centred: Floats, present: Bools) -> float:
        return float(np.abs(self._residuals(centred, present) / self.suspect_limit.T).sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class Imputer:
    max_age: Ints
    """[F], in steps: while a node's own reading is this recent, it was a better guess than the donors' in training."""
    donors: Donors | None = None
    """Only a model with fixed nodes has them."""

    def fill_for(self, missing: Bools, offset: Array, window: int) -> Fill:
        """The map for one pattern of missing readings, [..., N, columns]. `offset` has the training means."""
        nodes, columns = missing.shape[-2:]
        features = len(self.max_age)
        flat = missing.reshape(-1)
        targets = np.flatnonzero(flat)
        rows, column = np.divmod(targets, columns)
        node = rows % nodes
        step, feature = np.divmod(column, features)
        in_window = step < window
        width = 1 if self.donors is None else self.donors.nodes.shape[-1]
        sources = np.repeat(targets[:, None], width, axis=1)
        weights = np.zeros(sources.shape)

        present = ~missing.reshape(-1, columns)[:, : window * features].reshape(-1, window, features)
        shift = _nearest_present(present)[rows, np.minimum(step, window - 1), feature]
        has_own = in_window & (np.abs(shift) < window)
        if self.donors is not None:
            stale = np.flatnonzero(in_window & ~(has_own & (np.abs(shift) <= self.max_age[feature])))
            donors = self.donors.nodes[feature[stale], node[stale]]
            sources[stale] += (donors - node[stale, None]) * columns
            live = ~flat[sources[stale]]
            weights[stale] = self.donors.weights(feature[stale], node[stale], live)
            has_own[stale[live.any(axis=1)]] = False
        sources[has_own, 0] = targets[has_own] + shift[has_own] * features
        weights[has_own, 0] = 1

        means = np.broadcast_to(offset.astype(np.float64), (nodes, columns)).reshape(-1)
        constant = means[targets % len(means)] - (weights * means[sources % len(means)]).sum(axis=1)
        return Fill(targets, sources, weights, constant)


def _nearest_present(present: Bools) -> Ints:
    """[rows, steps, F]: the steps forward to the nearest present reading, or more than there are. Earlier wins ties."""
    count = present.shape[1]
    steps = np.arange(count, dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(present, steps, -2 * count), axis=1) - steps
    after = np.minimum.accumulate(np.where(present, steps, 3 * count)[:, ::-1], axis=1)[:, ::-1] - steps
    return np.where(-before <= after, before, after)
