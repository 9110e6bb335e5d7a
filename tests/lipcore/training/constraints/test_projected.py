import numpy as np
import pytest
import torch

from lipcore import Options, read_graph
from lipcore.training.loop import new_weights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training
from tests.samples import communities


@pytest.mark.parametrize("architecture", ["gcn", "sage"])
def test_the_gradient_along_the_constraint_matches_autograd(architecture):
    plan = plan_training(read_graph(communities()), Options(architecture=architecture, hidden=[5, 4]))
    weights = new_weights(Objective(plan, torch.device("cpu")), hyperparameters_for(plan, "signed"))
    weights.constrain(None)
    weights.constrain(1.01 * weights.bound())

    def gradient(along):
        layers = weights.network().layers
        matrix = torch.diag(torch.tensor(1 / plan.inputs.spread, dtype=torch.float32))
        for layer in layers:
            matrix = sum(w.abs() for w in layer.weights.values()) @ matrix
        envelope = torch.linalg.matrix_norm(matrix, 2)
        factor = envelope.detach() / envelope if along else 1
        loss = -sum((factor * w).square().sum() for w in layers[-1].weights.values()) + weights.flat[:9].sum()
        return torch.autograd.grad(loss, weights.flat)[0]

    expected = gradient(along=True)
    weights.flat.grad = gradient(along=False)
    assert not torch.allclose(expected, weights.flat.grad, atol=1e-2)
    weights.step(torch.optim.SGD([weights.flat], lr=0))
    np.testing.assert_allclose(weights.flat.grad, expected, atol=1e-4)
