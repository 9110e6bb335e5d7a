"""Checks of an estimated cost against the limits in the settings. Jobs and predictions share them."""

from lipcore.graph.caps import Cap
from lipcore.models.cost import Cost, CostModel
from worker.config.limits import Limits

_SMALLER_MODEL = "Use fewer or narrower hidden layers, fewer outputs or shorter hops"


def cap(limits: Limits, name: str) -> Cap:
    """The limit with this name. Its error message names the LIPSERVE_* variable that raises it."""
    return Cap(getattr(limits, name), f"LIPSERVE_{name.upper()}")


def check_cost(cost: Cost, what: str, remedy: str, limits: Limits) -> None:
    """Refuse work that is too much for the API's process. `what` is the subject of the error message."""
    cap(limits, "max_memory_bytes").check(cost.memory, what + " takes about {} bytes of memory", remedy)
    cap(limits, "max_operations").check(cost.operations, what + " takes about {} operations", remedy)


def check_model(costs: CostModel, limits: Limits) -> None:
    """Refuse a model that is too large to store, or to certify. The API proves its bound whenever it loads it."""
    remedy = _SMALLER_MODEL + (", or set per_node to false" if costs.own_nodes else "")
    cap(limits, "max_model_bytes").check(costs.stored_bytes, "The model takes {} bytes", remedy)
    check_cost(costs.bounds(), "Proving the bound of this model", _SMALLER_MODEL, limits)
