"""Traffic forecasts when sensors break or die: their errors, their proven intervals, their band and their cost."""

import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from lipcore import AttackOptions, Graph, Model, Options, Prediction, attack, fit, predict, read_files, split_of
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.models.examples import evenly
from lipcore.models.model import sealed
from lipcore.numerics.rounding import Floats

SPEEDS = [0, 70]
JAM = 35
DEAD_SHARE = 0.1
ATTACKED_WINDOWS = 4
ROUNDS = 300


@dataclass(frozen=True)
class Trial:
    model: Model
    graph: Graph
    ends: Ints
    """The last snapshot of each window that is scored."""
    seconds: float
    """The processor time of training."""

    @property
    def truth(self) -> Floats:
        """[windows, N, T]"""
        steps = self.ends[:, None] + 1 + np.arange(self.model.network.outputs)
        return self.graph.x[steps, :, 0].swapaxes(1, 2).astype(np.float64)

    def window(self, end: int, dead: Bools | None = None) -> Graph:
        steps = slice(end + 1 - self.model.layout.window, end + 1)
        x = self.graph.x[steps]
        missing = None if dead is None else np.broadcast_to(dead[:, None], x.shape)
        times = self.graph.timestamps and self.graph.timestamps[steps]
        return replace(self.graph, x=x if missing is None else x * ~missing, missing=missing, timestamps=times)

    def answers(self, **request: Any) -> list[Prediction]:
        return [predict(self.model, self.window(end), **request) for end in self.ends.tolist()]


def stacked(answers: list[Any], field: str) -> Array:
    return np.stack([getattr(answer, field) for answer in answers])


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def faults_row(trial: Trial, faulty: int) -> list[object]:
    answers = trial.answers(tolerance={"faulty": faulty, "faulty_range": SPEEDS}, limits={"min": JAM})
    forecast = stacked(answers, "predictions")
    verdict = stacked(answers, "verdict")
    snapshots = tuple(evenly(trial.ends, ATTACKED_WINDOWS).tolist())
    options = AttackOptions.from_mapping({"faulty": faulty, "faulty_range": SPEEDS, "snapshots": snapshots})
    ceiling = attack(trial.model, trial.graph, options).curve[-1]
    return [
        *(trial.model.options.faults, faulty, f"{rmse(forecast - trial.truth):.2f}"),
        f"±{(stacked(answers, 'upper') - stacked(answers, 'lower')).mean() / 2:.2f}",
        f"{ceiling['certified_half_width'] / ceiling['attacked_half_width']:.2f}",
        f"{(verdict != 'undecided').mean():.1%}",
        f"{(verdict[forecast < JAM] == 'outside').mean():.1%}" if (forecast < JAM).any() else "",
        f"{trial.seconds:.0f}",
    ]


def print_dead_sensors(trial: Trial) -> None:
    """Each window has its own random tenth of the sensors dead."""
    random = np.random.default_rng(0)
    nodes = trial.graph.nodes
    dead = np.stack([random.permutation(nodes) < round(DEAD_SHARE * nodes) for _ in trial.ends])
    whole = stacked(trial.answers(), "predictions") - trial.truth
    answers = [predict(trial.model, trial.window(end, mask)) for end, mask in zip(trial.ends, dead, strict=True)]
    errors = stacked(answers, "predictions") - trial.truth
    bands = [answer.statistical for answer in answers]
    held = (stacked(bands, "lower") <= trial.truth) & (trial.truth <= stacked(bands, "upper"))
    print_header("Sensors", "RMSE with all readings", "RMSE with a tenth dead", "Change", "The 90% band holds")
    for name, rows in (("Dead", dead), ("The others", ~dead)):
        change = rmse(errors[rows]) / rmse(whole[rows]) - 1
        figures = f"{rmse(whole[rows]):.2f}", f"{rmse(errors[rows]):.2f}", f"{change:+.1%}", f"{held[rows].mean():.1%}"
        print_row([name, *figures])


