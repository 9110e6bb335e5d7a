import numpy as np
import pytest

from lipcore import InputError, Options, fit, predict
from tests.samples import roads

ROADS = roads()


@pytest.fixture(scope="module")
def model():
    return fit(ROADS, Options(lipschitz_bound=1, epochs=30))


def test_nodes_pick_rows_by_position_or_id(model):
    whole = predict(model, ROADS)
    part = predict(model, ROADS, nodes=["s9", 2, 2])
    assert part.node_ids == ("s9", "s2", "s2")
    assert (part.scores == whole.scores[[9, 2, 2]]).all()
    np.testing.assert_allclose(part.radius, whole.radius[[9, 2, 2]], rtol=1e-12)
    assert predict(model, ROADS, nodes=[]).scores.shape == (0, 2)


@pytest.mark.parametrize("node", [120, -1, "nowhere", True, 1.5, None])
def test_an_unknown_node_is_refused(model, node):
    with pytest.raises(InputError, match=r"nodes\[1\]"):
        predict(model, ROADS, nodes=[0, node])


def test_columns_are_matched_by_name(model):
    swapped = ROADS | {"x": np.array(ROADS["x"])[:, ::-1], "feature_names": ROADS["feature_names"][::-1]}
    assert (predict(model, swapped).scores == predict(model, ROADS).scores).all()
    with pytest.raises(InputError, match="speed_mph"):
        predict(model, ROADS | {"feature_names": ["speed_kmh", "occupancy_percent"]})


def test_snapshots_get_a_leading_axis(model):
    later = np.array(ROADS["x"]) + 1
    both = predict(model, ROADS | {"x": np.stack([ROADS["x"], later]), "y": None})
    assert both.predictions.shape == (2, 120)
    assert (both.radius[1] == predict(model, ROADS | {"x": later}).radius).all()


def test_the_wrong_number_of_features_is_refused(model):
    with pytest.raises(InputError, match="3 features, but the model expects 2"):
        predict(model, {"x": [[1, 2, 3]], "edges": []})
