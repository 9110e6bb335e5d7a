"""From the errors of the readings as they were sent to those of the network's input, once the gaps are filled.

A filled reading gets a box that holds every value which the fill can take under the tolerance and the faults together.
From there on it is a reading like any other. So a sensor that is faulty and also fills another is covered twice, and no
later step needs to know where a filled reading came from.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from lipcore.certification.robustness.intervals import FillMap, PerturbationSet
from lipcore.forecasting.imputation import Fill
from lipcore.graph.arrays import Array
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats, round_up


def through_fill(errors: PerturbationSet, fill: Fill, model: Model, x: Array) -> PerturbationSet:
    """`x` is the filled input, [N, columns] in raw units. A missing reading keeps its box in `errors` too."""
    scale = np.broadcast_to(model.input_units.scale.astype(np.float64), x.shape)
    fault_down = np.broadcast_to(errors.fault_down, x.shape)
    fault_up = np.broadcast_to(errors.fault_up, x.shape)
    reach = np.maximum(errors.down, errors.up) + np.maximum(fault_down, fault_up) + errors.ball
    # The fill is rounded twice: at this input, and at the changed one. A trusted feature's fill does not change.
    rounding = 2 * fill.rounding(np.abs(x) + reach * scale) / scale.reshape(-1)[fill.targets]
    rounding[np.isin(fill.targets % x.shape[1], model.network.trusted)] = 0

    def widened(same: Floats, opposite: Floats, fault_same: Floats, fault_opposite: Floats) -> Floats:
        """One side of the box. A negative weight turns a source's rise into a fall."""
        faults = np.sort(_terms(fill, fault_same, fault_opposite), axis=1)[:, ::-1][:, : errors.faulty]
        moves = _terms(fill, same, opposite).sum(axis=1) + faults.sum(axis=1) + rounding
        side = same.copy()
        flat = side.reshape(-1)
        rounded = np.where(moves > 0, round_up(moves, 2 * fill.weights.shape[1] + 8), 0)
        flat[fill.targets] = np.maximum(flat[fill.targets], rounded)
        return side

    return replace(
        errors,
        down=widened(errors.down, errors.up, fault_down, fault_up),
        up=widened(errors.up, errors.down, fault_up, fault_down),
        ball=round_up(errors.ball * fill.norm, 1) if errors.ball else 0.0,
    )


def fill_map(sent: PerturbationSet, filled: PerturbationSet, fill: Fill, model: Model) -> FillMap:
    """For `explain`. `filled` is `through_fill` of `sent`.

    If a donor alone can use at most a share s of the box of each reading that it fills at a node, it can cause at most
    s times that node's term.
    """
    nodes, columns = sent.down.shape
    down, up = sent.of_single_nodes(model.network.trusted)
    boxes = np.stack(filled.of_single_nodes(model.network.trusted)).reshape(2, -1, 1)[:, fill.targets]
    moves = np.stack([_terms(fill, down, up), _terms(fill, up, down)])
    shares = np.divide(moves, boxes, out=np.zeros_like(moves), where=boxes > 0).max(axis=0)
    donors = fill.sources // columns
    recipients = np.broadcast_to(fill.targets[:, None] // columns, donors.shape)
    used = (shares > 0) & (donors != recipients)
    pairs, places = np.unique(donors[used] * nodes + recipients[used], return_inverse=True)
    largest = np.zeros(len(pairs))
    np.maximum.at(largest, places, shares[used])
    matrix = csr_array((largest, np.divmod(pairs, nodes)), shape=(nodes, nodes))
    return lambda terms: terms + (matrix @ terms.reshape(-1, nodes).T).T.reshape(terms.shape)


def _terms(fill: Fill, same: Floats, opposite: Floats) -> Floats:
    """[M, D]: how far each source can move each filled reading in one direction."""
    return np.abs(fill.weights) * np.where(fill.weights > 0, fill.gather(same), fill.gather(opposite))
