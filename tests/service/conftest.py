import pytest

from benchmarks.stack import running_stack
from tests.samples import roads
from tests.servers import train


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Real Redis, a real worker and the API, shared by the tests that leave them running."""
    settings = {"LIPSERVE_MAX_BODY_BYTES": "60000000", "LIPSERVE_LEASE_SECONDS": "3"}
    with running_stack(tmp_path_factory.mktemp("stack"), environment=settings) as running:
        yield running


@pytest.fixture(scope="session")
def http(stack):
    return stack.http


@pytest.fixture(scope="session")
def dataset(http):
    return http.post("/datasets", json=roads()).json()["id"]


@pytest.fixture(scope="session")
def trained(stack, dataset):
    return train(stack, name="roads", dataset=dataset, lipschitz_bound=5, input_scale="standard", epochs=150)
