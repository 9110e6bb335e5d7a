import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("lipcore", {"torch_geometric", "pandas", "pyarrow", "pydantic", "redis", "worker"}),
        ("service.app", {"pandas", "pyarrow"}),
        ("lipclient.cli", {"torch", "lipcore", "worker", "service", "numpy", "httpx", "pydantic", "rich"}),
        ("lipclient.client", {"torch", "lipcore", "worker", "service", "pandas"}),
        ("lipclient.dsse", {"torch", "numpy", "lipcore"}),
        ("service.launcher", {"torch", "fastapi"}),
        ("worker.app", {"torch"}),
    ],
)
def test_an_import_loads_only_what_it_needs(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert module in loaded.split() and not absent & set(loaded.split())
