"""Shared by all tests. It imports nothing that a bare GPU host lacks, so tests/lipcore runs there."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from worker.loading import long_lived

torch.set_num_threads(1)

SHORT_FOLDERS = ("lipcore", "lipcore/formats", "lipcore/pyg", "lipcore/models", "lipcore/graph", "worker")
"""Their files run last and in this order, so that the processes of a parallel run end together."""


def pytest_collection_modifyitems(items):
    folders = [Path(__file__).parent / name for name in SHORT_FOLDERS]
    ranks = {
        path: max((rank for rank, folder in enumerate(folders) if path.is_relative_to(folder)), default=-1)
        for path in {item.path for item in items}
    }
    items.sort(key=lambda item: ranks[item.path])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with long_lived():
        return (yield)


def _unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LIPSERVE_TEST_DATA")
    if not folder or not Path(folder, "facebook.npz").exists():
        pytest.skip("LIPSERVE_TEST_DATA does not name the folder of real data sets.")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    """Finds a program on the PATH. Its absence skips the test, or fails it in CI."""
    return lambda name: shutil.which(name) or _unavailable(f"{name} is not installed.")


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Real Redis, a real worker and the API, shared by the tests that leave them running."""
    from benchmarks.stack import running_stack

    settings = {"LIPSERVE_MAX_BODY_BYTES": "60000000", "LIPSERVE_LEASE_SECONDS": "5"}
    settings["LIPSERVE_CHECKPOINT_SECONDS"] = "0.5"
    with running_stack(tmp_path_factory.mktemp("stack"), environment=settings) as running:
        yield running
