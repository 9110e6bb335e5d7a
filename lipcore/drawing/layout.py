"""A 2D layout for a graph that has no coordinates. It is deterministic, and its cost is bounded.

Each connected component is laid out separately, with edges of about unit length, and the components are then packed in
rows. A small component uses stress majorisation. A large one uses pivot MDS (multidimensional scaling), followed by a
force-directed layout if it is a small-world graph.
"""

import numpy as np
from scipy import fft, sparse
from scipy.sparse import csgraph

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats

_MAX_STRESS_NODES = 400
"""Up to this many nodes, a component is laid out from the distances between all pairs."""

_STRESS_WORK = 4e7
"""The budget of stress majorisation, in pairs of nodes summed over all steps."""
_FORCE_WORK = 2.5e7
"""The budget of the force-directed layout, in nodes and edges summed over all steps."""

_PIVOTS = 32
_GRID_CELLS = 128
_PAIRS_AT_ONCE = 2**18
_SMALL_WORLD_HOPS = 10
"""Below this mean distance, distances say little, and forces show the communities better."""


def lay_out(nodes: int, index: Ints) -> Floats:
    """Positions [nodes, 2] for the edges `index` [2, E]. Edge directions and weights are ignored."""
    adjacency = sparse.csr_array((np.ones(index.shape[1]), (index[0], index[1])), shape=(nodes, nodes))
    component = csgraph.connected_components(adjacency, directed=False)[1]
    sizes = np.bincount(component)
    order = np.lexsort((component, -sizes[component]))
    adjacency = (adjacency + adjacency.T).tocsr()[order][:, order]
    random = np.random.default_rng(0)
    start = 0
    steps = int(np.clip(_STRESS_WORK / max((sizes[sizes <= _MAX_STRESS_NODES] ** 2).sum(), 1), 5, 200))
    large = sizes[sizes > _MAX_STRESS_NODES]
    force_steps = int(np.clip(_FORCE_WORK / (nodes + adjacency.nnz / 2 + 4 * len(large) * _GRID_CELLS**2), 10, 200))
    layouts: list[Floats] = []
    for size, count in zip(*(array[::-1] for array in np.unique(sizes, return_counts=True)), strict=True):
        starts = start + size * np.arange(count)
        start += size * count
        if size <= 2:
            layouts += [np.array([[0.0, 0.0], [1.0, 0.0]])[:size]] * count
            continue
        blocks = [adjacency[offset : offset + size, offset : offset + size] for offset in starts]
        if size <= _MAX_STRESS_NODES:
            batch_size = _PAIRS_AT_ONCE // size**2
            for first in range(0, count, batch_size):
                hops = [csgraph.dijkstra(block, unweighted=True) for block in blocks[first : first + batch_size]]
                layouts += list(_stress_majorisation(np.stack(hops), steps, random))
        else:
            layouts += [_pivot_mds(block, force_steps, random) for block in blocks]
    return _pack_in_rows(layouts)[np.argsort(order)]


def _double_centred(hops: Floats) -> Floats:
    """The Gram matrix of classical MDS: −½ times the squared distances, with their row and column means removed."""
    squares = hops**2 - (hops**2).mean(axis=-1, keepdims=True)
    return np.asarray((squares.mean(axis=-2, keepdims=True) - squares) / 2)


def _stress_majorisation(hops: Floats, steps: int, random: np.random.Generator) -> Floats:
    """From distances [components, n, n] to positions [components, n, 2], starting from classical MDS.

    It lowers the stress Σ_ij (‖x_i − x_j‖ − d_ij)² / d_ij². Points are held as complex numbers.
    """
    values, vectors = np.linalg.eigh(_double_centred(hops))
    start = vectors[..., -2:] * np.sqrt(values[:, None, -2:].clip(0)) + random.normal(0, 0.1, (*hops.shape[:2], 2))
    points = start[..., 1] + 1j * start[..., 0]
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    for _ in range(steps):
        differences = points[:, :, None] - points[:, None]
        targets = points[:, None] + hops * differences / np.abs(differences).clip(1e-9)
        points = 0.2 * points + 0.8 * (weights * targets).sum(axis=-1) / weights.sum(axis=-1)
    return np.stack([points.real, points.imag], axis=-1)


