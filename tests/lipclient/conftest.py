import pytest

from lipclient import Client
from tests.samples import ROOT, roads


@pytest.fixture(scope="session")
def client(stack):
    with Client(str(stack.http.base_url)) as client:
        yield client


@pytest.fixture(scope="session")
def classifier(client):
    return client.train(roads(), name="client-roads", lipschitz_bound=4, input_scale="standard", epochs=60)


@pytest.fixture(scope="session")
def forecaster(client):
    folder = ROOT / "examples/traffic"
    data = client.upload(series=folder / "speeds.csv", edges=folder / "distances.csv", missing_value=0)
    return client.train(data, name="client-highway", lipschitz_bound=2, epochs=3)
