import pytest

from tests.servers import running_redis
from worker.config.settings import Settings
from worker.jobs.store import JobStore
from worker.storage.folder import DataFolder


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def folder(tmp_path):
    return DataFolder(tmp_path)


@pytest.fixture
def settings(redis_url, folder):
    return Settings(redis_url=redis_url, data_dir=folder.root, lease_seconds=1, device="cpu")


@pytest.fixture
def jobs(settings, folder):
    return JobStore(settings, folder)