def _pivot_mds(adjacency: sparse.csr_array, steps: int, random: np.random.Generator) -> Floats:
    """Classical MDS on the distances to a few pivots, each of which is the node farthest from the earlier ones."""
    rows = []
    pivot = 0
    for _ in range(_PIVOTS):
        rows.append(csgraph.dijkstra(adjacency, indices=[pivot], unweighted=True)[0])
        pivot = int(np.min(rows, axis=0).argmax())
    hops = np.array(rows).T
    left, values, _ = np.linalg.svd(_double_centred(hops), full_matrices=False)
    pos = left[:, :2] * np.sqrt(values[:2])
    pos = pos * (hops.max() / max(np.ptp(pos, axis=0).max(), 1e-30)) + random.normal(0, 0.1, pos.shape)
    return _force_directed(adjacency, pos, steps) if hops.mean() < _SMALL_WORLD_HOPS else np.asarray(pos)


def _force_directed(adjacency: sparse.csr_array, pos: Floats, steps: int) -> Floats:
    """Neighbours attract and all nodes repel. The repulsion is an FFT convolution on a grid, so no pairs are formed."""
    pairs = sparse.triu(adjacency, 1).tocoo()
    sources = pairs.row
    targets = pairs.col
    count = len(pos)
    degree = np.bincount(np.concatenate([sources, targets]), minlength=count)
    strength = 1 / np.minimum(degree[sources], degree[targets])
    offsets = fft.fftfreq(2 * _GRID_CELLS, 1 / (2 * _GRID_CELLS))
    differences = offsets[:, None] + 1j * offsets
    kernel = fft.fft2(differences / (1 + np.abs(differences) ** 2) ** 1.25)
    points = pos[:, 0] + 1j * pos[:, 1]
    points = (points - points.mean()) * (_GRID_CELLS / 8 / points.std())
    velocity = np.zeros(count, complex)
    for step in range(steps):
        points *= np.minimum(1, (_GRID_CELLS / 2 - 2) / np.abs(points).clip(1))
        x, y = (axis + _GRID_CELLS / 2 for axis in (points.real, points.imag))
        bilinear_weights = [
            (
                (x.astype(int) + right) * 2 * _GRID_CELLS + y.astype(int) + up,
                np.abs(1 - right - x % 1) * np.abs(1 - up - y % 1),
            )
            for right in (0, 1)
            for up in (0, 1)
        ]
        density = sum(np.bincount(cell, weight, 4 * _GRID_CELLS**2) for cell, weight in bilinear_weights)
        field = fft.ifft2(fft.fft2(np.reshape(density, kernel.shape)) * kernel).ravel()
        pull = points[targets] - points[sources]
        pull *= strength / (1 + np.abs(pull))
        force = sum(field[cell] * weight for cell, weight in bilinear_weights) * (100 / count) - points / _GRID_CELLS
        for ends, sign in ((sources, 1), (targets, -1)):
            force += sign * (np.bincount(ends, pull.real, count) + 1j * np.bincount(ends, pull.imag, count))
        velocity = 0.8 * velocity + force / (1 + np.abs(force))
        points += velocity * (1 - step / steps)
    return np.asarray(np.column_stack([points.real, points.imag]) * (np.sqrt(count) / _GRID_CELLS))


def _pack_in_rows(layouts: list[Floats]) -> Floats:
    """Pack the components' layouts in rows from the top, into a rectangle that is wider than it is high."""
    sizes = np.array([np.ptp(layout, axis=0) for layout in layouts]) + 1.5
    width = max(float(np.sqrt(2.5 * sizes.prod(axis=1).sum())), sizes[:, 0].max())
    placed = []
    left = 0.0
    top = 0.0
    height = 0.0
    for layout, (layout_width, layout_height) in zip(layouts, sizes, strict=True):
        if left + layout_width > width:
            left = 0.0
            top -= height
            height = 0.0
        placed.append(layout - (layout[:, 0].min() - left, layout[:, 1].max() - top))
        left += layout_width
        height = max(height, layout_height)
    return np.concatenate(placed)
