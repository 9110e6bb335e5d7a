"""Outages of a power grid: the proof against true solutions, the model's error, and the speed against pandapower."""

import argparse
import resource
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import machine, print_header, print_row
from benchmarks.pandapower_baseline import PandapowerLoop
from benchmarks.speed.__main__ import keep_freed_memory
from benchmarks.true_solutions import prove_and_search
from lipcore import Graph, Model, contingencies, fit, read_files
from lipcore.models.power_flow import as_features
from lipcore.powerflow.newton import solve
from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology

CASES = {
    "IEEE 30": "matpower/case30.m",
    "IEEE 118": "case118.m",
    "IEEE 300": "matpower/case300.m",
    "PEGASE 1354": "matpower/case1354pegase.m",
}
PROOFS = (
    ("IEEE 30", 0.02, 1, 200),
    ("IEEE 118", 0.02, 1, 200),
    ("IEEE 300", 0.005, 1, 20),
    ("IEEE 300", 0.01, 1, 20),
    ("IEEE 300", 0.02, 1, 20),
    ("PEGASE 1354", 0.02, 20, 20),
)
"""The case, the error of every P and Q, the step through the N-1 list, and the most searched outputs of each kind."""

MODEL_CASE = "IEEE 118"
LARGE_CASE = "PEGASE 1354"
METERS = {"relative": {"p_mw": 0.02, "q_mvar": 0.02}}
HOURS = 24
ROUNDS = 3
"""In each round pandapower's loop takes one of the hours. Its time for the day is scaled up from those."""
LARGE_OUTAGES = 20


@cache
def graph_of(data: Path, name: str) -> Graph:
    return read_files(grid=data / CASES[name])


def system_of(data: Path, name: str) -> PowerSystem:
    case = graph_of(data, name).case
    assert case is not None
    return PowerSystem(case)


@cache
def trained(data: Path, name: str) -> tuple[Model, float]:
    """The model that the defaults give, and the CPU seconds of its training."""
    began = time.process_time()
    return fit(graph_of(data, name)), time.process_time() - began


def cpu_seconds(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.process_time()
    call(*arguments, **options)
    return time.process_time() - began


def measure_proof(data: Path) -> None:
    counts = "Outages that solve", "Proven", "No power flow at a corner", "Proven secure"
    search = "True solutions", "Outside their bounds", "Falsely secure"
    print_header("Case", "Error", *counts, *search, "Voltage width", "Angle width", "MVA width", "Median (ms)")
    unsound = 0
    for name, share, step, searched in PROOFS:
        system = system_of(data, name)
        tally = prove_and_search(system, system.single_outages[::step], share, searched)
        numbers = tally.solved, tally.proven, tally.collapsing, tally.secure, tally.solutions
        cells = [f"{number:,}" for number in (*numbers, tally.outside, tally.false_secure)]
        ratios = [f"{ratio:.3f}" for ratio in tally.widths / tally.spreads]
        print_row([name, f"±{100 * share:g}%", *cells, *ratios, f"{1000 * np.median(tally.seconds):.0f}"])
        unsound += tally.outside
    if unsound:
        raise SystemExit(f"{unsound} true solution(s) are outside their proven bounds.")


def print_errors(data: Path, name: str) -> None:
    model, seconds = trained(data, name)
    assert model.training is not None
    test = model.training.metrics["test"] or {}
    print(f"{name}: trained in {seconds:.0f} s; {test['snapshots']} scenarios, {len(test['outages'])} unseen outages\n")
    print_header("Method", "Voltage RMSE (pu)", "Angle RMSE (°)", "Branch RMSE (MVA)")
    baselines = model.training.baselines or {}
    methods = {
        "The model": test,
        "Its linear path alone": baselines["linear_path"]["test"],
        "A DC power flow": baselines["dc_power_flow"]["test"],
    }
    for method, scores in methods.items():
        errors = (
            np.format_float_positional(one["rmse"], 2, fractional=False, trim="-") for one in scores["per_output"]
        )
        print_row([method, *errors])


def measure_model(data: Path) -> None:
    print_errors(data, MODEL_CASE)


def measure_speed(data: Path) -> None:
    system = system_of(data, MODEL_CASE)
    model, _ = trained(data, MODEL_CASE)
    loop = PandapowerLoop(system.case)
    difference = np.abs(loop.intact - np.asarray(solve(Topology(system), system.schedule)))[:, 0].max()
    print(f"{loop.name}; its voltages are within {difference:.0e} pu of ours\n")
    levels = 0.9 + 0.15 * np.sin(2 * np.pi * np.arange(HOURS) / HOURS)
    day = np.array([system.schedule * [level, level, 1] for level in levels])
    readings = {"x": as_features(system, day)}
    runs: dict[str, dict[str, Any]] = {
        "The case's schedule, proven at ±2%": {"tolerance": METERS},
        f"{HOURS} schedules, with `prove: false`": {"data": readings, "prove": False},
        "The same at ±2%": {"data": readings, "prove": False, "tolerance": METERS},
    }
    rounds = [
        [cpu_seconds(loop.run, x, init) for init in ("auto", "results")]
        + [cpu_seconds(contingencies, model, **options) for options in runs.values()]
        for x in day[:: HOURS // ROUNDS]
    ]
    default, warm, *ours = np.mean(rounds, axis=0)
    print_header("N-1 of", "lipserve (s)", "pandapower (s)", "Times as fast", "Warm starts (s)", "Times as fast")
    for (title, options), seconds in zip(runs.items(), ours, strict=True):
        loops = HOURS if "data" in options else 1
        figures = seconds, loops * default, loops * default / seconds, loops * warm, loops * warm / seconds
        print_row([title, *(f"{figure:.1f}" for figure in figures)])


def measure_large(data: Path) -> None:
    print_errors(data, LARGE_CASE)
    system = system_of(data, LARGE_CASE)
    model, _ = trained(data, LARGE_CASE)
    every = [outage for outage in system.single_outages if not Topology(system, outage).cut_off]
    outages = every[:: max(len(every) // LARGE_OUTAGES, 1)][:LARGE_OUTAGES]
    began = time.process_time()
    rows = contingencies(model, contingencies=outages, tolerance=METERS).rows
    seconds = (time.process_time() - began) / len(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    proven = sum(row["proven"] for row in rows)
    print(f"\n{proven} of {len(rows)} rows proven at ±2%, in {seconds:.2f} s each; peak memory {peak:.2f} GiB")


PARTS = {"proof": measure_proof, "model": measure_model, "speed": measure_speed, "large": measure_large}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="the tables to measure")
    parser.add_argument("--threads", type=int, default=1, help="CPU threads")
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(arguments.threads)
    print(f"{machine()}; times are CPU time")
    for part in arguments.parts:
        print()
        PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
