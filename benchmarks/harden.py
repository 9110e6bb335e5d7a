"""An ordinary PyG GCN, from import to a certificate that is checked with no torch, and back to PyG."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

import lipcore
from benchmarks.common import parser, print_header, print_row, start
from benchmarks.stack import running_stack
from lipclient import checker
from lipcore.certification.certifier import certifier_for
from lipcore.certification.robustness.radius import radii
from lipcore.certification.rounding.float_error import FloatError
from lipcore.models.storage import from_bytes
from lipcore.networks.base import CPU

EPOCHS = 200
HARDEN: dict[str, Any] = {"lipschitz_bound": 10, "input_scale": "standard"}


def usual_training(module: torch.nn.Module, x: torch.Tensor, edges: torch.Tensor, y: torch.Tensor, rows: Any) -> None:
    optimiser = torch.optim.Adam(module.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(x, edges)[rows], y[rows]).backward()
        optimiser.step()
    module.eval()


def rounding_cost(model: lipcore.Model, graph: lipcore.Graph) -> float:
    """The share by which the allowance for the served floats shrinks the median radius."""
    proof = certifier_for(model, graph).evaluate(graph.x, CPU).proof
    rows = np.arange(graph.nodes)
    zero = np.zeros(graph.nodes)
    assert proof is not None
    ideal = type(proof.outputs)(proof.outputs.values, FloatError(zero, zero), proof.outputs.find_inputs)
    real, bare = (np.median(radii(proof.network, proof.operator, one, rows)) for one in (proof.outputs, ideal))
    return float(1 - real / bare)


def verify_seconds(certificate: bytes, weights: bytes, folder: Path) -> float:
    """`-I -S` leaves Python with its standard library alone."""
    (folder / "certificate").write_bytes(certificate)
    (folder / "weights").write_bytes(weights)
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-I", "-S", checker.__file__, "certificate", "weights"],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - began


@torch.no_grad()
def _outputs(module: torch.nn.Module, x: torch.Tensor, edges: torch.Tensor) -> Any:
    return module(x, edges).numpy()


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--layers", type=int, default=2)
    command.add_argument("--width", type=int, default=64)
    path = start(arguments := command.parse_args())
    arrays = np.load(path)
    graph = lipcore.read_graph(path)
    x = torch.tensor(arrays["x"]).float()
    y = torch.tensor(arrays["y"]).long()
    edges = to_undirected(torch.tensor(graph.edges.index).long())
    parts = lipcore.split_of(lipcore.fit(graph, lipcore.Options(lipschitz_bound=None, epochs=0)), graph)
    torch.manual_seed(0)
    module = GCN(x.shape[1], arguments.width, arguments.layers, int(y.max()) + 1, dropout=0.5, cached=True)
    usual_training(module, x, edges, y, parts["train"])
    titles = "Test accuracy", "Bound", "Median radius", "Lost to rounding", "Largest gap to PyG", "Check, s"
    print_header("Model", "Validation accuracy", *titles)
    with tempfile.TemporaryDirectory() as folder, running_stack(Path(folder, "data")) as stack:
        http = stack.http
        dataset = http.post("/datasets", content=path.read_bytes()).raise_for_status().json()["id"]
        fields = {"description": json.dumps({"model": "GCN"}), "dataset": dataset, "name": "Imported"}
        weights = safetensors.torch.save(module.state_dict())
        http.post("/models", files={"weights": weights}, data=fields).raise_for_status()
        job = http.post("/train", json={"init": "Imported", "name": "Hardened", **HARDEN}).raise_for_status().json()
        stack.finished(job["id"], seconds=3600)
        for name in ("Imported", "Hardened"):
            answer = http.post("/predict", json={"model": name}).raise_for_status().json()
            weights = http.get(f"/models/{name}/weights").content
            right = np.array(answer["predictions"]) == y.numpy()
            model = from_bytes(weights)
            certificate = http.get(f"/certificate/{name}?format=dsse").content
            theirs = _outputs(module if name == "Imported" else lipcore.to_pyg(model), x, edges)
            accuracies = (f"{100 * right[parts[part]].mean():.1f}" for part in ("validation", "test"))
            sizes = (f"{figure:.3g}" for figure in (answer["lipschitz_bound"], np.median(answer["radius"])))
            errors = (f"{figure:.0e}" for figure in (rounding_cost(model, graph), abs(theirs - answer["scores"]).max()))
            print_row([name, *accuracies, *sizes, *errors, f"{verify_seconds(certificate, weights, Path(folder)):.1f}"])


if __name__ == "__main__":
    main()
