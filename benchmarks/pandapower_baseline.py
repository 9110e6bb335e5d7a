"""A case as pandapower sees it: its admittance matrices, and its loop of plain power flows."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandapower
import pandas
from pandapower.converter.pypower import from_ppc
from pandapower.pypower.idx_brch import BR_B, BR_R, BR_STATUS, BR_X, F_BUS, RATE_A, SHIFT, T_BUS, TAP, branch_cols
from pandapower.pypower.idx_bus import BASE_KV, BS, BUS_I, BUS_TYPE, GS, PD, QD, VA, VM, VMAX, VMIN
from pandapower.pypower.idx_gen import GEN_BUS, GEN_STATUS, MBASE, VG
from pandapower.pypower.makeYbus import makeYbus

from lipcore.numerics.rounding import Floats
from lipcore.powerflow.case import Case
from lipcore.powerflow.system import Bools

_TYPES = {"PQ": 1, "PV": 2, "slack": 3}


def pypower_tables(case: Case) -> dict[str, Any]:
    """For a MATPOWER case with everything in service. Each bus has its net injection as a load."""
    position_of = {bus.id: position for position, bus in enumerate(case.buses)}
    buses = np.zeros((len(case.buses), 13))
    buses[:, [VM, VMIN, VMAX]] = 1, 0, 2
    buses[:, [BUS_I, BUS_TYPE, PD, QD, GS, BS, VA, BASE_KV]] = [
        [row, _TYPES[bus.type], -bus.p_mw, -bus.q_mvar, bus.shunt_mw, bus.shunt_mvar, bus.slack_angle_degree, 100]
        for row, bus in enumerate(case.buses)
    ]
    regulated = [[row, bus.vm_setpoint_pu, case.base_mva, 1] for row, bus in enumerate(case.buses) if bus.type != "PQ"]
    generators = np.zeros((len(regulated), 21))
    generators[:, [GEN_BUS, VG, MBASE, GEN_STATUS]] = regulated
    branches = np.zeros((len(case.branches), branch_cols))
    branches[:, [F_BUS, T_BUS, RATE_A, BR_STATUS]] = [
        [*(position_of[end] for end in branch.ends), branch.rating_mva or 100, all(branch.closed)]
        for branch in case.branches
    ]
    circuits = [branch.circuit for branch in case.branches if branch.circuit]
    branches[:, [BR_R, BR_X, BR_B, TAP, SHIFT]] = [
        [circuit.r, circuit.x, circuit.charging, circuit.tap, circuit.shift_degree] for circuit in circuits
    ]
    return {"baseMVA": case.base_mva, "bus": buses, "gen": generators, "branch": branches}


def injections_and_mva(tables: dict[str, Any], in_service: Bools, voltages: Floats) -> tuple[Floats, Floats]:
    """Return P and Q [S, N, 2] and the larger apparent power of each branch [S, B], at the voltages [S, N, 2]."""
    base = tables["baseMVA"]
    branches = tables["branch"].copy()
    branches[:, BR_STATUS] = in_service
    at_buses, at_from, at_to = makeYbus(base, tables["bus"], branches)
    phasors = (voltages[..., 0] * np.exp(1j * np.radians(voltages[..., 1]))).T
    powers = (phasors * np.conj(at_buses @ phasors)).T * base
    ends = [
        np.abs(phasors[branches[:, column].astype(int)] * np.conj(matrix @ phasors)).T * base
        for column, matrix in ((F_BUS, at_from), (T_BUS, at_to))
    ]
    return np.stack([powers.real, powers.imag], axis=-1), np.maximum(*ends)


class PandapowerLoop:
    """`runpp` once for the intact grid and once for each branch out."""

    def __init__(self, case: Case) -> None:
        if int(pandas.__version__.split(".")[0]) >= 3:
            raise SystemExit("pandapower's runpp needs pandas 2. Run: pip install 'pandas<3' numba")
        logging.getLogger("pandapower").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="pandapower")
        self._net = from_ppc(pypower_tables(case))
        self._numba = find_spec("numba") is not None
        self.name = f"pandapower {pandapower.__version__}, {'with' if self._numba else 'without'} numba"
        pandapower.runpp(self._net, numba=self._numba, tolerance_mva=1e-10)
        self.intact = np.array(self._net.res_bus[["vm_pu", "va_degree"]])
        """The voltages of the case as it is. Solving it also compiles numba's functions."""

    def run(self, x: Floats, init: str) -> None:
        """Solve the N-1 list for the injections [N, 3]. The `init` "results" starts each from the one before."""
        net = self._net
        for table, sign in ((net.load, -1), (net.sgen, 1)):
            table[["p_mw", "q_mvar"]] = sign * x[table.bus.to_numpy(), :2]
        pandapower.runpp(net, numba=self._numba)
        for table in (net.line, net.trafo, net.impedance):
            for index in table.index:
                table.at[index, "in_service"] = False
                pandapower.runpp(net, numba=self._numba, init=init)
                table.at[index, "in_service"] = True
                # A bus that was cut off has no result to start from.
                if net.res_bus.vm_pu.hasnans:
                    net.res_bus[["vm_pu", "va_degree"]] = self.intact
