"""The documents that the API answers with. The routes write them, and the client reads them."""

from typing import Any, Generic, Literal, Required, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from lipclient.grid_answers import Branches, ContingencyProgress, ContingencyResult, FromCase, Physical

Label = bool | int | str
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


_Item = TypeVar("_Item", bound=Answer)


class Page(Answer, Generic[_Item]):
    items: list[_Item]
    """Newest first."""
    next: str | None
    """The path of the next page, or null after the last."""


class Problem(Answer):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    """The rule, the value and the remedy."""
    error: str | None = None
    """Only under `/v2`: the same as `detail`."""


class Health(Answer):
    status: Literal["ok"]


class WorkerDevice(Answer):
    worker: str
    """The worker's name, without the `@host` that it has in logs and metrics."""
    device: str | None = None
    """`cpu`, `cuda` or `cuda:N`. Null for a worker of a release that does not report it."""
    gpu: str | None = None
    """The name of the GPU in use."""
    gpu_problem: str | None = None
    """Why the worker is on the CPU although its host has a GPU."""


class Readiness(Health):
    workers: int
    devices: list[WorkerDevice] = []
    """One for each worker."""


class Identity(Answer):
    key: str | None
    """The id of the caller's API key, or null where no keys are in use."""
    note: str | None
    team: str
    scopes: list[str]


class ColumnRange(Answer):
    """A feature or a target, in raw units. `min` and `max` are null if every value is missing."""

    name: str | None
    min: float | None
    max: float | None
    missing: int


class TimeSpan(Answer):
    start: str
    end: str
    step_seconds: float | None
    """The commonest step, or null for one snapshot."""


class GraphSummary(Answer):
    nodes: int
    edges: int
    """An undirected edge counts once."""
    features: int
    snapshots: int
    graphs: int
    directed: bool
    classes: list[Label] | None
    targets: int | None
    feature_names: list[str] | None
    target_names: list[str] | None = None
    feature_ranges: list[ColumnRange] | None = None
    target_ranges: list[ColumnRange] | None = None
    missing_readings: int | None = None
    unlabelled: int | None = None
    """How many rows of `y` have no label, or null without `y`."""
    time: TimeSpan | None = None
    isolated_nodes: int | None = None
    """How many nodes have no edge to or from another."""
    isolated_node_ids: list[int | str] | None = None
    """The first 100 of them: ids, or positions where there are no ids."""


class Dataset(GraphSummary):
    """In a list, the fields that have a default are null for a data set that was stored without them."""

    id: str
    """From a hash of the content: the same graph always has the same id."""
    name: str | None = None
    """It stands for the data set wherever the id does."""
    created: str
    coordinates: bool = False
    """Whether this or another upload of it said where the nodes are."""
    case_sha256: str | None = None
    """For a grid file: the hash of its power-flow case, which each physical proof names."""
    warnings: list[str]
    """With every guess that was made about the files."""


class DatasetDetail(Dataset):
    node_ids: list[str] | None


class ReadingNote(Answer):
    text: str
    options: list[str]
    """The reader options that correct it."""


class FirstRows(Answer):
    """Up to 6 rows, with up to 8 nodes, features and targets. Null is a missing value."""

    columns: list[str]
    rows: list[list[float | str | None]]
    targets: list[int]
    """The positions of the columns that are to be predicted."""


class Preview(Answer):
    """How some files would be read. With a `problem`, it has only the `notes` up to there."""

    problem: ReadingNote | None = None
    notes: list[ReadingNote]
    """Every guess and every warning."""
    summary: GraphSummary | None = None
    readings: FirstRows | None = None
    edges: FirstRows | None = None


class Drawing(Answer):
    """Each list has one entry per node drawn."""

    source: Literal["coordinates", "layout"]
    nodes: list[int]
    """The positions of the nodes drawn: all, unless there are over 50,000, or over 5,000 in a collection of graphs."""
    node_ids: list[str] | None
    graph_index: list[int] | None
    pos: list[list[float]]
    """East and north, from 0 to 1 and on one scale."""
    unplaced: int
    """How many nodes lack coordinates. They stand in a row below the others."""
    edge_index: list[list[int]]
    """`[2, E]`, as places in `nodes`. It has up to 40,000 edges, and no self-loops."""
    edges_left_out: int


class Readings(Answer):
    """Of one node. Each list has one entry per snapshot, oldest first."""

    snapshots: list[int]
    timestamps: list[str] | None
    x: list[list[float | None]]
    """In raw units, with null for a missing reading."""
    y: list[Any] | None
    """The class or the numbers of the node, or of its graph."""


