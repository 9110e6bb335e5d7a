"""The client. docs/reference/client.md shows it in use."""

import io
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from os import PathLike
from typing import Any, Self, TypeAlias, TypeVar, Unpack
from urllib.parse import quote
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ValidationError

from lipclient import answers, payloads, waiting
from lipclient.answers import AttackResult, Certificate, Dataset, EvaluationResult, Job, Model, TrainingResult
from lipclient.answers.feeds import Feed, FeedEvent, FeedSummary
from lipclient.answers.grids import ContingencyResult
from lipclient.errors import InputError, LipserveError
from lipclient.options import (
    AttackOptions,
    ContingencyOptions,
    EvaluationOptions,
    FeedOptions,
    Question,
    ReaderOptions,
    TrainOptions,
)
from lipclient.payloads import NPZ, File, Graph, Table
from lipclient.predict_request import prediction_request, split_off_limit_table
from lipclient.prediction import Prediction
from lipclient.progress import progress_bar
from lipclient.references import is_dataset_reference
from lipclient.transport import Transport

ModelName: TypeAlias = str | Model | TrainingResult
"""An id, a name, `name:version`, or a response that names a model."""

_Response = TypeVar("_Response", bound=BaseModel)


class Client:
    """By default `url` is LIPSERVE_URL or this machine, and `key` is LIPSERVE_API_KEY. Threads may share a client.

    `timeout` is for one request, and `httpx_options`, such as `verify`, go to `httpx.Client`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        key: str | None = None,
        timeout: float = 600,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._transport = Transport(url, key, timeout=timeout, retries=retries, **httpx_options)
        self.url = self._transport.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.http.close()

    def whoami(self) -> answers.Identity:
        """The key in use, with its team and scopes."""
        return self._request(answers.Identity, "GET", "/whoami")

    def upload(
        self,
        graph: Graph | None = None,
        *,
        series: "Table | Sequence[Table] | None" = None,
        nodes: "Table | None" = None,
        edges: "Table | None" = None,
        grid: File | None = None,
        like: ModelName | None = None,
        name: str | None = None,
        **options: Unpack[ReaderOptions],
    ) -> Dataset:
        """Store a graph, or the tables that make one. The result's `warnings` list every guess about the files.

        With `like`, the tables are read as that model's training files were. `name` then stands for the data set.
        """
        body = payloads.form_body({"series": series, "nodes": nodes, "edges": edges, "grid": grid}, options)
        if (graph is None) != bool(body["files"]) or (graph is not None and options):
            raise InputError(
                "Give either a whole graph (an npz, JSON, arrays or a PyG Data), or tables with their reader "
                "options: series or nodes, with edges or grid."
            )
        if isinstance(graph, str | PathLike | bytes):
            body = {"content": payloads.read_file(graph)}
            if not payloads.is_document(body["content"]):
                raise InputError("The file is not an npz or JSON graph. Give it as series, nodes or edges.")
        elif graph is not None:
            document = payloads.document_of(graph)
            body = payloads.npz_body(document) or payloads.json_body(document)
        query = ({"like": _id(like)} if like else {}) | ({} if name is None else {"name": name})
        return self._request(Dataset, "POST", "/datasets", params=query, **body)

    def preview(
        self,
        *,
        series: "Table | Sequence[Table] | None" = None,
        nodes: "Table | None" = None,
        edges: "Table | None" = None,
        grid: File | None = None,
        like: ModelName | None = None,
        **options: Unpack[ReaderOptions],
    ) -> answers.Preview:
        """How `upload` would read these tables. Nothing is stored."""
        body = payloads.form_body({"series": series, "nodes": nodes, "edges": edges, "grid": grid}, options)
        if not body["files"]:
            raise InputError("There is nothing to preview. Give series or nodes, with edges or grid.")
        query = {"like": _id(like)} if like else {}
        return self._request(answers.Preview, "POST", "/datasets/preview", params=query, **body)

    def start_training(self, data: Dataset | Graph | None = None, **options: Unpack[TrainOptions]) -> Job:
        """`data` is a data set or its id, or a graph to upload first. With `init`, it may be left out."""
        return self._submit("/train", {"dataset": self._ensure_uploaded(data), **options})

    def train(
        self,
        data: Dataset | Graph | None = None,
        *,
        progress: bool | waiting.Report = True,
        timeout: float | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainingResult:
        """`start_training`, and then `wait`."""
        result = self.wait(self.start_training(data, **options), progress=progress, timeout=timeout).result
        assert isinstance(result, TrainingResult)
        return result

    def start_attack(
        self, model: ModelName, data: Dataset | Graph | None = None, **options: Unpack[AttackOptions]
    ) -> Job:
        return self._submit("/attack", {"model": _id(model), "dataset": self._ensure_uploaded(data), **options})

    def attack(
        self,
        model: ModelName,
        data: Dataset | Graph | None = None,
        *,
        progress: bool | waiting.Report = True,
        timeout: float | None = None,
        **options: Unpack[AttackOptions],
    ) -> AttackResult:
        """`start_attack`, and then `wait`."""
        result = self.wait(self.start_attack(model, data, **options), progress=progress, timeout=timeout).result
        assert isinstance(result, AttackResult)
        return result

    def start_evaluation(
        self, models: ModelName | Sequence[ModelName], data: Dataset | Graph, **options: Unpack[EvaluationOptions]
    ) -> Job:
        """`data` is a data set or its id, or a graph to upload first. `limits["nodes"]` may be a table."""
        listed = [models] if isinstance(models, str | BaseModel) else models
        fields = {"models": list(map(_id, listed)), "dataset": self._ensure_uploaded(data)}
        fields, table = split_off_limit_table({**fields, **options})
        if table is None:
            return self._submit("/evaluate", fields)
        body = payloads.form_body({"document": payloads.as_json(fields).encode(), "limits": table}, {})
        return self._request(Job, "POST", "/evaluate", headers={"Idempotency-Key": uuid.uuid4().hex}, **body)

    def evaluate(
        self,
        models: ModelName | Sequence[ModelName],
        data: Dataset | Graph,
        *,
        progress: bool | waiting.Report = True,
        timeout: float | None = None,
        **options: Unpack[EvaluationOptions],
    ) -> EvaluationResult:
        """`start_evaluation`, and then `wait`."""
        result = self.wait(self.start_evaluation(models, data, **options), progress=progress, timeout=timeout).result
        assert isinstance(result, EvaluationResult)
        return result

    def series(self, job: Job | str, node: int | str) -> answers.Series:
        """An evaluation's predictions for one node over time, beside the truth."""
        return self._request(answers.Series, "GET", f"{_path('jobs', job)}/series", params={"node": node})

    def wait(self, job: Job | str, *, progress: bool | waiting.Report = True, timeout: float | None = None) -> Job:
        """Return the job once it has succeeded. `progress` is a callback, or whether to draw a bar on a terminal."""
        callback = nullcontext(progress if callable(progress) else lambda _: None)
        with progress_bar() if progress is True else callback as report:
            current = job if isinstance(job, Job) else self.job(job)
            return waiting.wait(self._transport, current, lambda: self.job(job), report, timeout)

    def predict(
        self,
        model: ModelName,
        data: "Dataset | Graph | Table | ArrayLike | None" = None,
        *,
        dataset: Dataset | str | None = None,
        edges: "Table | None" = None,
        grid: File | None = None,
        reader: ReaderOptions | None = None,
        **options: Unpack[Question],
    ) -> Prediction:
        """`data` is new readings, a whole graph, or a data set; by default, the training data.

        New readings are on the model's graph, or on that of `dataset`, `edges` or `grid`. `reader` is for tables.
        `limits["nodes"]` is a mapping by id, or a table as a file or a frame.
        """
        request = _input_request(model, data, dataset, {"edges": edges, "grid": grid}, reader, options)
        request["headers"] = {"Accept": NPZ, **request.get("headers", {})}
        response = self._transport.send("POST", "/predict", **request)
        nodes = json.loads(payloads.as_json(options.get("nodes")))
        positions = nodes if nodes and type(nodes[0]) is int else None
        try:
            return Prediction.from_npz(response.content, positions)
        except (ValueError, LookupError, EOFError, BadZipFile) as error:
            raise self._invalid_response(error) from None

    def start_contingencies(
        self,
        model: ModelName,
        data: "Dataset | Graph | Table | ArrayLike | None" = None,
        *,
        dataset: Dataset | str | None = None,
        grid: File | None = None,
        reader: ReaderOptions | None = None,
        **options: Unpack[ContingencyOptions],
    ) -> Job:
        """Check a grid's limits under each outage. `data` is as for `predict`; by default, the case's schedule."""
        request = _input_request(model, data, dataset, {"edges": None, "grid": grid}, reader, options)
        request["headers"] = {"Idempotency-Key": uuid.uuid4().hex, **request.get("headers", {})}
        return self._request(Job, "POST", "/contingencies", **request)

    def contingencies(
        self,
        model: ModelName,
        data: "Dataset | Graph | Table | ArrayLike | None" = None,
        *,
        dataset: Dataset | str | None = None,
        grid: File | None = None,
        reader: ReaderOptions | None = None,
        progress: bool | waiting.Report = True,
        timeout: float | None = None,
        **options: Unpack[ContingencyOptions],
    ) -> ContingencyResult:
        """`start_contingencies`, and then `wait`."""
        job = self.start_contingencies(model, data, dataset=dataset, grid=grid, reader=reader, **options)
        result = self.wait(job, progress=progress, timeout=timeout).result
        assert isinstance(result, ContingencyResult)
        return result

    def certificate(self, model: ModelName, *, outages: Sequence[str] | None = None) -> Certificate:
        """That of a `power_flow` model is for the topology with `outages` out."""
        return self._request(Certificate, "GET", _path("certificate", model), params=_topology(outages))

    def signed_certificate(self, model: ModelName, *, outages: Sequence[str] | None = None) -> bytes:
        """The DSSE envelope. `lipserve verify` takes this, `weights` and `signing_keys` as its three files."""
        query = {"format": "dsse", **_topology(outages)}
        return self._transport.send("GET", _path("certificate", model), params=query).content

    def weights(self, model: ModelName) -> bytes:
        return self._transport.send("GET", f"{_path('models', model)}/weights").content

    def signing_keys(self) -> bytes:
        return self._transport.send("GET", "/signing-keys").content

    def import_model(
        self,
        weights: File,
        *,
        description: Mapping[str, Any] | File | None = None,
        dataset: Dataset | Graph | None = None,
        name: str | None = None,
        promote: bool = False,
    ) -> Model:
        """Certify a safetensors file: lipserve's own, or a PyG `state_dict` with its `description`."""
        layers = payloads.as_json(description).encode() if isinstance(description, Mapping) else description
        fields = {"dataset": self._ensure_uploaded(dataset), "name": name, "promote": "true" if promote else None}
        body = payloads.form_body({"weights": weights, "description": layers}, fields)
        return self._request(Model, "POST", "/models", repeatable=name is None, **body)

    def model(self, model: ModelName) -> Model:
        return self._request(Model, "GET", _path("models", model))

    def models(self) -> Iterator[Model]:
        """Newest first, as are `jobs` and `datasets`. Pages are fetched as they are needed."""
        return self._paginate(answers.Page[Model], "/models")

    def promote(self, model: ModelName) -> Model:
        return self._request(Model, "POST", f"{_path('models', model)}/promote")

    def roll_back(self, model: ModelName) -> Model:
        """Undo the name's latest promotion. Returns the version that is current again."""
        return self._request(Model, "POST", f"{_path('models', model)}/rollback", repeatable=False)

    def promotions(self, model: ModelName) -> list[answers.PromotionRecord]:
        """Who made which version of this name current, and when. Newest first."""
        return self._request(answers.Promotions, "GET", f"{_path('models', model)}/promotions").items

    def delete_model(self, model: ModelName) -> None:
        self._transport.send("DELETE", _path("models", model), repeatable=False)

    def job(self, job: Job | str) -> Job:
        return self._request(Job, "GET", _path("jobs", job))

    def jobs(self) -> Iterator[Job]:
        return self._paginate(answers.Page[Job], "/jobs")

    def cancel(self, job: Job | str) -> Job:
        return self._request(Job, "POST", f"{_path('jobs', job)}/cancel")

    def delete_job(self, job: Job | str) -> None:
        self._transport.send("DELETE", _path("jobs", job), repeatable=False)

    def perturbations(self, job: Job | str) -> dict[str, NDArray[Any]]:
        """What an attack added to the readings: `delta`, and for snapshots `snapshots`."""
        content = self._transport.send("GET", f"{_path('jobs', job)}/perturbations").content
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            return dict(archive)

    def dataset(self, dataset: Dataset | str) -> answers.DatasetDetail:
        return self._request(answers.DatasetDetail, "GET", _path("datasets", dataset))

    def datasets(self) -> Iterator[Dataset]:
        return self._paginate(answers.Page[Dataset], "/datasets")

    def rename_dataset(self, dataset: Dataset | str, name: str | None) -> Dataset:
        """Its id stays the same. None removes the name."""
        body = {"content": json.dumps({"name": name}), "headers": {"Content-Type": "application/json"}}
        return self._request(Dataset, "PATCH", _path("datasets", dataset), **body)

    def delete_dataset(self, dataset: Dataset | str) -> None:
        self._transport.send("DELETE", _path("datasets", dataset), repeatable=False)

    def put_feed(self, name: str, model: ModelName, **options: Unpack[FeedOptions]) -> Feed:
        """Make a feed, or replace all of its settings. A model's name follows its promotions."""
        return self._request(Feed, "PUT", _path("feeds", name), **payloads.json_body({"model": _id(model), **options}))

    def poll(self, feed: str, time: str | datetime, readings: Mapping[str, Any] | Sequence[Any]) -> Feed:
        """Send the readings of one time, by sensor. Sending them again does no harm."""
        poll = {"time": time if isinstance(time, str) else time.isoformat(), "readings": readings}
        return self._request(Feed, "POST", f"{_path('feeds', feed)}/readings", **payloads.json_body(poll))

    def replay(
        self,
        feed: str,
        table: "Table",
        *,
        start: str | None = None,
        skip: int = 0,
        count: int | None = None,
        **reader: Unpack[ReaderOptions],
    ) -> Feed:
        """Send a poll for each time in a table, or `count` of them after the first `skip`."""
        query = {name: value for name, value in (("start", start), ("skip", skip), ("count", count)) if value}
        body = payloads.form_body({"readings": table}, reader)
        return self._request(Feed, "POST", f"{_path('feeds', feed)}/readings", params=query, **body)

    def feed(self, feed: str) -> Feed:
        return self._request(Feed, "GET", _path("feeds", feed))

    def feeds(self) -> Iterator[FeedSummary]:
        return self._paginate(answers.Page[FeedSummary], "/feeds")

    def feed_events(self, feed: str, *, after: int = 0) -> Iterator[FeedEvent]:
        """The events whose id is above `after`, and then each new one, until the feed is deleted."""
        identifier = self.feed(feed).id
        return waiting.feed_events(
            self._transport, _path("feeds", feed), lambda: self.feed(feed).id == identifier, after
        )

    def feed_dataset(self, feed: str) -> Dataset:
        """Store the polls that a feed keeps as a data set."""
        return self._request(Dataset, "POST", f"{_path('feeds', feed)}/dataset")

    def delete_feed(self, feed: str) -> None:
        self._transport.send("DELETE", _path("feeds", feed), repeatable=False)

    def _ensure_uploaded(self, data: Dataset | Graph | None) -> str | None:
        if isinstance(data, Dataset) or data is None:
            return data.id if data else None
        return dataset_id(data) or self.upload(data).id

    def _submit(self, path: str, fields: dict[str, Any]) -> Job:
        """The idempotency key makes retries safe: a request that is sent twice creates one job."""
        body = payloads.json_body(fields)
        body["headers"]["Idempotency-Key"] = uuid.uuid4().hex
        return self._request(Job, "POST", path, **body)

    def _request(self, schema: type[_Response], method: str, path: str, **request: Any) -> _Response:
        try:
            return schema.model_validate_json(self._transport.send(method, path, **request).content)
        except ValidationError as error:
            raise self._invalid_response(error) from None

    def _paginate(self, schema: type[answers.Page[Any]], path: str | None) -> Iterator[Any]:
        while path:
            page = self._request(schema, "GET", path)
            yield from page.items
            path = page.next

    def _invalid_response(self, error: Exception) -> LipserveError:
        reason = " ".join(str(error).split())[:120]
        return LipserveError(f"The answer from {self.url} is not lipserve's ({reason}). Check the address.")


