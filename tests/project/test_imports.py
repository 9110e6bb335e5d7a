import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.samples import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PRODUCT = ("lipcore", "worker", "service", "lipclient")
DEVELOPMENT = ("benchmarks", "examples", "tests", "tools")


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("lipcore", {"torch_geometric", "pandas", "pyarrow", "redis", "worker"}),
        ("service.app", {"pandas", "pyarrow"}),
        ("lipclient.cli", {"torch", "lipcore", "worker", "service", "numpy", "httpx", "pydantic", "rich"}),
        ("service.commands.app", {"torch", "lipcore", "worker", "numpy", "httpx", "pydantic", "rich"}),
        ("lipclient.client", {"torch", "lipcore", "worker", "service", "pandas"}),
        ("lipclient.dsse", {"torch", "numpy", "lipcore"}),
        ("service.launcher.stack", {"torch", "fastapi"}),
        ("worker.app", {"torch"}),
    ],
)
def test_an_import_loads_only_what_it_needs(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert module in loaded.split() and not absent & set(loaded.split())


def test_a_command_of_the_client_does_not_load_the_commands_of_the_servers():
    script = "from lipclient.cli import app; app(['train', '--help'], standalone_mode=False)"
    output = subprocess.check_output([sys.executable, "-c", f"import sys; {script}; print(*sys.modules)"], text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "lipclient.cli" in loaded and "service" not in loaded


def imports(path):
    """The top-level name of each absolute import in a file, those inside functions included."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(("folders", "extras"), [(PRODUCT, ["cuda", "pyg"]), (DEVELOPMENT, ["dev"])])
def test_every_third_party_import_is_declared(folders, extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    # cuda-bindings is not installed beside a CPU build of PyTorch.
    providers = packages_distributions() | {"cuda": ["cuda-bindings"]}
    own = {*sys.stdlib_module_names, *PRODUCT, *folders}
    undeclared = {
        name: str(path.relative_to(ROOT))
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for name in imports(path)
        if name not in own and not declared & set(map(canonicalize_name, providers.get(name, [name])))
    }
    assert undeclared == {}
