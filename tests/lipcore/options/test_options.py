from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from lipcore import InputError, Options


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"lipshitz_bound": 3}, "Did you mean 'lipschitz_bound'"),
        *(({"lipschitz_bound": bad}, "lipschitz_bound is") for bad in (0, -1, float("nan"), True, "10", 10**400)),
        ({"hidden": [16, 0]}, "hidden is"),
        ({"hidden": 16}, "a list"),
        ({"epochs": 2.5}, "whole number"),
        ({"architecture": "gcn", "hops": [1]}, "poly"),
        ({"architecture": "poly", "hops": [1, 1]}, "different"),
        ({"architecture": "equilibrium", "weights": "orthogonal"}, "cannot use it"),
        ({"architecture": "equilibrium", "activation": "maxmin"}, "maxmin"),
        ({"architecture": "equilibrium", "adversarial_epsilon": 1}, "cannot use it"),
        ({"defence": "smoothing", "adversarial_epsilon": 1}, 'for defence "adversarial"'),
        ({"activation": "maxmin", "lipschitz_bound": 3}, "orthogonal"),
        ({"activation": "maxmin", "weights": "orthogonal", "hidden": [3]}, "even"),
        ({"weights": "orthogonal", "hidden": [3]}, "even"),
        ({"input_scale": [1, 0]}, "input_scale"),
        ({"architecture": "poly", "hops": [128], "hidden": [2] * 4}, "640 hops"),
    ],
)
def test_a_bad_option_is_named(values, words):
    with pytest.raises(InputError, match=words):
        Options.from_mapping(values)


def test_equal_options_compare_equal():
    assert Options(hidden=[8.0], lipschitz_bound=3) == Options(hidden=(8,), lipschitz_bound=3.0)


def test_numpy_values_become_plain_python():
    options = Options(hidden=np.array([8.0, 4.0]), epochs=np.int64(3), trusted_features=np.array(["a"]))
    assert repr(options) == repr(Options(hidden=(8, 4), epochs=3, trusted_features=("a",)))
    assert hash(replace(options, seed=0)) == hash(options)


@pytest.mark.parametrize("value", [np.True_, np.array(1), Decimal(1), b"1"])
def test_what_only_converts_to_a_number_is_refused(value):
    with pytest.raises(InputError, match="must be a whole number from 0 to 1000000, or null"):
        Options(epochs=value)
