"""The page of the tuned defences. It shows a defence once its search is over, and names what is not measured."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.paper import protocol
from benchmarks.paper.cells import BUDGETS
from benchmarks.paper.protocol import LADDERS, OURS, SEEDS, Results, Search, defences_for
from benchmarks.paper.report import Pair, table, text_of, title_of


def _curve(search: Search, kind: str, seeds: Iterable[int]) -> list[float]:
    """The mean over these seeds at each budget, in percent. NaN stands for no certificate."""
    runs = search.tested()
    values = [[row[f"{kind}_accuracy"] for row in runs[seed]["curve"]] for seed in seeds]
    return [100 * float(mean) for mean in np.array(values, float).mean(axis=0)]


def _setting(options: dict[str, object]) -> str:
    return ", ".join(f"`{name}` {value}" for name, value in options.items() if name != "defence")


def _row(search: Search) -> list[object]:
    runs = search.tested()
    rung = search.chosen()
    assert rung is not None
    ranges = zip(_curve(search, "certified", runs), _curve(search, "attacked", runs), strict=True)
    return [
        f"**{OURS}**" if search.defence == OURS else search.defence,
        _setting(LADDERS[search.defence][rung]) + ("" if search.is_accurate(rung) else " †"),
        len(runs),
        100 * float(np.mean([run["accuracy"] for run in runs.values()])),
        *(f"{text_of(certified)} … {text_of(attacked)}" for certified, attacked in ranges),
    ]


def _points(gap: float) -> str:
    return f"{gap:.1f}" if gap >= 0.05 else "under 0.1"


def _ahead(ours: Search, others: Sequence[Search], kind: str) -> str:
    """Each rival is compared with ours on the seeds that both have."""
    leads = []
    for other in others:
        seeds = ours.tested().keys() & other.tested().keys()
        gaps = np.subtract(_curve(other, kind, seeds), _curve(ours, kind, seeds))
        places = [f"{_points(gap)} at ε = {budget}" for budget, gap in zip(BUDGETS, gaps, strict=True) if gap > 0]
        leads += [f"{other.defence} (by {', '.join(places)})"] if places else []
    return f"- Ahead of ours in {kind} accuracy: {'; '.join(leads) or 'none of these'}."


def _section(pair: Pair, results: Results) -> str | None:
    searches = [Search(*pair, name, results) for name in defences_for(pair[1])]
    measured = {search.defence: search for search in searches if 0 in search.tested()}
    if not measured:
        return None
    header = ["Defence", "Chosen setting", "Seeds", "Clean", *(f"ε = {budget}" for budget in BUDGETS)]
    rows = table(header, map(_row, measured.values()))
    others = [search for name, search in measured.items() if name != OURS]
    notes = [_ahead(measured[OURS], others, kind) for kind in ("attacked", "certified") if OURS in measured and others]
    if missing := [search.defence for search in searches if search.defence not in measured]:
        notes.append(f"- Not measured: {'; '.join(missing)}.")
    return "\n\n".join([f"### {title_of(pair)}", rows, "\n".join(notes)])


def _ladders() -> str:
    rows = []
    for name, ladder in LADDERS.items():
        options = [option for option in ladder[0] if option != "defence"]
        rungs = [" / ".join(str(rung[option]) for option in options) for rung in ladder]
        rows.append([name, " / ".join(f"`{option}`" for option in options), ", ".join(rungs)])
    return table(["Defence", "Strength", "From weak to strong"], rows)


def write_page(results: Results, pairs: Sequence[Pair], page: Path) -> None:
    sections = {pair: _section(pair, results) for pair in pairs}
    parts = [section for section in sections.values() if section]
    if missing := [title_of(pair) for pair, section in sections.items() if not section]:
        parts.append(f"### Not measured\n\nNo defence has a result for: {'; '.join(missing)}.")
    tables = "\n\n".join(parts)
    widths = "-".join(map(str, protocol.EVERY["hidden"]))
    page.write_text(f"""# Defences, tuned alike

<!-- Written by `python -m benchmarks.paper.tuned DATA`. -->

This page compares a model with a bound and [an attack in its loss](../how-to/training.md#train-against-an-attack)
with the [other defences](../how-to/defences.md), when all have the same layers and the same tuning. It shows only the
runs that have been made, and names the rest. The [comparison with the paper](comparison.md#defences) has every defence
on every graph, but untuned and at other widths, so its figures cannot be set beside these.

## Results

The figures are test accuracies in percent, as means over the seeds that are measured, of {SEEDS}. With one seed, a
difference of a point can be noise. Each cell gives the certified accuracy and then the attacked accuracy, which a
stronger attack could lower. A dash means that there is no proof. A † marks a defence that had no run within the
allowed loss of clean accuracy, and then its most accurate run is shown.

{tables}

## The protocol

`python -m benchmarks.paper.tuned DATA` makes the runs that are missing. The figures in the manual are from the AMD
EPYC, and [how results are measured](index.md) describes the data.

- Every model has hidden widths of {widths} and standardised inputs. All seeds share one split.
- Ours trains for {protocol.OUR_SCHEDULE["epochs"]} epochs, which is its default on graphs of this size. The others
  train for up to {protocol.OTHER_SCHEDULE["epochs"]}.
- Each defence gets {protocol.TUNING_RUNS} tuning runs, which bisect its ladder below. The search climbs while the clean
  validation accuracy is within {100 * protocol.ALLOWED_DROP:g} points of an unconstrained model's, and descends
  otherwise. Of the runs within that limit, it keeps the best at ε = {protocol.TUNING_BUDGET} on the validation nodes.
- The test nodes share one ℓ2 budget ε. The attack is `smooth` with {protocol.TEST_ATTACK["steps"]} steps, or
  {protocol.TUNING_ATTACK["steps"]} in tuning, and it is [adapted to each defence](../how-to/defences.md).

{_ladders()}

The middle of each other ladder is that defence's default, or a bound of 10. Our ladder was laid out after six short
trials on Facebook's validation nodes, which the other defences did not get.
""")
