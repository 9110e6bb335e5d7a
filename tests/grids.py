"""A small grid with a `power_flow` model, and its true power flows from a dense solver that shares no code with it."""

from functools import cache

import numpy as np
from scipy.optimize import fsolve

from lipcore import Options, fit, read_files

# id, type, Pd, Qd, Bs. Bus 7 hangs on a spur.
BUSES = [(1, 3, 0, 0, 0), (2, 1, 30, 9, 0), (3, 1, 45, 14, 0), (4, 2, 10, 3, 0), (5, 1, 40, 12, 4), (6, 1, 25, 8, 0)]
BUSES += [(7, 1, 8, 3, 0)]
# bus, Pg, Vg. The set-point of the slack sits on its limit, and float32 cannot hold it.
GENERATORS = [(1, 0, 1.06), (4, 50, 1.03)]
# from, to, r, x, b, rating, tap, shift
BRANCHES = [
    (1, 2, 0.002, 0.08, 0, 150, 1.01, 0),
    (1, 2, 0.002, 0.08, 0, 150, 1.01, 1),
    (2, 3, 0.015, 0.06, 0.012, 100, 0, 0),
    (3, 4, 0.02, 0.08, 0.016, 90, 0, 0),
    (4, 5, 0.02, 0.08, 0.016, 90, 0, 0),
    (2, 6, 0.015, 0.06, 0.012, 75, 0, 0),
    (5, 6, 0.025, 0.1, 0.02, 0, 0, 0),
    (6, 7, 0.03, 0.09, 0.01, 30, 0, 0),
]
QUICK = {"scenarios": 400, "epochs": 4}
TWO_PERCENT = {"relative": {"p_mw": 0.02, "q_mvar": 0.02}}


def case_file(branches=BRANCHES):
    tables = {
        "bus": [(bus, kind, p, q, 0, b, 1, 1, 0, 110, 1, 1.06, 0.95) for bus, kind, p, q, b in BUSES],
        "gen": [(bus, p, 0, 200, -200, vm, 100, 1, 300, 0) for bus, p, vm in GENERATORS],
        "branch": [(*branch[:6], 0, 0, *branch[6:], 1, -360, 360) for branch in branches],
    }
    lines = ["function mpc = ring", "mpc.version = '2';", "mpc.baseMVA = 100;"]
    for name, rows in tables.items():
        lines += [f"mpc.{name} = [", *(" ".join(map(str, row)) + ";" for row in rows), "];"]
    return "\n".join(lines).encode()


@cache
def grid_model():
    return fit(read_files(grid=case_file()), Options(**QUICK))


def schedule():
    """[N, 3]: p_mw, q_mvar and vm_setpoint_pu."""
    x = np.array([[-p, -q, 0] for _, _, p, q, _ in BUSES], float)
    for bus, p, vm in GENERATORS:
        x[bus - 1] += [p, 0, vm]
    return x


def readings(x):
    return {"x": np.asarray(x), "feature_names": ["p_mw", "q_mvar", "vm_setpoint_pu"]}


def table(*load_levels):
    """A CSV of the loads at each level, one an hour. It leaves out the generators' buses and the set-points."""
    rows = [
        f"2026-03-02T{hour:02}:00,{bus},{-p * level:g},{-q * level:g}"
        for hour, level in enumerate(load_levels)
        for bus, kind, p, q, _ in BUSES
        if kind == 1
    ]
    return "\n".join(["time,bus,p_mw,q_mvar", *rows]).encode()


def true_flow(x, outages=()):
    """The voltages [N, 2] and each branch's MVA at its more loaded end."""
    kinds = np.array([bus[1] for bus in BUSES])

    def powers(unknowns):
        angles = np.concatenate([[0], unknowns[:6]])
        magnitudes = x[:, 2].copy()
        magnitudes[kinds == 1] = unknowns[6:]
        phasors = magnitudes * np.exp(1j * angles)
        drawn = -1j * np.array([bus[4] for bus in BUSES]) * magnitudes**2
        apparent = np.zeros(len(BRANCHES))
        for row, (start, end, r, reactance, b, _, tap, shift) in enumerate(BRANCHES):
            if str(row + 1) not in outages:
                inner = np.array([phasors[start - 1] / ((tap or 1) * np.exp(1j * np.radians(shift))), phasors[end - 1]])
                into = 100 * inner * np.conj((inner - inner[::-1]) / (r + 1j * reactance) + 0.5j * b * inner)
                drawn[[start - 1, end - 1]] += into
                apparent[row] = np.abs(into).max()
        return drawn, np.stack([magnitudes, np.degrees(angles)], axis=1), apparent

    def mismatch(unknowns):
        drawn = powers(unknowns)[0]
        return np.concatenate([(drawn.real - x[:, 0])[1:], (drawn.imag - x[:, 1])[kinds == 1]])

    unknowns = fsolve(mismatch, np.repeat([0.0, 1.0], [6, 5]), xtol=1e-13, full_output=True)[0]
    assert np.abs(mismatch(unknowns)).max() < 1e-8
    return powers(unknowns)[1:]


def corners(x, share, count, seed=0):
    """Readings with each injection off by `share`: all up, all down, and then with random signs."""
    signs = np.random.default_rng(seed).choice([-1, 1], (count, *x.shape))
    signs[0] = 1
    signs[1] = -1
    return x * (1 + share * signs * [1, 1, 0])