class Promotion(Answer):
    """Whether a version became the current one, and why."""

    promoted: bool
    reason: str
    previous_version: int | None
    """With `previous_model`: the one that was current, if any."""
    previous_model: str | None
    changes: list[str]
    """How its requests or answers differ from that version's."""
    dataset: str | None = None
    """For `if_better`, like the rest: the data that the two were compared on."""
    labels: int = 0
    """How many of its labels neither had seen."""
    metrics: dict[str, Any] | None = None
    """With `previous_metrics`: on those labels, as in an evaluation."""
    previous_metrics: dict[str, Any] | None = None


class PromotionRecord(Answer):
    time: str
    version: int
    model: str
    previous_version: int | None
    how: Literal["train", "if_better", "import", "promote", "rollback"]
    by: str | None
    """The id of the API key that asked for it, or null where no keys were in use."""
    job: str | None
    reason: str | None
    """For `if_better`."""


class Promotions(Answer):
    items: list[PromotionRecord]
    """Newest first."""


class Trained(Answer):
    dataset: str | None
    """Null for a model that was imported without one."""
    options: dict[str, Any]
    """Every option as it was used. `POST /train` takes them as they are."""
    lipschitz_bound: float | None
    """The proven bound, or null if the model has no certificate."""
    classes: list[Label] | None
    file_options: dict[str, Any] = {}
    """How its training files were read. New files are read so too, unless the request says otherwise."""
    epochs: int
    """For an `"auto"` bound, of all the models tried."""
    metrics: dict[str, dict[str, Any] | None]
    """For `train`, `validation` and `test`: `accuracy`, or `rmse`, `mae` and `per_output`; null if empty. A
    forecast also has `mape`, in percent."""
    baselines: dict[str, dict[str, Any]] = {}
    """The same metrics for `node_mean`, `ridge` and, with snapshots, `persistence`. A `power_flow` model has
    `linear_path` and `dc_power_flow`."""
    sweep: list[dict[str, Any]]
    """Each model that an `"auto"` bound tried."""
    warnings: list[str]
    name: str | None
    version: int | None
    current: bool | None
    """Whether the name alone means this version."""
    promotion: Promotion | None = None
    """Only in the answer to a request that asked for one."""


class Version(Answer):
    name: str
    version: int
    current: bool


class Model(Trained):
    id: str
    """From a hash of the weights file."""
    created: str
    imported: bool = False
    """If so, `epochs` and `metrics` are the file's own claims."""
    names: list[Version]
    """Every version that is this model. Training twice with the same data and options can give one model."""


class Split(Answer):
    """Positions of nodes; or of graphs, or snapshots, if those are split. A forecast is the last of its window."""

    train: list[int]
    validation: list[int]
    test: list[int]


class TrainingResult(Trained):
    model: str
    """The model's id."""
    seconds: float
    """Of training alone."""
    init: str | None = None
    """The id of the model that it started from."""
    device: str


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


class Statistical(Answer):
    """The certified interval, or the prediction, widened by the model's held-out error. It is not certified."""

    lower: list[Any]
    upper: list[Any]
    verdict: list[Any] | None
    coverage: float
    test_coverage: float | None
    """The share of test labels that the band held, with no tolerance."""
    note: str


class Limits(Answer):
    """The limits as they were applied, shaped like one snapshot's `predictions`, with null for none."""

    min: list[list[float | None]]
    max: list[list[float | None]]


class Explanation(Answer):
    """The nodes whose errors matter most, in falling order: `[N, T, 5]` for numbers, and `[N, 5]` for classes."""

    nodes: list[Any]
    """Positions among the rows of the input."""
    node_ids: list[Any] | None
    effects: list[Any]
    """The most that this node's error can do alone: in raw units, or as a share of the class's lead."""


class Solve(Answer):
    """How an equilibrium's solve went, in the snapshot where it went worst."""

    q: float | None
    """The contraction factor on the graph of this request. There is a certificate only under 1."""
    converged: bool
    steps: int
    residual: float | None
    error: float | None
    """The ℓ2 distance from the true fixed point's outputs, in `output_scale` units. Radii and intervals add it."""


