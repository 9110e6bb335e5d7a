"""A job, with the progress and the result of each kind."""

from typing import Any, Literal, Required

from typing_extensions import TypedDict

from lipclient.answers.base import Answer, Status
from lipclient.answers.grids import ContingencyProgress, ContingencyResult
from lipclient.answers.models import (
    TrainingResult,
)


class Progress(Answer):
    stage: str
    """The model in training. An `"auto"` bound trains several in turn."""
    epoch: int
    epochs: int
    """The most that this stage may take."""
    loss: float
    validation_loss: float
    validation_score: float
    """Accuracy, or the RMSE of the standardised targets."""
    lipschitz_bound: float | None
    """An estimate, not a proof."""
    device: str | None = None


class AttackProgress(Answer):
    stage: str
    """`certificate`, or the method and its loss."""
    epsilon: float
    step: int
    steps: int
    """Of all runs at all budgets."""
    device: str | None = None


class EvaluationProgress(Answer):
    stage: str
    """The model or the baseline that is running."""
    step: int
    steps: int
    device: str | None = None


AnyProgress = Progress | AttackProgress | ContingencyProgress | EvaluationProgress


class CurveRow(TypedDict, total=False):
    """Classes have the fields that end in `accuracy`, and numbers those that end in `rmse`.

    With `faulty`, `epsilon` counts broken sensors, and the row also has the two that end in `half_width`.
    """

    epsilon: Required[float]
    certified_accuracy: float | None
    attacked_accuracy: float
    certified_rmse: float | None
    attacked_rmse: float
    probabilistic_accuracy: float
    target_rate: float
    certified_half_width: float
    attacked_half_width: float
    method: Required[str | None]
    certificate_seconds: Required[float]


class TargetCurve(Answer):
    """One target's RMSE in its own unit, under the same perturbations as the pooled curve."""

    name: str | None
    clean: dict[str, float]
    curve: list[dict[str, float | None]]
    """For each budget: `epsilon`, `certified_rmse` and `attacked_rmse`."""


class AttackResult(Answer):
    model: str
    dataset: str
    options: dict[str, Any]
    steps: dict[str, int] = {}
    """The steps of one run at one budget, for each method and loss that ran."""
    nodes: int
    """How many were scored."""
    attacked_nodes: int
    snapshots: int | None = None
    """How many were attacked, each with the whole budget. Null for data with one."""
    clean: dict[str, float]
    """`accuracy` or `rmse`, with no attack."""
    curve: list[CurveRow]
    """One row per budget. No attack can pass the certified score, which is null if the model has no certificate."""
    per_target: list[TargetCurve] | None = None
    """For a model with several targets, which may differ in their units."""
    warnings: list[str]
    seconds: float
    device: str


class Scores(Answer):
    """How one model or baseline did in an evaluation."""

    model: str
    """The model's id, or the baseline's name."""
    name: str
    """As the request had it."""
    metrics: dict[str, Any]
    """`labels`, with `accuracy`, or with `rmse`, `mae`, `mape` in percent, and `per_output` by step or target."""
    coverage: float | None
    """The share of labels in the statistical band, or null where there is none."""
    per_node: list[dict[str, Any]]
    """The same figures for each `node`, or graph, that has a label: an id, or a position where there are no ids."""
    per_hour: list[dict[str, Any]] | None
    """And for each `hour` of the day, if the data has timestamps."""
    alarms: dict[str, int] | None
    """With `limits`: the `hits`, `misses` and `false_alarms` of the prediction."""
    verdicts: dict[str, Any] | None
    """With `tolerance`: the count of each verdict, the share `decided`, and for numbers `within_but_broken`."""
    seen: float | None
    """The share of these labels that it was trained or validated on, or null if that cannot be told."""
    branches: "Scores | None" = None
    """For a `power_flow` model: the same for each branch's MVA, against its rating. Its `node` is a branch's id."""


class EvaluationResult(Answer):
    dataset: str
    task: str
    start: int | str
    """With `end`: the time of the first and of the last label, or a position where there are no times."""
    end: int | str
    nominal_coverage: float | None
    """What the statistical band aims at."""
    models: list[Scores]
    """In the order of the request."""
    baselines: dict[str, Scores]
    series: bool
    """Whether `GET /jobs/{id}/series` has the predictions."""
    warnings: list[str]
    seconds: float
    device: str


class OutputSeries(Answer):
    """Each list has an entry for each of `times`, with null where there is no value."""

    name: str
    """The step or the target."""
    times: list[int | str]
    """Of the labels: timestamps, or else positions."""
    truth: list[float | None]
    predictions: list[list[float | None]]
    """A list for each model, like the two ends of the statistical band."""
    lower: list[list[float | None]]
    upper: list[list[float | None]]


class Series(Answer):
    """Of a forecast it has the first and the last step. A long period is thinned evenly."""

    node: int | str
    outputs: list[OutputSeries]


class Job(Answer):
    id: str
    kind: Literal["train", "attack", "contingencies", "evaluate"]
    status: Status
    attempts: int
    request: dict[str, Any]
    progress: AnyProgress | None
    error: str | None
    result: TrainingResult | AttackResult | ContingencyResult | EvaluationResult | None
    created: str
    started: str | None
    finished: str | None