def _input_request(
    model: ModelName,
    data: Any,
    dataset: Dataset | str | None,
    graph_files: Mapping[str, "Table | None"],
    reader: ReaderOptions | None,
    options: Mapping[str, Any],
) -> payloads.Request:
    fields = {"model": _id(model), "dataset": dataset and _id(dataset), **options}
    if dataset is None and (stored := dataset_id(data)):
        fields["dataset"] = stored
        data = None
    return prediction_request(fields, data, graph_files, reader or {})


def _topology(outages: Sequence[str] | None) -> dict[str, str]:
    return {} if outages is None else {"outages": outages if isinstance(outages, str) else payloads.as_json(outages)}


def _id(resource: str | Dataset | Job | Model | TrainingResult) -> str:
    if isinstance(resource, str):
        return resource
    if not isinstance(resource, Dataset | Job | Model | TrainingResult):
        raise InputError(f"A {type(resource).__name__} names nothing. Give an id or a name as text.")
    return resource.model if isinstance(resource, TrainingResult) else resource.id


def _path(collection: str, resource: str | Dataset | Job | Model | TrainingResult) -> str:
    """The URL path of a resource. A name with a slash, or of dots only, is refused: it would reach another route."""
    if not (name := _id(resource)).strip(".") or "/" in name:
        raise InputError(f"{name!r} is not an id or a name. Give one without a slash, as it is listed.")
    return f"/{collection}/{quote(name, safe=':', errors='replace')}"


def dataset_id(data: object) -> str | None:
    """The id or the name, if `data` refers to a stored data set."""
    return _id(data) if isinstance(data, Dataset) or (isinstance(data, str) and is_dataset_reference(data)) else None
