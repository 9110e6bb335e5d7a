"""Describes the answers of a `power_flow` model for the terminal, and says which of them pass `--check`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

from lipclient.commands.output import columns_of, format_number

if TYPE_CHECKING:
    from lipclient import ContingencyResult, Prediction
    from lipclient.answers.grids import Row

_STATUSES = {
    "unsolved": "no power flow was found, so the grid may collapse",
    "violated": "a limit is broken at the readings as sent",
    "islanded": "the grid splits",
    "undecided": "neither secure nor violated is shown",
    "secure": "every limit holds for all readings within the tolerance",
}
_MAX_BUSES = 5


def with_api_names(value: Any) -> Any:
    """For JSON, where `from_` is `from`."""
    entries = vars(value) if is_dataclass(value) else value
    if not isinstance(entries, dict):
        return value
    return {name.removesuffix("_"): with_api_names(inner) for name, inner in entries.items()}


def has_ratings(prediction: "Prediction") -> bool:
    return prediction.branches is not None and bool((prediction.branches.rating < float("inf")).any())


def passes(prediction: "Prediction") -> bool:
    """What `predict --check` asks of a grid, beside the verdicts of its buses."""
    assert prediction.branches is not None
    if prediction.doubt:
        return False
    verdicts = set(prediction.branches.verdict.flat)
    if physical := prediction.physical:
        if not physical.proven or physical.verdict is None or physical.branches is None:
            return False
        verdicts |= {*physical.verdict.flat, *physical.branches.verdict.flat}
    elif (band := prediction.statistical) and band.verdict is not None:
        # One extreme reading voids the band as a whole. So does unfamiliar input, which has an exit code of its own.
        is_void = (band.verdict == "undecided").all(axis=(-2, -1))
        if (is_void > (False if prediction.unfamiliar is None else prediction.unfamiliar)).any():
            return False
    return verdicts <= {"within"}


def terminal_branches(prediction: "Prediction") -> dict[str, list[Any]]:
    columns = {name: column for name, column in prediction.branch_columns().items() if "statistical" not in name}
    in_service = columns.pop("in_service")
    for name in columns.keys() & {"verdict", "physical_verdict"}:
        columns[name] = [
            "out" if not is_in else "no rating" if rating is None else verdict
            for verdict, rating, is_in in zip(columns[name], columns["rating"], in_service, strict=True)
        ]
    return columns


def prediction_legend(prediction: "Prediction") -> Iterator[str]:
    assert prediction.branches is not None
    is_judged = prediction.branches.in_service & (prediction.branches.rating < float("inf"))
    if is_judged.any():
        yield f"Branches with a rating, by the model: {_counted(prediction.branches.verdict[..., is_judged].flat)}."
    if (physical := prediction.physical) is None:
        if prediction.doubt:
            yield f"These verdicts say nothing of the real grid. {prediction.doubt}"
        yield f"{prediction.scope}"
        return
    if physical.verdict is not None and physical.branches is not None:
        verdicts = [*physical.verdict[prediction.judged], *physical.branches.verdict[..., is_judged].flat]
        yield f"physical: the AC power flow itself. Voltages and branches with a limit: {_counted(verdicts)}."
    if not physical.proven:
        yield f"physical: NOT proven. {physical.reason}"
    yield physical.scope


def _counted(verdicts: Any) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(verdicts).items())) or "none"


def terminal_rows(rows: "list[Row]") -> dict[str, list[Any]]:
    is_over_time = any(row.snapshot or row.time for row in rows)
    return columns_of(
        {
            "outages": " + ".join(row.outages) or "none",
            **({"snapshot": row.time or row.snapshot} if is_over_time else {}),
            "status": row.status,
            "proven": "yes" if row.proven else "no",
            "min_vm_pu": row.min_vm_pu,
            "max_loading": row.max_loading,
            "why": _why(row),
        }
        for row in rows
    )


def _why(row: "Row") -> str:
    if row.cut_off:
        buses = ", ".join(row.cut_off[:_MAX_BUSES]) + (", …" if len(row.cut_off) > _MAX_BUSES else "")
        lost = f"{row.load_cut_off_mw:.4g} MW of load and {row.generation_cut_off_mw:.4g} MW of generation"
        return f"cuts off bus {buses}, with {lost}"
    if not row.violations:
        return row.reason or ""
    worst = row.violations[0]
    span = f"{format_number(worst.lower, 'lower', 4)} to {format_number(worst.upper, 'upper', 4)}"
    more = f", and {len(row.violations) - 1} more" if len(row.violations) > 1 else ""
    unproven = f". {row.reason}" if row.status == "undecided" and not row.proven else ""
    return f"{worst.place}: {worst.quantity} {span}, {worst.side} {worst.limit:g}{more}{unproven}"


def contingency_legend(result: "ContingencyResult") -> Iterator[str]:
    for status, count in result.counts.items():
        if count:
            proven = sum(row.proven for row in result.rows or () if row.status == status)
            yield f"{status} ({count}, of which {proven} proven): {_STATUSES[status]}."
    yield result.scope
