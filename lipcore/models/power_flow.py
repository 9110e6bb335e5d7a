"""What sets a `power_flow` model apart: its fixed columns, and the grid that its file holds."""

from typing import Annotated

import numpy as np
from pydantic import Field

from lipcore.cache import memoize
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Ints
from lipcore.graph.edges import read_edges
from lipcore.graph.graph import Edges, Graph
from lipcore.graph.nodes import reordered
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats
from lipcore.options.constraints import items
from lipcore.options.validation import Validator
from lipcore.powerflow.case import SCHEDULE, Case
from lipcore.powerflow.case_changes import changes_between
from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology

BUS_TYPES = ("is_pq", "is_pv", "is_slack")
FEATURES = (*SCHEDULE, *BUS_TYPES)
TARGETS = ("vm_pu", "va_degree")

BranchIds = Annotated[tuple[Annotated[str, Field(title='a branch\'s id as text, such as "17"')], ...], items()]
_OUTAGES = Validator(BranchIds)
_MAX_NAMED = 5


def is_power_flow(model: Model) -> bool:
    return model.options.task == "power_flow"


def refuse_power_flow(model: Model, refusal: str) -> None:
    """`refusal` completes "A power_flow model ...", and ends with the remedy."""
    if is_power_flow(model):
        raise InputError(f"A power_flow model {refusal}")


def require_power_flow(model: Model, what: str) -> None:
    if not is_power_flow(model):
        raise InputError(
            f'{what} needs a power_flow model, but this one has the task "{model.options.task}". Train one on a data '
            "set that is a grid file alone."
        )


def read_outages(outages: object) -> tuple[str, ...]:
    checked: tuple[str, ...] = _OUTAGES.check("outages", () if outages is None else outages)
    return checked


def system_of(model: Model) -> PowerSystem:
    """The equations of the model's own case."""
    case = model.case
    assert case is not None
    return memoize(model, "power system", lambda: PowerSystem(case))


def edges_of(topology: Topology) -> Edges:
    """The graph of a topology, weighted by the admittances of the branches that are in service."""
    index, weight = topology.edges()
    listed = {"edge_index": index, "edge_weight": weight}
    return read_edges(listed, nodes=len(topology.system.bus_ids), node_ids=None, warnings=[])


def as_features(system: PowerSystem, x: Floats) -> Floats:
    """From readings [..., N, 3] to the network's [..., N, 6]. What the equations do not read is as in the case."""
    bus_types = np.broadcast_to(system.bus_types, x.shape)
    return np.concatenate([np.where(system.reads, x, system.schedule), bus_types], axis=-1)


def bus_positions(whole: Graph, sent: Graph) -> Ints:
    if sent.node_ids is None:
        if sent.nodes != whole.nodes:
            raise InputError(
                f"x has {sent.nodes} rows and no ids, but the grid has {whole.nodes} buses. Send a row for each bus in "
                "the case's order, or name the buses with node_ids or a column bus."
            )
        return whole.positions
    if unknown := [bus for bus in sent.node_ids if bus not in whole.position_of]:
        raise InputError(
            f"The readings name the bus(es) {show(unknown)}, which the model's case lacks or has out of service. Its "
            f"buses are {show(list(whole.node_ids or ()))}. Correct the ids, or remove those rows."
        )
    return np.array([whole.position_of[bus] for bus in sent.node_ids], np.int64)


def schedule_graph(model: Model) -> Graph:
    """The intact grid at the case's own schedule."""

    def make() -> Graph:
        system = system_of(model)
        x = np.concatenate([system.schedule, system.bus_types], axis=1)
        edges = edges_of(Topology(system, outages=()))
        return Graph(x, edges, node_ids=system.bus_ids, feature_names=FEATURES, case=model.case)

    return memoize(model, "schedule graph", make)


def check_same_grid(model: Model, graph: Graph) -> list[str]:
    """Refuses a graph that is not the model's grid. Only its schedule may differ. Returns warnings."""
    return _check_edges(model, graph) if graph.case is None else _check_case(model, graph.case)


def _check_case(model: Model, case: Case) -> list[str]:
    assert model.case is not None
    if case.hash == model.case.hash:
        return []
    changes = changes_between(model.case, case)
    if differences := [*changes.outages, *changes.network, *changes.limits]:
        more = f"; and {len(differences) - _MAX_NAMED} more" if len(differences) > _MAX_NAMED else ""
        remedy = "List a branch that is out in outages, and send the readings without the grid. " * bool(
            changes.outages
        )
        raise InputError(
            f"The grid differs from the model's case: {'; '.join(differences[:_MAX_NAMED])}{more}. {remedy}For any "
            "other change, train a model on this grid."
        )
    return ["Only the schedule is taken from this grid. Branch ids, limits and proofs are those of the model's case."]


def _check_edges(model: Model, graph: Graph) -> list[str]:
    whole = schedule_graph(model)
    buses = bus_positions(whole, graph)
    edges = reordered(graph, buses).edges if graph.nodes == whole.nodes else None
    same_pairs = edges is not None and np.array_equal(edges.index, whole.edges.index)
    if edges is None or not same_pairs or not np.allclose(edges.weight, whole.edges.weight, rtol=1e-5):
        raise InputError(
            "The graph's edges or their weights differ from those of the model's case. Send the readings as x with no "
            "edges, and list the branches that are out in outages."
        )
    return []
