"""The page of results."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.equilibrium.cells import CERTIFIED, CERTIFIED_MULTILAYER, FUNCTIONS, METHODS, PUBLISHED

Rows = list[dict[str, Any]]

_INTRODUCTION = """# Equilibrium models against the published figures

<!-- Written by `python -m benchmarks.equilibrium DATA`. -->

This page compares lipserve's [equilibrium models](../how-to/equilibrium.md) with the figures of Tiezzi et al., "Graph
Neural Networks: A Constraint-Based Formulation", and shows how much accuracy a certificate costs.
`python -m benchmarks.equilibrium DATA` measures them in about two hours on one thread of the
[AMD EPYC](index.md#hardware).

## Method

Each of the ten folds of a [`tu` set](index.md#data) is the test part once. The next fold is the validation part, and
the other eight are for training, whereas the published runs train on nine. The IMDB graphs have no features, so their
degrees are used instead. Each `lpgnn` set has one split, and is run with three seeds. The paper does not say which
sizes of those sets it reports.

All sets share the default options, and "multilayer" means `hidden: [16, 16]`. The defaults and the bounds were chosen
on validation data. Accuracies are in percent, as the mean ± the standard deviation over the runs.

- **Usual protocol** takes the one epoch with the best mean over the test folds. It reads the test labels, so it is too
  high. It is here because the published figures for the `tu` sets use it.
- **By validation** keeps each run's epoch of lowest validation loss, and scores the stored model as it is served.
- **Majority** always predicts the most common training class.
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
        if figure := PUBLISHED.get(dataset, {}).get(method):
            published = f"{figure[0]} ± {figure[1]}"
        ours = _spread(_usual(free)), _spread(_column(free, "accuracy"))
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
    free = ["Published", "Usual protocol", "By validation", "Majority", "Converged"]
    bound = ["Usual protocol", "Change", "By validation", "Change", "Median radius", "Runs"]
    return (
        f"{_INTRODUCTION}\n## Unconstrained\n\nThese models use `sum` aggregation. The last column counts the "
        "runs whose solve converged on the test graphs.\n\n"
        + _table(["Data set", "Method", *free], _unconstrained(rows))
        + f"\n## With a certificate\n\nThese models use `{CERTIFIED['aggregation']}` aggregation, q ≤ 0.7 and a "
        f"bound of {CERTIFIED['lipschitz_bound']}. With two layers, they use q ≤ {CERTIFIED_MULTILAYER['contraction']} "
        f"and a bound of {CERTIFIED_MULTILAYER['lipschitz_bound']}.\nEach change is from the table above. The radius "
        "is in raw units, and is the median over the runs of the median over the test nodes or graphs.\n\n"
        + _table(["Data set", "Method", *bound], _certified(rows))
        + "\n## Constraint functions\n\nThese are unconstrained LP-GNN models, scored by validation.\n\n"
        + _table(["Data set", *(f"`{name}`" for name in FUNCTIONS)], _functions(rows))
    )
