"""Voltages and angles from a grid's injections: the error, and the voltage intervals against an attack."""

import time
from typing import Any

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.reach import reach
from lipcore import Graph, Model, Options, certify, fit, predict, read_graph, split_of
from lipcore.graph.arrays import Ints
from lipcore.models.examples import evenly
from lipcore.numerics.rounding import Floats
from lipcore.training.linear.regression import WholeRegression
from lipcore.training.setup.plan import plan_training

MODELS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "Bound 25": {"lipschitz_bound": 25},
    "Bound 30, no linear path": {"lipschitz_bound": 30, "linear_path": False},
}
UNITS: dict[str, Any] = {"input_scale": "standard", "output_scale": "standard"}
METERS = {"p_mw": 0.02, "q_mvar": 0.02}
ATTACKED_SNAPSHOTS = 8


def errors(graph: Graph, snapshots: Ints, predictions: Floats, loads: Ints) -> list[str]:
    """The voltage is an input at the other buses."""
    assert graph.labels is not None
    squares = (predictions - graph.labels.values[snapshots]) ** 2
    return [f"{np.sqrt(squares[:, loads, 0].mean()):.6f}", f"{np.sqrt(squares[..., 1].mean()):.3f}"]


def looseness(model: Model, graph: Graph, snapshots: Ints, loads: Ints) -> list[str]:
    """The certified width of the voltages over the attacked one, by default and with boxes alone."""
    shares = np.array([METERS.get(name, 0) for name in graph.feature_names or ()])
    certified = np.zeros(2)
    attacked = 0.0
    for snapshot in evenly(snapshots, ATTACKED_SNAPSHOTS):
        x = graph.x[snapshot].astype(np.float64)
        least, most = reach(model, graph, x, shares * np.abs(x), loads * model.network.outputs)
        attacked += (most - least).sum()
        for column, tighten in enumerate((None, False)):
            one = predict(model, graph, snapshot=snapshot, nodes=loads, tolerance={"relative": METERS}, tighten=tighten)
            assert one.lower is not None and one.upper is not None
            if (least < one.lower[:, 0]).any() or (most > one.upper[:, 0]).any():
                raise SystemExit(f"An attack left an interval at snapshot {snapshot}.")
            certified[column] += (one.upper - one.lower)[:, 0].sum()
    return [f"{width / attacked:.2f}" for width in certified]


def main() -> None:
    graph = read_graph(start(parser(__doc__, dataset="grid-ieee118").parse_args()))
    loads = np.flatnonzero(graph.x[0, :, (graph.feature_names or ()).index("is_pq")])
    titles = "Width over an attack's", "Without `tighten`", "Training (s)"
    print_header("Model", "Voltage RMSE (pu)", "Angle RMSE (°)", "Bound", "Of it, linear path", *titles)
    for name, options in MODELS.items():
        began = time.perf_counter()
        model = fit(graph, Options(**UNITS, **options))
        seconds = time.perf_counter() - began
        test = split_of(model, graph)["test"]
        certificate = certify(model)
        bounds = [f"{bound or 0:.1f}" for bound in (certificate.lipschitz_bound, certificate.linear_path_bound)]
        scores = errors(graph, test, predict(model, graph).predictions[test], loads)
        print_row([name, *scores, *bounds, *looseness(model, graph, test, loads), f"{seconds:.0f}"])
    plan = plan_training(graph, Options(**UNITS))
    ridge = plan.outputs.units.offset + plan.outputs.deviation * WholeRegression(plan)(test)
    print_row(["Ridge regression", *errors(graph, test, ridge, loads), *[""] * 5])


if __name__ == "__main__":
    main()
