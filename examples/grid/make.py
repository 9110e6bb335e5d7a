"""Writes a made-up grid of six buses as a MATPOWER case, a history of its AC power flows, and one new schedule."""

from pathlib import Path

import numpy as np

HOURS = 400
BASE_MVA = 100
SLACK_VOLTAGE = 1.02
BUSES = [10, 20, 30, 40, 50, 60]
LOADS = np.array([0, 30 + 10j, 25 + 8j, 20 + 7j, 25 + 9j, 18 + 6j])
LINES = [(0, 1, 0.06), (0, 1, 0.06), (0, 2, 0.08), (1, 3, 0.1), (2, 3, 0.09), (3, 4, 0.08), (4, 5, 0.12)]

folder = Path(__file__).parent
random = np.random.default_rng(5)
admittance = np.zeros((len(BUSES),) * 2, complex)
for one, other, reactance in LINES:
    admittance[np.ix_([one, other], [one, other])] += np.array([[1, -1], [-1, 1]]) / (reactance * (0.25 + 1j))


def write(name: str, hours: np.ndarray, *, solved: bool) -> None:
    """Bus 10 is the slack. The other voltages are the fixed point of V = Y⁻¹ conj(S / V) + V_slack."""
    level = 0.8 + 0.2 * np.sin((hours[:, None] - 12) * np.pi / 12)
    noise = random.normal(1, 0.08, (2, len(hours), len(BUSES)))
    power = -(level * (LOADS.real * noise[0] + 1j * LOADS.imag * noise[1])).round(2)
    voltage = np.full(power.shape, SLACK_VOLTAGE, complex)
    for _ in range(50):
        currents = np.conj(power / BASE_MVA / voltage)[:, 1:]
        voltage[:, 1:] = SLACK_VOLTAGE + np.linalg.solve(admittance[1:, 1:], currents.T).T
    rows = ["time,bus,p_mw,q_mvar" + ",vm_pu,va_degree" * solved]
    for hour, powers, voltages in zip(hours, power + 0, voltage, strict=True):
        for bus, s, v in zip(BUSES, powers, voltages, strict=True):
            state = f",{abs(v):.6f},{np.angle(v, deg=True):.4f}" * solved
            rows.append(f"{np.datetime64('2024-01-01T00:00') + 60 * hour},{bus},{s.real:g},{s.imag:g}{state}")
    (folder / name).write_text("\n".join(rows) + "\n")


write("history.csv", np.arange(HOURS), solved=True)
write("schedule.csv", np.array([HOURS + 2]), solved=False)
tables = {
    "bus": [
        f"{bus} {1 if load else 3} {load.real:g} {load.imag:g} 0 0 1 1 0 110 1 1.05 0.95"
        for bus, load in zip(BUSES, LOADS, strict=True)
    ],
    "gen": [f"{BUSES[0]} 0 0 300 -300 {SLACK_VOLTAGE} {BASE_MVA} 1 300 0"],
    "branch": [f"{BUSES[one]} {BUSES[other]} {x / 4:g} {x} 0 0 0 0 0 0 1 -360 360" for one, other, x in LINES],
}
blocks = "".join(f"mpc.{name} = [\n" + "".join(f"  {row};\n" for row in rows) + "];\n" for name, rows in tables.items())
(folder / "valley.m").write_text(f"function mpc = valley\nmpc.version = '2';\nmpc.baseMVA = {BASE_MVA};\n{blocks}")