class Prediction(Answer):
    """One row per node asked for, or per graph. For snapshots, each array has a leading axis of S."""

    model: str
    lipschitz_bound: float | None
    """The bound on the graph of this request."""
    node_ids: list[str] | None
    classes: list[Label] | None
    """The label of each column of `scores`."""
    class_names: list[str] | None
    target_names: list[str] | None
    predictions: list[Any]
    """A class per node, spelt as in `y`; or numbers `[N, T]` in raw units, where a forecast's T is its horizon."""
    scores: list[Any] | None
    radius: list[Any] | None
    """No change of `x` with a smaller ℓ2 norm, in `input_scale` units, alters that node's class."""
    probabilistic_radius: list[Any] | None
    """For `smoothing`: a radius that holds with 99.9% confidence, node by node."""
    abstained: list[Any] | None
    """For `smoothing`: where the vote was too close to call. In JSON, the prediction is null there."""
    lower: list[Any] | None
    """With `upper`: every number or score stays between these, whatever the error within `tolerance`."""
    upper: list[Any] | None
    verdict: list[Any] | None
    """`within`, `outside` or `undecided` against `limits`; for classes, `stable` or `undecided`."""
    limits: Limits | None = None
    """An output with no limit has the verdict `within`, so leave those out of any count."""
    unfamiliar: bool | list[bool] | None = None
    """Whether the input as a whole is unlike the training data: a list for several snapshots, and null if the model
    cannot tell. The intervals still hold for the model, but the model may be far from the truth."""
    unfamiliar_nodes: list[Any] | None = None
    """The nodes most to blame, or the few that are odd in an ordinary input, worst first. They are ids, or positions
    where there are no ids. Several snapshots have a list each."""
    filled: list[bool] | None = None
    """For a forecast, per row: whether that node's latest reading was missing and was filled in."""
    suspects: list[int | str] | None = None
    """For a forecast: the nodes whose own readings disagree with what the others say, worst first. They are ids, or
    positions where there are no ids. Null if the model cannot tell."""
    scope: str | None
    """What the intervals and the verdict are about."""
    statistical: Statistical | None
    explain: Explanation | None
    timestamps: list[str] | None
    """For a forecast that was trained with timestamps: the time of each step."""
    snapshot_times: list[str] | None
    """For several snapshots with timestamps: the time of each."""
    solver: Solve | None
    outages: list[str] | None = None
    """For a `power_flow` model, like the next five: the topology of this answer, as the branches that are out."""
    case_sha256: str | None = None
    doubt: str | None = None
    """Why the model's verdicts say nothing of the real grid, such as no power flow or a missing reading."""
    from_case: FromCase | None = None
    branches: Branches | None = None
    physical: Physical | None = None
    """With `prove`."""
    warnings: list[str]


class Certificate(Answer):
    """The model's true Lipschitz constant lies between `attained` and `lipschitz_bound`."""

    model: str
    format_version: int
    lipschitz_bound: float | None
    """The smaller of the two bounds, and never above the one asked for."""
    attained: float | None
    """A slope that the model reaches on its training graph."""
    envelope_bound: float | None
    """Null for `maxmin`, where it does not hold."""
    product_bound: float | None
    method: Literal["envelope", "product"] | None
    input_scale: list[float]
    """The size of one unit of input, per feature, in raw units."""
    output_scale: list[float]
    graphs: Literal["any"] | float | None
    """Where the bound holds: on any graph, or on those whose operator has at most this norm."""
    weights_sha256: str
    options_sha256: str
    graph_sha256: str | None
    """Null for a model that was imported without a data set."""
    witness: dict[str, Any]
    statement: str
    linear_path_bound: float | None
    """The linear path's share of each bound."""
    trusted_features: list[int]
    """The positions of the features that the bound leaves out."""
    nodes: int | None
    """How many nodes a graph must have, for a model with weights of its own for each."""
    largest_graph: int | None
    """For `sum` pooling: the most nodes of any one graph."""
    row_sum: float | None
    """This and the rest are for an equilibrium. The bound holds where no row of the operator sums to more."""
    q: float | None
    """The contraction factor. Under 1, the fixed point exists and is unique."""
    residual: float | None
    """Of the solve on the training graph."""
    solver_error: float | None
    """That solve's outputs are within this of the true fixed point's, in `output_scale` units."""
    converged: bool | None
    faults: int | None = None
    """For a forecast that was trained with `faults`, like the next field: that number."""
    consensus_bound: float | None = None
    """The norm of the estimates from other sensors. Each bound is √(the network's bound² + this²)."""
    case_sha256: str | None = None
    """For a `power_flow` model, like the next field: the hash of its case."""
    outages: list[str] | None = None
    """The topology that the bound is for: the branches that are out."""


class Signature(Answer):
    keyid: str
    sig: str


class Envelope(Answer):
    """A certificate signed with Ed25519, in the DSSE format."""

    payload_type: str = Field(alias="payloadType")
    payload: str
    """The certificate's JSON, in base64."""
    signatures: list[Signature]


class SigningKey(Answer):
    keyid: str
    algorithm: Literal["ed25519"]
    public_key: str
    """The 32 bytes, in base64."""
    pem: str
    created: str
    retired: str | None
    """Null for the key that signs now."""


class SigningKeys(Answer):
    keys: list[SigningKey]
    """Newest first."""
