"""Made-up grids as MATPOWER tables, and their AC power flow from the textbook. It shares no code with `lipcore`."""

import cmath
from dataclasses import dataclass

import mpmath
import numpy as np

BASE_MVA = 100


@dataclass(frozen=True)
class Tables:
    """Bus numbers run from 1, and bus 1 is the slack."""

    bus: np.ndarray
    """Columns: type, Pd, Qd, Gs, Bs, set-point."""
    branch: np.ndarray
    """Columns: from, to, r, x, b, ratio, angle."""
    slack_degree: float = 0.0

    def text(self):
        buses = list(enumerate(self.bus.tolist(), 1))
        tables = {
            "bus": [[number, *row[:5], 1, 1, self.slack_degree, 110, 1, 1.1, 0.9] for number, row in buses],
            "gen": [[number, 0, 0, 900, -900, row[5], 100, 1] for number, row in buses if row[0] > 1],
            "branch": [[*row[:5], 0, 0, 0, *row[5:], 1] for row in self.branch.tolist()],
        }
        blocks = {name: ";\n".join(" ".join(map(repr, row)) for row in rows) for name, rows in tables.items()}
        return f"mpc.baseMVA = {BASE_MVA};\n" + "".join(
            f"mpc.{name} = [\n{rows}\n];\n" for name, rows in blocks.items()
        )

    @property
    def schedule(self):
        return self.bus[:, [1, 2, 5]] * [-1, -1, 1]


def two_buses(load_mw, load_mvar=0.0, r=0.0, x=0.5):
    """With no loss and no reactive load, the voltage collapses at 50 / x MW."""
    bus = np.array([[3, 0, 0, 0, 0, 1], [1, load_mw, load_mvar, 0, 0, 0]], float)
    return Tables(bus, np.array([[1, 2, r, x, 0, 0, 0]]))


