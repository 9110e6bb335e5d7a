"""The proof near voltage collapse."""

from types import SimpleNamespace

import numpy as np
import pytest

from lipcore.powerflow import slicing
from lipcore.powerflow.fixed_point import Encloser
from lipcore.powerflow.newton import find_point
from lipcore.powerflow.proof import prove
from tests.ac_oracle import Oracle, attack, box, random_grid, two_buses


@pytest.mark.parametrize("error", [0.5, 5, 9, 9.9, 9.999, 10.001, 11, 1e3, 1e300])
def test_the_proof_reaches_almost_to_the_collapse_and_never_past_it(topology_of, error):
    """The load is 90 MW. At P pu, sin 2θ = −P and v = cos θ, so there is no solution above 100 MW."""
    tables = two_buses(90)
    proof = prove(topology_of(tables), tables.schedule, np.array([[0, 0, 0], [error, 0, 0]]))
    assert proof.at_readings is not None
    if error > 10:
        assert proof.within_tolerance is None and "voltage may collapse" in proof.reason
    elif error <= 9 or proof.within_tolerance:
        angles = -np.arcsin(np.linspace(90 - error, 90 + error, 41) / 100) / 2
        voltages = np.column_stack([np.cos(angles), np.degrees(angles)])
        enclosure = proof.within_tolerance
        assert ((enclosure.lower[1] <= voltages) & (voltages <= enclosure.upper[1])).all()
        assert enclosure.mva_lower[0] <= -200 * np.sin(angles[0]) < -200 * np.sin(angles[-1]) <= enclosure.mva_upper[0]


@pytest.mark.parametrize("seed", [0, 2, 5])
def test_slices_prove_what_one_box_cannot(topology_of, seed):
    tables = random_grid(seed, load=3.0)
    topology = topology_of(tables)
    x = tables.schedule
    point = find_point(topology, x)
    tolerance = next(
        box(x, share) for share in 0.02 * 1.1 ** np.arange(50) if not Encloser(point, x, box(x, share)).enclose()
    )
    attack(prove(topology, x, tolerance).within_tolerance, Oracle(tables), x, tolerance, point.voltages)


def test_the_proven_slices_cover_the_tolerance(topology_of, monkeypatch):
    proven = []

    def only_thin_ones(point, x, tolerance, slab):
        extent = np.abs(slab.normal) @ point.system.to_equations(tolerance)
        if slab.high - slab.low > 0.4 * extent:
            return SimpleNamespace(enclose=lambda: None)
        proven.append([slab.low / extent, slab.high / extent])
        return Encloser(point, x, tolerance, slab)

    monkeypatch.setattr(slicing, "Encloser", only_thin_ones)
    x = random_grid(0).schedule
    point = find_point(topology_of(random_grid(0)), x)
    assert slicing.enclose_in_slices(point, x, box(x, 0.1), slicing.find_strain(point, x, box(x, 0.1)))
    lows, highs = np.array(sorted(proven)).T
    assert len(lows) == 7 and lows[0] < -1 and highs[-1] > 1 and (lows[1:] == highs[:-1]).all()
