"""A diverging training ends in a sound model, or in an error with a remedy."""

import math

import pytest

from lipcore import Options, TrainingError, certify, fit
from lipcore.numerics.adam import Adam
from tests.lipcore.stops import MemoryCheckpoints
from tests.lipcore.training.trainers import GRAPH, QUICK_OPTIONS, TRAINERS

REMEDY = r"at epoch \d+\. Lower learning_rate"


@pytest.fixture
def corrupt_gradients(monkeypatch):
    """`spoil(value)` makes every later gradient that value."""
    step = Adam.step

    def start(value):
        def corrupted_step(optimiser):
            for parameter in optimiser.groups[0].parameters:
                parameter.grad.fill_(value)
            step(optimiser)

        monkeypatch.setattr(Adam, "step", corrupted_step)

    return start


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_trainer_states_a_divergence(trainer, value, corrupt_gradients):
    graph, options = TRAINERS[trainer]
    with pytest.raises(TrainingError, match=r"at epoch [12]\. Lower learning_rate"):
        fit(
            graph,
            Options(**QUICK_OPTIONS | options),
            progress=lambda report: report.epoch == 1 and corrupt_gradients(value),
        )


def test_a_divergence_late_in_a_sweep_is_stated_again_from_its_checkpoint(corrupt_gradients):
    options = Options(**QUICK_OPTIONS | {"lipschitz_bound": "auto"})
    checkpoints = MemoryCheckpoints()
    with pytest.raises(TrainingError, match=REMEDY) as first:
        fit(
            GRAPH,
            options,
            checkpoints=checkpoints,
            progress=lambda report: "bound" in report.stage and corrupt_gradients(math.nan),
        )
    with pytest.raises(TrainingError) as second:
        fit(GRAPH, options, checkpoints=checkpoints)
    assert str(second.value) == str(first.value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_projection_that_overflows_is_no_crash(activation):
    options = Options(activation=activation, hidden=[64] * 64, learning_rate=10, epochs=3, lipschitz_bound=1)
    try:
        outcome = fit(GRAPH, options)
    except TrainingError as error:
        outcome = error
    if isinstance(outcome, TrainingError):
        assert "Lower learning_rate" in str(outcome)
    else:
        assert all(tensor.isfinite().all() for tensor in outcome.network.tensors)
        assert certify(outcome).lipschitz_bound <= 1