def random_grid(seed, buses=8, load=1.0):
    """A ring with chords and a spur, and with taps, phase shifters, shunts and parallel branches in both directions."""
    random = np.random.default_rng(seed)
    types = np.array([3, *np.where(random.permutation(buses - 1) < buses // 4, 2, 1)])
    demand = load * random.uniform(10, 50, buses) * np.where(types == 2, -1.5, 1)
    shunts = random.uniform([0, -5], [3, 12], (buses, 2)) * (random.random((buses, 1)) < 0.4)
    setpoints = random.uniform(1, 1.05, buses) * (types > 1)
    bus = np.column_stack([types, demand, np.abs(demand) * random.uniform(-0.1, 0.4, buses), shunts, setpoints])
    ring = [(number, number % (buses - 1) + 1) for number in range(1, buses)]
    chords = [random.choice(buses - 1, 2, replace=False) + 1 for _ in range(buses // 4)]
    ends = np.array([*ring, *chords, ring[0], ring[2][::-1], (3, buses)])
    count = len(ends)
    reactance = random.uniform(0.03, 0.2, count)
    ratio = random.uniform(0.94, 1.06, count) * (np.arange(count) % 3 == 0)
    angle = random.uniform(-6, 6, count) * (np.arange(count) % 4 == 0)
    resistance = reactance * random.uniform(0, 0.6, count)
    branch = np.column_stack([ends, resistance, reactance, random.uniform(0, 0.05, count), ratio, angle])
    return Tables(bus, branch, float(random.uniform(-30, 30)))


class Oracle:
    """`outages` are rows of the branch table, from 1 and as text."""

    def __init__(self, tables, outages=()):
        self.tables = tables
        self.in_service = np.array([str(row) not in outages for row in range(1, len(tables.branch) + 1)])
        self.unknown = np.concatenate([tables.bus[:, 0] < 3, tables.bus[:, 0] == 1])
        self.admittance = np.diag(tables.bus[:, 3] + 1j * tables.bus[:, 4]) / BASE_MVA
        for row in tables.branch[self.in_service].tolist():
            ends = [int(row[0]) - 1, int(row[1]) - 1]
            self.admittance[np.ix_(ends, ends)] += _two_port(row, complex, cmath)

    def jacobian(self, state):
        angles, magnitudes = np.split(state, 2)
        phasors = magnitudes * np.exp(1j * angles)
        terms = phasors[:, None] * (self.admittance * phasors).conj()
        powers = np.diag(terms.sum(axis=1))
        whole = np.hstack([1j * (powers - terms), (powers + terms) / magnitudes])
        return np.vstack([whole.real, whole.imag])[np.ix_(self.unknown, self.unknown)]

    def state(self, x, start=None):
        """Return the angles in radians and the magnitudes, or None. `start` is voltages [N, 2]."""
        given = np.repeat([np.radians(self.tables.slack_degree), 1.0], len(x))
        state = given.copy() if start is None else np.concatenate([np.radians(start[:, 1]), start[:, 0]])
        given[len(x) :] = x[:, 2]
        state = np.where(self.unknown, state, given)
        for _ in range(30):
            phasors = state[len(x) :] * np.exp(1j * state[: len(x)])
            excess = (x[:, 0] + 1j * x[:, 1]) / BASE_MVA - phasors * (self.admittance @ phasors).conj()
            step = np.linalg.solve(self.jacobian(state), np.concatenate([excess.real, excess.imag])[self.unknown])
            state[self.unknown] += step
            if np.abs(step).max() < 1e-11:
                return state
        return None

    def solve(self, x, start=None):
        """Return the voltages [N, 2] in pu and degrees and the flows [B, 4] in MW and Mvar, or None."""
        state = self.state(x, start)
        return None if state is None else self._outputs(state, complex, cmath)

    def solve_exactly(self, x, start=None):
        """As `solve`, to 40 digits. It also returns the apparent powers [B]."""
        rough = self.state(x.astype(float), start)
        inverse = np.linalg.inv(self.jacobian(rough))
        with mpmath.workdps(50):
            state = np.array([mpmath.mpf(value) for value in rough])
            state[0] = mpmath.radians(self.tables.slack_degree)
            state[len(x) :] = np.where(self.unknown[len(x) :], state[len(x) :], x[:, 2])
            for _ in range(3):
                voltages, flows = self._outputs(state, mpmath.mpc, mpmath)
                excess = x[:, :2] - voltages[:, :1] ** 2 * (self.tables.bus[:, 3:5] * [1, -1])
                np.subtract.at(excess, self.tables.branch[:, :2].astype(int).ravel() - 1, flows.reshape(-1, 2))
                state[self.unknown] += inverse @ (excess.T.ravel()[self.unknown] / BASE_MVA)
            voltages, flows = self._outputs(state, mpmath.mpc, mpmath)
            return voltages, flows, np.array([max(mpmath.hypot(*row[:2]), mpmath.hypot(*row[2:])) for row in flows])

    def _outputs(self, state, number, maths):
        angles, magnitudes = np.split(state, 2)
        phasors = np.array([size * maths.exp(1j * angle) for angle, size in zip(angles, magnitudes, strict=True)])
        flows = []
        for row, in_service in zip(self.tables.branch.tolist(), self.in_service.tolist(), strict=True):
            ends = phasors[[int(row[0]) - 1, int(row[1]) - 1]]
            powers = ends * np.conj(_two_port(row, number, maths) @ ends) * BASE_MVA * in_service
            flows.append([powers[0].real, powers[0].imag, powers[1].real, powers[1].imag])
        return np.column_stack([magnitudes, angles * 180 / maths.pi]), np.array(flows)


def apparent(flows):
    return np.maximum(np.hypot(flows[..., 0], flows[..., 1]), np.hypot(flows[..., 2], flows[..., 3]))


def worst_corners(oracle, x, tolerance, start=None):
    """Return the corners of the box that push each voltage, angle and apparent power furthest, to first order."""
    voltages, flows = oracle.solve(x, start)
    slopes = np.zeros((voltages.size + len(flows), *x.shape))
    for bus, column in np.argwhere(tolerance > 0):
        moved = x.copy()
        moved[bus, column] += 1e-3 * tolerance[bus, column]
        near_voltages, near_flows = oracle.solve(moved, voltages)
        slopes[:, bus, column] = np.append(near_voltages - voltages, apparent(near_flows) - apparent(flows))
    signs = np.unique(np.where(slopes < -1e-12, -1, 1), axis=0)
    return x + np.concatenate([signs, -signs]) * tolerance * (1 - 1e-12)


def box(x, share, setpoint=0.0):
    return np.abs(x) * [share, share, 0] + [0, 0, setpoint] * (x[:, 2:] > 0)


def assert_inside(enclosure, voltages, mva):
    assert ((enclosure.lower <= voltages) & (voltages <= enclosure.upper)).all()
    assert ((enclosure.mva_lower <= mva) & (mva <= enclosure.mva_upper)).all()


def attack(enclosure, oracle, x, tolerance, start):
    """Check the worst corners and random points. Return the widths of voltages, angles and flows over their spreads."""
    inside = x + tolerance * np.random.default_rng(0).uniform(-1, 1, (10, *x.shape))
    solutions = [oracle.solve(point, start) for point in [*worst_corners(oracle, x, tolerance, start), *inside]]
    voltages = np.array([voltages for voltages, _ in solutions])
    mva = apparent(np.array([flows for _, flows in solutions]))
    voltages[:, 0, 1] = oracle.tables.slack_degree
    assert_inside(enclosure, voltages, mva)
    widths = np.append((enclosure.upper - enclosure.lower).sum(axis=0), sum(enclosure.mva_upper - enclosure.mva_lower))
    return widths / np.append(np.ptp(voltages, axis=0).sum(axis=0), np.ptp(mva, axis=0).sum()).clip(min=1e-300)


def _two_port(row, number, maths):
    _, _, r, x, b, ratio, angle = row
    series = 1 / number(r, x)
    own = series + number(0, b) / 2
    tap = (ratio or 1) * maths.exp(number(0, angle) * maths.pi / 180)
    return np.array([[own / abs(tap) ** 2, -series / tap.conjugate()], [-series / tap, own]])
