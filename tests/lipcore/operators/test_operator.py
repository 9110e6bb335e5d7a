import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from lipcore import read_graph
from lipcore.operators import overlaps
from lipcore.operators.cache import operator_for
from lipcore.operators.row_products import row_products
from lipcore.operators.sparse import Normalisation
from tests.oracle import dense_operator
from tests.samples import GRAPH_KINDS, random_graph


@pytest.fixture(params=GRAPH_KINDS)
def document(request):
    return random_graph(np.random.default_rng(GRAPH_KINDS.index(request.param)), request.param)


@pytest.fixture(params=[(name, loops) for name in ("sym", "mean", "sum") for loops in (True, False)], ids=str)
def pair(request, document):
    aggregation, self_loops = request.param
    operator = operator_for(read_graph(document).edges, Normalisation(aggregation, 1 if self_loops else None))
    return operator, dense_operator(document, aggregation, self_loops)


def test_the_product_and_its_gradient_match_the_dense_matrix(pair):
    operator, dense = pair
    signal, weights = torch.randn(2, len(dense), 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    product = operator.product(torch.device("cpu"), torch.float64)(signal.requires_grad_())
    product.backward(weights)
    np.testing.assert_allclose(product.detach(), dense @ signal.detach().numpy(), atol=1e-12)
    np.testing.assert_allclose(signal.grad, dense.T @ weights.numpy(), atol=1e-12)


def test_the_norm_is_an_upper_bound_and_close(pair):
    operator, dense = pair
    true = np.linalg.norm(dense, 2)
    assert true * (1 - 1e-14) <= operator.norm <= (1 if operator.aggregation == "sym" else true * (1 + 1e-5))


def test_row_products_are_exact_within_the_budget_and_upper_bounds_past_it(pair):
    operator, dense = pair
    hops = (0, 2, 3, 5)
    nodes = np.arange(len(dense))
    powers = np.stack([np.linalg.matrix_power(dense, hop) for hop in hops])
    weights = np.eye(16).reshape(16, 4, 4)
    true = np.einsum("kvu,lvu,ckl->vc", powers, powers, weights)
    tables = [
        row_products(operator.matrix, hops, norm=operator.norm, roundings=operator.roundings, budget=budget)
        for budget in (0, 1e5, 1e9)
    ]
    assert tables[0].exact.shape[1] == 1
    for table in tables:
        assert (table.quadratic(nodes, weights) >= true).all()
    np.testing.assert_allclose(tables[-1].quadratic(nodes, weights), true, rtol=1e-9, atol=1e-50)


@pytest.mark.parametrize("dense_speed", [0, 12, 1e9], ids=["sparse", "mixed", "dense"])
@pytest.mark.parametrize("hops", [(1,), (3,), (0, 1, 2, 3), (0, 2, 5)], ids=str)
def test_each_way_to_form_the_rows_gives_the_dense_products(hops, dense_speed, monkeypatch):
    small = {"_BLOCK_ENTRIES": 0, "_DENSE_SOURCES": 2, "_STAGED_FROM": 0, "_DENSE_SPEED": dense_speed}
    for name, value in small.items():
        monkeypatch.setattr(overlaps, name, value)
    random = np.random.default_rng(0)
    edges = [[a, b, 1 + (a * b) % 5] for a, b in (40 * random.random((70, 2)) ** 2).astype(int).tolist()]
    document = {"x": [[0]] * 41, "edges": edges}
    for aggregation, sources in (("sym", None), ("sym", np.arange(0, 41, 3)), ("mean", None)):
        table = operator_for(read_graph(document).edges, Normalisation(aggregation, None))
        table = row_products(table.matrix, hops, norm=9, roundings=99, sources=sources, symmetric=table.symmetric)
        dense = dense_operator(document, aggregation, False)
        powers = np.stack([np.linalg.matrix_power(dense, hop) for hop in hops])
        powers = powers if sources is None else powers[..., sources]
        true = np.einsum("kvu,lvu->vkl", powers, powers)
        assert (table.exact >= true).all()
        np.testing.assert_allclose(table.exact, true, rtol=1e-9, atol=1e-50)


def test_a_slow_power_iteration_still_gives_an_upper_bound():
    nodes = 3000
    path = read_graph({"x": np.zeros((nodes, 1)), "edge_index": np.stack([np.arange(nodes - 1), np.arange(1, nodes)])})
    true = 2 * np.cos(np.pi / (nodes + 1))
    assert true <= operator_for(path.edges, Normalisation("sum", None)).norm < 2.000001


@pytest.mark.parametrize("other", [{"edges": [[0, 2, 1]]}, {"edges": [[0, 1, 2]]}, {"directed": True}])
def test_a_graph_with_the_same_counts_shares_no_operator(other):
    base = {"x": [[0]] * 3, "edges": [[0, 1, 1]]}
    for document in (base, base | other):
        operator = operator_for(read_graph(document).edges, Normalisation("sum", None))
        assert (operator.matrix.toarray() == dense_operator(document, "sum", False)).all()


def test_a_cached_table_does_not_wait_for_another():
    operator = operator_for(read_graph({"x": [[0], [1]], "edges": [[0, 1]]}).edges, Normalisation("sym", 1))
    table = operator.row_products((1,))
    with ThreadPoolExecutor(1) as pool, operator._table_locks.setdefault((2,), threading.Lock()):
        assert pool.submit(operator.row_products, (1,)).result(timeout=10) is table
