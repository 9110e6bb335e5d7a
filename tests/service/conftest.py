from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from service.app import create_app
from tests.grids import QUICK, case_file
from tests.samples import roads
from tests.servers import running_redis, train
from worker.config.settings import Settings


@pytest.fixture(scope="session")
def http(stack):
    return stack.http


@pytest.fixture(scope="session")
def dataset(http):
    return http.post("/datasets", json=roads()).json()["id"]


@pytest.fixture(scope="session")
def trained(stack, dataset):
    return train(stack, name="roads", dataset=dataset, lipschitz_bound=5, input_scale="standard", epochs=150)


@pytest.fixture(scope="session")
def grid(stack, http):
    """The name of a `power_flow` model."""
    dataset = http.post("/datasets", files={"grid": case_file()}).json()["id"]
    return train(stack, name="grid", dataset=dataset, **QUICK)["name"]


@pytest.fixture
def alone(tmp_path):
    """Starts an API in this process, with a Redis and a data folder of its own, and no worker."""
    with running_redis(tmp_path) as url, ExitStack() as started:
        yield lambda **settings: started.enter_context(
            TestClient(create_app(Settings(**{"data_dir": tmp_path / "data", "redis_url": url} | settings)))
        )
