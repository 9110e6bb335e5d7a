"""GCN-SVD (Entezari et al., "All You Need Is Low (Rank): Defending Against Adversarial Attacks on Graphs").

The graph is replaced by a low-rank approximation, which `lipcore.operators.low_rank` builds from `svd_rank`.
"""

from typing import Any, ClassVar

from lipcore.defences.base import Defence
from lipcore.graph.graph import Graph
from lipcore.models.cost import Cost, CostModel
from lipcore.operators.neighbourhood import Neighbourhood

_DENSE_SVD_NODES = 600
"""Up to this size, `low_rank` takes a dense decomposition."""


class LowRankCost(CostModel):
    def _rank(self, graph: Graph | Neighbourhood) -> int:
        return min(self.options.svd_rank or 0, graph.nodes)

    def _entries(self, graph: Graph | Neighbourhood) -> int:
        return 2 * graph.nodes * self._rank(graph)

    def operator(self, graph: Graph) -> Cost:
        rank = self._rank(graph)
        memory = 64 * graph.nodes * rank + 32 * min(graph.nodes, _DENSE_SVD_NODES) ** 2
        work = 20 * rank * (2 * len(graph.edges) + graph.nodes + graph.nodes * rank)
        return super().operator(graph) + Cost(memory, work)


class LowRank(Defence):
    cost_model = LowRankCost
    own_options = ("svd_rank",)
    requires: ClassVar = {"lipschitz_bound": ("auto", None), "aggregation": ("sym",), "use_edge_weights": (True, None)}
    exports_to_pyg = False

    def default_strength(self, deviation: float) -> dict[str, Any]:
        return {"svd_rank": 50}
