"""After a promotion, the next prediction finds the model's tables built."""

from benchmarks.stack import wait_for
from lipcore.operators import sparse
from service.prediction import warming
from tests.samples import communities
from tests.servers import work_on


def test_no_table_is_built_while_a_caller_waits(alone, monkeypatch):
    client = alone()

    def train(nodes, **naming):
        request = {"graph": communities(nodes=nodes), "name": "pages", "lipschitz_bound": 2, "epochs": 1, **naming}
        job = work_on(client, client.post("/train", json=request))
        return client.get(f"/jobs/{job}").json()["result"]["model"]

    def tables_built_by_a_prediction():
        built.clear()
        assert client.post("/predict", json={"model": "pages"}).json()["radius"]
        return len(built)

    built = []
    build = sparse.row_products
    monkeypatch.setattr(sparse, "row_products", lambda *given, **named: built.append(1) or build(*given, **named))
    train(30)
    assert tables_built_by_a_prediction() > 0
    train(33)
    client.post("/models/pages:2/promote").raise_for_status()
    assert tables_built_by_a_prediction() == 0
    third = train(36, promote=True)
    wait_for(lambda: third in dict(warming._served).values())
    assert tables_built_by_a_prediction() == 0
