"""The flags for limits and tolerances, which `predict` and `contingencies` share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer

from lipclient.commands.flags import Command, with_flags
from lipclient.options import Tolerance

QUESTION_SECTION = "The question"

_Limit = float | Sequence[float | None] | Mapping[str, float]


class _Limits(TypedDict, total=False):
    min: Annotated[_Limit, "The least that an output should be: one number, one per output, or some by name."]
    max: Annotated[_Limit, "The most that it should be."]
    ratings: Annotated[Mapping[str, float], "For a power_flow model: MVA by branch id, in place of the case's."]


LimitTable = Annotated[
    Path | None,
    typer.Option(
        "--limits",
        help="A table of limits by node: a column of ids, and min, max or the like of vm_pu_min. They replace --min "
        "and --max for those nodes.",
        rich_help_panel=QUESTION_SECTION,
    ),
]

_ALIASES = {"absolute": ["--tolerance", "--absolute"]}


def with_limit_flags(command: Command) -> Command:
    """The command gets the dicts `tolerance` and `limits`."""
    section = "How wrong the readings may be"
    command = with_flags("tolerance", Tolerance, section, aliases=_ALIASES, last_wins=False)(command)
    return with_flags("limits", _Limits, QUESTION_SECTION, last_wins=False)(command)


def limit_fields(tolerance: dict[str, Any], limits: dict[str, Any], table: Path | None) -> dict[str, Any]:
    """The request's `tolerance` and `limits`, where the flags give them."""
    limits = dict(limits)
    if table is not None:
        limits["nodes"] = table
    if ratings := limits.pop("ratings", None):
        is_by_id = isinstance(ratings, Mapping)
        limits["branches"] = {branch: {"max": mva} for branch, mva in ratings.items()} if is_by_id else ratings
    return {name: value for name, value in (("tolerance", tolerance), ("limits", limits)) if value}
