"""The page of results."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.equilibrium.cells import CERTIFIED, CERTIFIED_MULTILAYER, FUNCTIONS, METHODS, PUBLISHED

Rows = list[dict[str, Any]]

_INTRODUCTION = """# Equilibrium models against the published figures

<!-- Written by `python -m benchmarks.equilibrium DATA`. -->

[Benchmarks](benchmarks.md#equilibrium-models) gives the data and the method. Accuracies are in percent, as the mean ±
the standard deviation over the runs.

- **Usual protocol**: the one epoch with the best mean over the test folds. It reads the test labels, so it is too high.
  It is here because the published figures for the `tu` sets use it.
- **By validation**: each run keeps its epoch of lowest validation loss, and the stored model is scored as it is served.
- **Majority**: always the commonest training class.
"""


def _select(rows: Rows, **wanted: Any) -> Rows:
    wanted.setdefault("constraint_function", None)
    return [row for row in rows if all(row[name] == value for name, value in wanted.items())]


def _spread(values: Any) -> str:
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values):.1f}"


def _usual(rows: Rows) -> Any:
    curves = np.array([row["curve"] for row in rows])
    return curves[:, curves.mean(axis=0).argmax()]


def _column(rows: Rows, name: str) -> list[Any]:
    return [row[name] for row in rows]


def _table(titles: list[str], lines: Iterator[list[object]]) -> str:
    table: list[Sequence[object]] = [titles, ["---"] * len(titles), *lines]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in table)


def _pairs(rows: Rows) -> Iterator[tuple[str, str, Rows, Rows]]:
    """A data set and a method, with its unconstrained and its certified runs."""
    for dataset in dict.fromkeys([*PUBLISHED, *_column(rows, "dataset")]):
        for method in METHODS:
            free, bound = (_select(rows, dataset=dataset, method=method, certified=flag) for flag in (False, True))
            if free:
                yield dataset, method, free, bound


def _unconstrained(rows: Rows) -> Iterator[list[object]]:
    for dataset, method, free, _ in _pairs(rows):
        published = ""
        met = ""
        if figure := PUBLISHED.get(dataset, {}).get(method):
            published = f"{figure[0]} ± {figure[1]}"
            met = "yes" if 100 * _usual(free).mean() >= figure[0] - figure[1] else "**no**"
        ours = _spread(_usual(free)), met, _spread(_column(free, "accuracy"))
        majority = f"{100 * np.mean(_column(free, 'majority')):.1f}"
        converged = sum(_column(free, "converged"))
        yield [f"`{dataset}`", method, published, *ours, majority, f"{converged} of {len(free)}"]


def _certified(rows: Rows) -> Iterator[list[object]]:
    for dataset, method, free, bound in _pairs(rows):
        if bound:
            changes = _usual(bound).mean() - _usual(free).mean()
            honest = np.mean(_column(bound, "accuracy")) - np.mean(_column(free, "accuracy"))
            figures = _spread(_usual(bound)), f"{100 * changes:+.1f}", _spread(_column(bound, "accuracy"))
            radius = f"{np.median(_column(bound, 'radius')):.2g}"
            yield [f"`{dataset}`", method, *figures, f"{100 * honest:+.1f}", radius, len(bound)]


def _functions(rows: Rows) -> Iterator[list[object]]:
    for dataset in dict.fromkeys(row["dataset"] for row in rows if row["constraint_function"]):
        names = [None if name == "abs" else name for name in FUNCTIONS]
        runs = [_select(rows, dataset=dataset, method="LP-GNN", certified=False, constraint_function=n) for n in names]
        yield [f"`{dataset}`", *(_spread(_column(own, "accuracy")) if own else "not measured" for own in runs)]


def page(rows: Rows) -> str:
    free = ["Published", "Usual protocol", "Within one deviation or above", "By validation", "Majority", "Converged"]
    bound = ["Usual protocol", "Change", "By validation", "Change", "Median radius", "Runs"]
    return (
        f"{_INTRODUCTION}\n## Unconstrained\n\n`sum` aggregation. The last column counts the runs whose solve "
        "converged on the test graphs.\n\n"
        + _table(["Data set", "Method", *free], _unconstrained(rows))
        + f"\n## With a certificate\n\n`{CERTIFIED['aggregation']}` aggregation, q ≤ 0.7 and a bound of "
        f"{CERTIFIED['lipschitz_bound']}; for two layers, q ≤ {CERTIFIED_MULTILAYER['contraction']} and a bound of "
        f"{CERTIFIED_MULTILAYER['lipschitz_bound']}.\nEach change is from the table above. The radius is in raw units: "
        "the median over the runs of the median over the test nodes or graphs.\n\n"
        + _table(["Data set", "Method", *bound], _certified(rows))
        + "\n## Constraint functions\n\nUnconstrained LP-GNN, by validation.\n\n"
        + _table(["Data set", *(f"`{name}`" for name in FUNCTIONS)], _functions(rows))
    )