def print_band(trial: Trial, part: str) -> None:
    """At the third step. The band of one width for each sensor is calibrated on the same validation windows."""
    model = trial.model
    assert model.error_band is not None and trial.graph.timestamps is not None
    truth = trial.truth
    answers = trial.answers()
    bands = [answer.statistical for answer in answers]
    held_out = replace(trial, ends=split_of(model, trial.graph)["validation"])
    ratios = np.abs(stacked(held_out.answers(), "predictions") - held_out.truth) / model.error_band.scale
    width = model.error_band.scale * np.quantile(ratios, 0.9, axis=(0, 1))
    forecast = stacked(answers, "predictions")
    hours = np.array([datetime.fromisoformat(trial.graph.timestamps[end + 3]).hour for end in trial.ends])
    quarters = [f"{hour}–{hour + 6} h" for hour in range(0, 24, 6)]
    print_header(f"90% band, {part}", "All", *quarters, "True jams", "Mean width", "Over all steps")
    kinds = {
        "Quantile heads": (stacked(bands, "lower"), stacked(bands, "upper")),
        "One width for each sensor": (forecast - width, forecast + width),
    }
    for name, (lower, upper) in kinds.items():
        held = ((lower <= truth) & (truth <= upper))[..., 2]
        shares = [held, *(held[hours // 6 == quarter] for quarter in range(4)), held[truth[..., 2] < JAM]]
        widths = (f"{(upper - lower)[..., 2].mean():.1f}", f"{(upper - lower).mean():.1f}")
        print_row([name, *(f"{share.mean():.1%}" if share.size else "" for share in shares), *widths])


def print_accuracy(trial: Trial, part: str) -> None:
    assert trial.model.training is not None
    training = trial.model.training
    print_header("MAE / RMSE / MAPE", "Step 3", "Step 6", "Step 12")
    for name, metrics in {"The model": training.metrics, **training.baselines}.items():
        steps = [(metrics[part] or {})["per_output"][step - 1] for step in (3, 6, 12)]
        print_row([name, *(f"{one['mae']:.2f} / {one['rmse']:.2f} / {one['mape']:.1f}%" for one in steps)])
    print(f"\nTraining took {trial.seconds:.0f} s, and chose the bound {trial.model.options.lipschitz_bound}.")


def cost_over_bare(trial: Trial) -> str:
    """A forecast with intervals, against the same network with no consensus, suspects or quantile heads."""
    model = trial.model
    assert model.error_band is not None
    options = replace(model.options, faults=0)
    bare = replace(model, options=options, forecast_parts=None, error_band=replace(model.error_band, heads=None))
    window = trial.window(int(trial.ends[0]))
    calls = [partial(predict, sealed(one), window, tolerance={"absolute": 2}) for one in (model, bare)]
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for taken, call in zip(times, calls, strict=True):
            began = time.process_time()
            call()
            taken.append(time.process_time() - began)
    full, plain = map(median, times)
    return f"{full / plain:.2f} ({1e3 * full:.2f} / {1e3 * plain:.2f} ms)"


def main() -> None:
    options = parser(__doc__, dataset="traffic-la")
    options.add_argument("--series", default="los_speed.csv", help="the readings, in the data set's folder")
    options.add_argument("--edges", default="los_adj.csv", help="the graph, in the same folder")
    options.add_argument("--start", default="2012-03-01T00:00", help="the time of the first five-minute snapshot")
    options.add_argument("--part", default="test", choices=["validation", "test"], help="the part that is scored")
    options.add_argument("--only", choices=["faults", "default", "hour"], help="one group of tables")
    options.add_argument("--epochs", type=int, help="with a bound of 20, for a quick trial")
    arguments = options.parse_args()
    folder = start(arguments).with_suffix("")
    graph = read_files(series=folder / arguments.series, edges=folder / arguments.edges)
    first = datetime.fromisoformat(arguments.start)
    times = tuple((first + timedelta(minutes=5 * step)).isoformat() for step in range(graph.snapshots))
    graph = replace(graph, timestamps=times)
    quick = {} if arguments.epochs is None else {"epochs": arguments.epochs, "lipschitz_bound": 20}

    def trained(**chosen: Any) -> Trial:
        began = time.process_time()
        model = sealed(fit(graph, Options(**chosen, **quick)))
        return Trial(model, graph, split_of(model, graph)[arguments.part], time.process_time() - began)

    if arguments.only in (None, "faults"):
        titles = ("Half-width", "Over an attack's", f"Decided at {JAM}", "Forecast jams proven", "Training (s)")
        print_header("`faults`", "`faulty`", "RMSE", *titles)
        for faults in (1, 2):
            print_row(faults_row(trained(faults=faults), faults))
    if arguments.only in (None, "default"):
        trial = trained()
        print_row(faults_row(trial, 1))
        print()
        print_dead_sensors(trial)
        print()
        print_band(trial, arguments.part)
        print(f"\nA forecast with intervals takes {cost_over_bare(trial)} times as long as its network alone.\n")
    if arguments.only in (None, "hour"):
        trial = trained(horizon=12)
        print_accuracy(trial, arguments.part)
        print()
        print_band(trial, arguments.part)


if __name__ == "__main__":
    main()
