"""The page of tables and plots, from whatever cells have been measured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.paper.cells import ACTIVATIONS, ATTACK, BOUNDS, BUDGETS, DEPTHS, OTHERS, OURS, cells
from benchmarks.paper.plots import plot

PAPER_CLEAN = {
    ("facebook", "gcn"): "94.0 / 93.2",
    ("facebook", "sage"): "93.3 / 92.2",
    ("github", "gcn"): "86.9 / 86.0",
    ("github", "sage"): "86.5 / 85.9",
    ("deezer", "gcn"): "60.5 / 59.1",
    ("deezer", "sage"): "65.2 / 64.4",
}
PAPER_BY_BOUND = (93.1, 92.2, 90.8, 87.9, 84.3)
"""Its GCN on Facebook."""

Pair = tuple[str, str]


class Figures:
    """Means over the seeds that have been measured. NaN stands for none."""

    def __init__(self, results: dict[str, dict[str, Any]], pairs: Sequence[Pair], seeds: int) -> None:
        self.pairs = pairs
        self.seeds = seeds
        self.missing = 0
        self._runs: dict[tuple[Pair, str, Any], list[dict[str, Any]]] = defaultdict(list)
        for pair, seed in product(pairs, range(seeds)):
            for experiment, place, cell in cells(*pair, seed):
                if cell.key in results:
                    self._runs[pair, experiment, place].append(results[cell.key])
                else:
                    self.missing += 1

    def mean(self, pair: Pair, experiment: str, place: Any, name: str, budget: int | None = None) -> float:
        runs = self._runs[pair, experiment, place]
        values = [(run if budget is None else run["curve"][BUDGETS.index(budget)]).get(name) for run in runs]
        return float(np.array(values, float).mean()) if values else np.nan

    def accuracies(self, pair: Pair, experiment: str, places: Iterable[Any]) -> list[float]:
        return [100 * self.mean(pair, experiment, place, "accuracy") for place in places]

    def curve(self, pair: Pair, defence: str, kind: str) -> list[float]:
        return [100 * self.mean(pair, "defence", defence, f"{kind}_accuracy", budget) for budget in BUDGETS]


def title_of(pair: Pair) -> str:
    return f"{'GitHub' if pair[0] == 'github' else pair[0].title()}, {pair[1].upper()}"


def text_of(cell: object) -> str:
    return "–" if cell != cell else f"{cell:.1f}" if isinstance(cell, float) else str(cell)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(text_of, row))} |" for row in (header, ["---"] * len(header), *rows))


def _clean(figures: Figures) -> str:
    rows = [
        [
            title_of(pair),
            " / ".join(map(text_of, figures.accuracies(pair, "clean", ("plain", "non-negative")))),
            PAPER_CLEAN.get(pair, "–"),
        ]
        for pair in figures.pairs
    ]
    return table(["Plain / non-negative", "Here", "The paper"], rows)


def _by_bound(figures: Figures, page: Path) -> str:
    lines = {title_of(pair): figures.accuracies(pair, "bound", BOUNDS) for pair in figures.pairs}
    lines["The paper: Facebook, GCN"] = list(PAPER_BY_BOUND)
    image = plot(page, "bound", {"": lines}, BOUNDS, "Lipschitz bound", "Test accuracy, %", log="x")
    shown = table(["Bound", *BOUNDS], [[name, *line] for name, line in lines.items()])
    return f"These models have non-negative weights.\n\n{shown}\n\n{image}"


def _by_depth(figures: Figures, page: Path) -> str:
    panels = {
        title_of(pair): {
            name: [figures.mean(pair, "depth", depth, name) for depth in DEPTHS]
            for name in ("product", "envelope", "attained")
        }
        for pair in figures.pairs
    }
    rows = [[title, *map(float, np.divide(lines["product"], lines["envelope"]))] for title, lines in panels.items()]
    image = plot(page, "depth", panels, DEPTHS, "Layers", "Lipschitz constant", log="y")
    return (
        "These are non-negative ReLU networks of width 16, trained for 100 epochs with no constraint. The table\n"
        "gives the product bound divided by the envelope bound. In the plot, the attained slope hides the envelope\n"
        "where they meet.\n"
        f"\n{table(['Layers', *DEPTHS], rows)}\n\n{image}"
    )


def _by_activation(figures: Figures) -> str:
    rows = [[title_of(pair), *figures.accuracies(pair, "activation", ACTIVATIONS)] for pair in figures.pairs]
    shown = table(["Model", *(f"`{name}`" for name in ACTIVATIONS)], rows)
    return f"These models have non-negative weights and a bound of 10.\n\n{shown}"


def _ahead(figures: Figures, pair: Pair) -> str:
    """Where another defence has a higher figure than ours: than all of ours, and than those of its own size."""
    small = [name for name, options in OURS.items() if "hidden" not in options]
    rivals = {"all our models": list(OURS)} | ({"our 16-16 models": small} if pair[1] == "gcn" else {})
    lines = []
    for (group, names), kind in product(rivals.items(), ("attacked", "certified")):
        ours = np.fmax.reduce([figures.curve(pair, name, kind) for name in names])
        leads = {name: np.array(figures.curve(pair, name, kind)) - ours for name in OTHERS}
        better = [
            f"{name} (ε = {', '.join(str(budget) for budget, gap in zip(BUDGETS, gaps, strict=True) if gap > 0)})"
            for name, gaps in leads.items()
            if (gaps > 0).any()
        ]
        lines.append(f"- Ahead of {group} in {kind} accuracy: {'; '.join(better) or 'none'}.")
    return "\n".join(lines)


def _defences(figures: Figures, page: Path) -> str:
    parts = []
    panels = {}
    for pair in figures.pairs:
        names = [name for name in OURS | OTHERS if not np.isnan(figures.accuracies(pair, "defence", [name])[0])]
        panels[title_of(pair)] = {name: figures.curve(pair, name, "attacked") for name in names}
        rows = []
        for name in names:
            certified, attacked, probable = (
                figures.curve(pair, name, k) for k in ("certified", "attacked", "probabilistic")
            )
            floors = [
                text_of(c) if np.isnan(p) else f"({text_of(p)})" for c, p in zip(certified, probable, strict=True)
            ]
            ranges = [f"{floor} … {text_of(ceiling)}" for floor, ceiling in zip(floors, attacked, strict=True)]
            rows.append(
                [f"**{name}**" if name in OURS else name, *figures.accuracies(pair, "defence", [name]), *ranges]
            )
        shown = table(["Defence", "Clean", *(f"ε = {budget}" for budget in BUDGETS)], rows)
        parts.append(f"### {title_of(pair)}\n\n{shown}\n\n{_ahead(figures, pair)}" if rows else "")
    image = plot(page, "defences", panels, BUDGETS, "Budget ε", "Accuracy under attack, %", log="x")
    introduction = f"""\
