"""Small requests that were asked before, kept with all that does not depend on the readings."""

import asyncio
from collections.abc import Hashable

from lipcore import Graph
from lipcore.cache import Section
from lipcore.inference.predict import run_prediction, run_predictions
from lipcore.inference.request import PredictionRequest
from lipcore.inference.result import Prediction
from lipcore.networks.base import CPU
from worker.storage.datasets import Datasets

_KEPT = 64
_BATCH_ENTRIES = 2**17
"""In the widest layer, so that a batch stays in the processor's cache."""


class PreparedRequest:
    def __init__(self, graph: Graph, request: PredictionRequest) -> None:
        """Of the stored graph, it keeps neither the history nor the labels."""
        self.graph = Graph(
            request.matched.graph.x,
            graph.edges,
            graph_index=graph.graph_index,
            node_ids=graph.node_ids,
            feature_names=graph.feature_names,
            reordered_from=graph.reordered_from,
            case=graph.case,
        )
        self.request = request
        self._most = max(_BATCH_ENTRIES // (graph.nodes * request.matched.model.network.widest), 1)
        self._waiting: list[tuple[PredictionRequest, asyncio.Future[Prediction | None]]] = []

    async def answer(self, request: PredictionRequest) -> Prediction:
        """On the event loop, in one batch with those that arrive in the same turn of it. None waits for another."""
        if request.can_share_a_batch:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._answer_waiting)
            future: asyncio.Future[Prediction | None] = loop.create_future()
            self._waiting.append((request, future))
            if (prediction := await future) is not None:
                return prediction
        return run_prediction(request, CPU)

    def _answer_waiting(self) -> None:
        batch = self._waiting[: self._most]
        self._waiting = self._waiting[self._most :]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._answer_waiting)
        results: list[Prediction | None]
        try:
            results = [*run_predictions([request for request, _ in batch], CPU)]
        except Exception:  # Each is then answered alone, so that only the one at fault gets the error.
            results = [None] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if not future.cancelled():
                future.set_result(result)


class PreparedRequests:
    """Cache of prepared prediction requests. It holds no answers.

    A key is a team's `Models`, the ids of the model and of the data set, and a description of the request.
    """

    def __init__(self) -> None:
        self._kept: Section[PreparedRequest] = Section(_KEPT)

    def find(self, key: Hashable) -> PreparedRequest | None:
        return self._kept.find(key)

    def keep(self, key: Hashable, standing: PreparedRequest) -> None:
        self._kept.put(key, standing)

    def forget_deleted(self) -> bool:
        """Drop those whose model or data set is no longer stored, and say whether there were any."""
        keys = self._kept.keys()
        deleted = [key for key in keys if not (key[0].has(key[1]) and Datasets(key[0].folder).has(key[2]))]
        self._kept.discard(*deleted)
        return bool(deleted)

    def clear(self) -> None:
        self._kept.discard(*self._kept.keys())
