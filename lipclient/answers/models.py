"""The answers about models and their promotions."""

from typing import Any, Literal

from lipclient.answers.base import Answer, Label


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