The test nodes share one ℓ2 budget, and the attack is `{ATTACK["method"]}` with {ATTACK["steps"]} steps. Each cell
gives the certified accuracy and then the attacked accuracy, which a stronger attack could lower. A dash means that
there is no certificate, and brackets mark smoothing's probabilistic one, which holds node by node. Our models, which
train under a tight Lipschitz bound, are in bold. Every other defence has its default strength. Neither those strengths
nor our bounds are tuned for each data set. [Another page](tuned-defences.md) tunes them all alike."""
    return "\n\n".join([introduction, image, *filter(None, parts)])


def write_page(figures: Figures, page: Path) -> None:
    seeds = f"{figures.seeds} seeds" if figures.seeds > 1 else "1 seed"
    unfinished = f" {figures.missing} cells are not measured yet." if figures.missing else ""
    head = f"""# Comparison with the paper

<!-- Written by `python -m benchmarks.paper DATA`. -->

These are the experiments of Juvină et al., "Training Graph Neural Networks Subject to a Tight Lipschitz Constraint",
run with lipserve. The figures are test accuracies in percent. They are from **{seeds}**, whereas the paper has 10,
so a difference of a point can be noise.{unfinished}

The features are a different reduction of the same raw data, so the bounds and budgets do not match the paper's. Unless
a section says otherwise, the inputs are standardised, and the models have hidden widths of 16-16 and train for up to
400 epochs. `python -m benchmarks.paper DATA` measures them, and [how results are measured](index.md) describes the
data. The figures in the manual are from the AMD EPYC."""
    sections = {
        "Clean accuracy": _clean(figures),
        "Accuracy against the bound": _by_bound(figures, page),
        "The two bounds against depth": _by_depth(figures, page),
        "Activations": _by_activation(figures),
        "Defences": _defences(figures, page),
    }
    page.write_text(head + "".join(f"\n\n## {title}\n\n{text}" for title, text in sections.items()) + "\n")
