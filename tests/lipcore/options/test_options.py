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
        ({"architecture": "sage", "weights": "orthogonal"}, "gcn"),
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
