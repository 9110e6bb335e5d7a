"""The page of the tuned defences. It shows a defence once its search is over, and names what is not measured."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.paper import protocol
from benchmarks.paper.protocol import BUDGET, LADDERS, OURS, Results, Search, defences_for
from benchmarks.paper.report import Pair, table, text_of, title_of
from lipcore.numerics.rounding import Floats


def _percents(search: Search, kind: str, seeds: Iterable[int]) -> Floats:
    """One figure for each seed. NaN stands for no certificate."""
    runs = search.tested()
    return np.array([runs[seed][kind] for seed in seeds], np.float64) * 100


def _summary(search: Search, kind: str) -> str:
    values = _percents(search, kind, search.tested())
    spread = f" ± {values.std(ddof=1):.1f}" if len(values) > 1 and not np.isnan(values).any() else ""
    return text_of(float(values.mean())) + spread


def _setting(options: dict[str, object]) -> str:
    return ", ".join(f"`{name}` {value}" for name, value in options.items() if name != "defence")


def _row(search: Search) -> list[object]:
    rung = search.chosen()
    assert rung is not None
    return [
        f"**{OURS}**" if search.defence == OURS else search.defence,
        _setting(LADDERS[search.defence][rung]) + ("" if search.is_accurate(rung) else " †"),
        len(search.tested()),
        *(_summary(search, kind) for kind in ("accuracy", "certified", "attacked")),
    ]


def _points(gap: float) -> str:
    return f"{gap:.1f}" if gap >= 0.05 else "under 0.1"


def _ahead(ours: Search, others: Sequence[Search], kind: str) -> str:
    """Each rival is compared with ours on the seeds that both have."""
    leads = []
    for other in others:
        seeds = ours.tested().keys() & other.tested().keys()
        gap = float(_percents(other, kind, seeds).mean() - _percents(ours, kind, seeds).mean())
        leads += [f"{other.defence} (by {_points(gap)})"] if gap > 0 else []
    return f"- Ahead of ours in {kind} accuracy: {'; '.join(leads) or 'none of these'}."


def _section(pair: Pair, results: Results) -> str | None:
    searches = [Search(*pair, name, results) for name in defences_for(pair[1])]
    measured = {search.defence: search for search in searches if 0 in search.tested()}
    if not measured:
        return None
    header = ["Defence", "Chosen setting", "Seeds", "Clean", "Certified", "Attacked"]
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


def _attack_check(results: Results, pairs: Sequence[Pair]) -> str:
    searches = [Search(*pair, name, results) for pair in pairs for name in defences_for(pair[1])]
    checked = [(search.defence, loss) for search in searches if (loss := search.lost_to_other_attacks()) is not None]
    if not checked:
        return "No other method has been run on these models."
    unchecked = [name for name in LADDERS if name not in dict(checked)]
    largest = 100 * max(loss for _, loss in checked)
    outcome = f"lowered no figure by more than {largest:.2f} points" if largest > 0 else "lowered none of their figures"
    missing = f" It has not been run on: {'; '.join(unchecked)}." if unchecked else ""
    opening = f"The method `best`, which adds APGD and PGD, was run on {len(checked)} of these models"
    return f"{opening}, and {outcome}.{missing}"


def write_page(results: Results, pairs: Sequence[Pair], page: Path) -> None:
    sections = {pair: _section(pair, results) for pair in pairs}
    parts = [section for section in sections.values() if section]
    if missing := [title_of(pair) for pair, section in sections.items() if not section]:
        parts.append(f"### Not measured\n\nNo defence has a result for: {'; '.join(missing)}.")
    tables = "\n\n".join(parts)
    widths = "-".join(map(str, protocol.EVERY["hidden"]))
    page.write_text(f"""# Defences, tuned alike

<!-- Written by `python -m benchmarks.paper.tuned DATA`. -->

This page compares a model with a bound that is [trained for a budget](../how-to/training.md#train-against-an-attack)
with the [other defences](../how-to/defences.md), when all have the same layers and the same tuning. The
[comparison with the paper](comparison.md#defences) has more budgets, but is untuned and at other widths, so its
figures cannot be set beside these.

## Results

The figures are test accuracies in percent, as the mean ± the standard deviation over the seeds. The
test nodes share one ℓ2 budget of {BUDGET}. No attack can go below the certified accuracy, and a stronger
one could lower the attacked accuracy. A dash means that there is no proof. A † marks a defence that had no run within
the allowed loss of clean accuracy, and then its most accurate run is shown.

{tables}

## The protocol

`python -m benchmarks.paper.tuned DATA` makes the runs that are missing. The figures in the manual are from the AMD
EPYC, and [how results are measured](index.md) describes the data.

- Every model has hidden widths of {widths} and standardised inputs, and trains for up to
  {protocol.OTHER_SCHEDULE["epochs"]} epochs. All seeds share one split.
- Each defence gets {protocol.TUNING_RUNS} tuning runs, which bisect its ladder below. The search climbs while the clean
  validation accuracy is within {100 * protocol.ALLOWED_DROP:g} points of an unconstrained model's, and descends
  otherwise. Of the runs within that limit, it keeps the best under attack on the validation nodes.
- The attack is `smooth` with {protocol.TEST_ATTACK["steps"]} steps, or {protocol.TUNING_ATTACK["steps"]} in tuning, and
  it is [adapted to each defence](../how-to/defences.md).
  {_attack_check(results, pairs)}

{_ladders()}

The middle of each other ladder is that defence's default, or a bound of 10. Our loss and our ladder were designed with
about 100 short trials on validation nodes, nearly all of them Facebook's. The other defences had no such trials.
""")
