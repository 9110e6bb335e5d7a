"""Prepared prediction requests, which the service caches by model, data set and options.

A client that monitors a network sends the same request again and again, with new readings each time. A prepared
request holds all that does not depend on the readings: the operator, the Lipschitz bound and the checked options. It
holds no answers.
"""

import asyncio

import numpy as np

from lipcore import Graph
from lipcore.inference.predict import run_prediction, run_predictions
from lipcore.inference.request import PredictionRequest
from lipcore.inference.result import Prediction
from lipcore.networks.base import CPU

_BATCH_ENTRIES = 2**17
"""The most entries of a batch in the widest layer, so that the batch stays in the processor's cache."""


class PreparedRequest:
    def __init__(self, graph: Graph, request: PredictionRequest) -> None:
        # The stored graph's history and labels are left out, since they may be large.
        self.graph = Graph(
            np.zeros((graph.nodes, graph.features), np.float32),
            graph.edges,
            graph_index=graph.graph_index,
            node_ids=graph.node_ids,
            feature_names=graph.feature_names,
            reordered_from=graph.reordered_from,
            case=graph.case,
        )
        self.request = request
        self._batch_size = max(_BATCH_ENTRIES // (graph.nodes * request.matched.model.network.widest), 1)
        self._waiting: list[tuple[PredictionRequest, asyncio.Future[Prediction | None]]] = []

    async def run(self, request: PredictionRequest) -> Prediction:
        """Run on the event loop, in one batch with the requests of the same loop iteration. None waits for more."""
        if request.can_share_a_batch:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._run_batch)
            future: asyncio.Future[Prediction | None] = loop.create_future()
            self._waiting.append((request, future))
            if (prediction := await future) is not None:
                return prediction
        return run_prediction(request, CPU)

    def _run_batch(self) -> None:
        batch = self._waiting[: self._batch_size]
        self._waiting = self._waiting[self._batch_size :]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._run_batch)
        results: list[Prediction | None]
        try:
            results = [*run_predictions([request for request, _ in batch], CPU)]
        except Exception:  # Each request then runs alone, so that only the one at fault gets the error.
            results = [None] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if not future.cancelled():
                future.set_result(result)
