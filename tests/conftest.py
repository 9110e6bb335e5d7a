"""Shared by all tests. It imports nothing that a bare GPU host lacks, so tests/lipcore runs there."""

import os
import shutil
from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)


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
