"""Places for the nodes of a graph that has no coordinates. The cost is bounded, and a graph always gets the same ones.

Each connected part is laid out alone, with edges about 1 long, and the parts are then packed in rows.
"""

import numpy as np
from scipy import fft, sparse
from scipy.sparse import csgraph

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats

_SMALL = 400
"""Up to this many nodes, a part is laid out from all its distances."""

_STRESS_WORK = 4e7
_FORCE_WORK = 2.5e7
"""In pairs of nodes, and in nodes and edges, over all steps."""

_PIVOTS = 32
_CELLS = 128
_PAIRS_AT_ONCE = 2**18
_SMALL_WORLD = 10
"""Where nodes are fewer hops apart than this, distances say little, and forces show the communities better."""


def lay_out(nodes: int, index: Ints) -> Floats:
    """[nodes, 2], for the edges `index`. Their directions and weights play no part."""
    links = sparse.csr_array((np.ones(index.shape[1]), (index[0], index[1])), shape=(nodes, nodes))
    part = csgraph.connected_components(links, directed=False)[1]
    sizes = np.bincount(part)
    order = np.lexsort((part, -sizes[part]))
    links = (links + links.T).tocsr()[order][:, order]
    random = np.random.default_rng(0)
    start = 0
    steps = int(np.clip(_STRESS_WORK / max((sizes[sizes <= _SMALL] ** 2).sum(), 1), 5, 200))
    large = sizes[sizes > _SMALL]
    force_steps = int(np.clip(_FORCE_WORK / (nodes + links.nnz / 2 + 4 * len(large) * _CELLS**2), 10, 200))
    parts: list[Floats] = []
    for size, count in zip(*(array[::-1] for array in np.unique(sizes, return_counts=True)), strict=True):
        starts = start + size * np.arange(count)
        start = start + size * count
        if size <= 2:
            parts += [np.array([[0.0, 0.0], [1.0, 0.0]])[:size]] * count
            continue
        blocks = [links[at : at + size, at : at + size] for at in starts]
        if size <= _SMALL:
            for first in range(0, count, together := _PAIRS_AT_ONCE // size**2):
                hops = [csgraph.dijkstra(block, unweighted=True) for block in blocks[first : first + together]]
                parts += list(_by_stress(np.stack(hops), steps, random))
        else:
            parts += [_large_part(block, force_steps, random) for block in blocks]
    return _packed(parts)[np.argsort(order)]


def _centred(hops: Floats) -> Floats:
    squares = hops**2 - (hops**2).mean(axis=-1, keepdims=True)
    return np.asarray((squares.mean(axis=-2, keepdims=True) - squares) / 2)


def _by_stress(hops: Floats, steps: int, random: np.random.Generator) -> Floats:
    """[parts, n, n] distances to [parts, n, 2]: classical scaling, and then stress majorisation."""
    values, vectors = np.linalg.eigh(_centred(hops))
    start = vectors[..., -2:] * np.sqrt(values[:, None, -2:].clip(0)) + random.normal(0, 0.1, (*hops.shape[:2], 2))
    points = start[..., 1] + 1j * start[..., 0]
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    for _ in range(steps):
        apart = points[:, :, None] - points[:, None]
        wanted = points[:, None] + hops * apart / np.abs(apart).clip(1e-9)
        points = 0.2 * points + 0.8 * (weights * wanted).sum(axis=-1) / weights.sum(axis=-1)
    return np.stack([points.real, points.imag], axis=-1)


def _large_part(links: sparse.csr_array, steps: int, random: np.random.Generator) -> Floats:
    """Classical scaling of the distances to a few pivots, each as far as possible from those before it."""
    rows = []
    pivot = 0
    for _ in range(_PIVOTS):
        rows.append(csgraph.dijkstra(links, indices=[pivot], unweighted=True)[0])
        pivot = int(np.min(rows, axis=0).argmax())
    hops = np.array(rows).T
    left, values, _ = np.linalg.svd(_centred(hops), full_matrices=False)
    pos = left[:, :2] * np.sqrt(values[:2])
    pos = pos * (hops.max() / max(np.ptp(pos, axis=0).max(), 1e-30)) + random.normal(0, 0.1, pos.shape)
    return _by_forces(links, pos, steps) if hops.mean() < _SMALL_WORLD else np.asarray(pos)


def _by_forces(links: sparse.csr_array, pos: Floats, steps: int) -> Floats:
    """Neighbours attract, and all nodes repel. The repulsion is a convolution on a grid, so a step is not quadratic."""
    pairs = sparse.triu(links, 1).tocoo()
    one = pairs.row
    other = pairs.col
    count = len(pos)
    degree = np.bincount(np.concatenate([one, other]), minlength=count)
    strength = 1 / np.minimum(degree[one], degree[other])
    offsets = fft.fftfreq(2 * _CELLS, 1 / (2 * _CELLS))
    apart = offsets[:, None] + 1j * offsets
    kernel = fft.fft2(apart / (1 + np.abs(apart) ** 2) ** 1.25)
    points = pos[:, 0] + 1j * pos[:, 1]
    points = (points - points.mean()) * (_CELLS / 8 / points.std())
    speed = np.zeros(count, complex)
    for step in range(steps):
        points *= np.minimum(1, (_CELLS / 2 - 2) / np.abs(points).clip(1))
        x, y = (axis + _CELLS / 2 for axis in (points.real, points.imag))
        shares = [
            (
                (x.astype(int) + right) * 2 * _CELLS + y.astype(int) + up,
                np.abs(1 - right - x % 1) * np.abs(1 - up - y % 1),
            )
            for right in (0, 1)
            for up in (0, 1)
        ]
        density = sum(np.bincount(cell, share, 4 * _CELLS**2) for cell, share in shares)
        field = fft.ifft2(fft.fft2(np.reshape(density, kernel.shape)) * kernel).ravel()
        pull = points[other] - points[one]
        pull *= strength / (1 + np.abs(pull))
        force = sum(field[cell] * share for cell, share in shares) * (100 / count) - points / _CELLS
        for ends, sign in ((one, 1), (other, -1)):
            force += sign * (np.bincount(ends, pull.real, count) + 1j * np.bincount(ends, pull.imag, count))
        speed = 0.8 * speed + force / (1 + np.abs(force))
        points += speed * (1 - step / steps)
    return np.asarray(np.column_stack([points.real, points.imag]) * (np.sqrt(count) / _CELLS))


def _packed(parts: list[Floats]) -> Floats:
    """In rows from the top, in a box that is wider than it is high."""
    sizes = np.array([np.ptp(part, axis=0) for part in parts]) + 1.5
    width = max(float(np.sqrt(2.5 * sizes.prod(axis=1).sum())), sizes[:, 0].max())
    placed = []
    left = 0.0
    top = 0.0
    height = 0.0
    for part, (wide, high) in zip(parts, sizes, strict=True):
        if left + wide > width:
            left = 0.0
            top = top - height
            height = 0.0
        placed.append(part - (part[:, 0].min() - left, part[:, 1].max() - top))
        left = left + wide
        height = max(height, high)
    return np.concatenate(placed)
