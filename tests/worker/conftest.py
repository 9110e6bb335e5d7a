import pytest

from tests.servers import running_redis
from worker.folder import Folder
from worker.jobs import JobStore
from worker.settings import Settings


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def settings(redis_url, folder):
    return Settings(redis_url=redis_url, data_dir=folder.root, lease_seconds=1, device="cpu")


@pytest.fixture
def jobs(settings, folder):
    return JobStore(settings, folder)
