import pytest

from tests.files import network, read, refusal, said


def column(*values):
    return "a,b\n" + "".join(f"{value},{40 + row}.5\n" for row, value in enumerate(values))


@pytest.mark.parametrize(
    ("values", "markers"),
    [
        ((55, -1, 255, -1), [-1, 255]),
        ((5, -3, -999, 4), [-999]),
        ((500, 1900, 9999), [9999]),
        ((65535, 65535), [65535]),
        ((3, -99.9, 1), [-99.9]),
    ],
)
def test_likely_markers_are_named_and_kept(values, markers):
    graph = read(series=column(*values))
    assert said(graph, "likely markers", *(f"missing_value={marker}" for marker in markers))
    assert graph.x[:, 0, 0].tolist() == pytest.approx(values)
    graph = read(series=column(*values), missing_value=markers)
    assert graph.missing[:, 0, 0].tolist() == [value in markers for value in values] and not said(graph, "likely")


@pytest.mark.parametrize("values", [(120, 255, 300), (3, -1, -4), (900, 999, 850)])
def test_a_reading_among_the_others_is_no_marker(values):
    assert not said(read(series=column(*values)), "marker")


def test_one_text_is_one_marker():
    graph = read(series="a;b;c\n-99,9;-99;9\n", missing_value="-99,9", series_header=True)
    assert graph.missing.ravel().tolist() == [True, False, False]
    assert said(read(series=column(1, 2), missing_value=[1, "off"]), "No reading", "'off'")


def test_a_result_of_a_power_flow_among_the_inputs():
    series = "time,bus,p_mw,vm_pu,va_degree\n1,4,2.5,1.02,0\n1,9,-2.5,0.98,-1.5\n"
    assert said(read(series=series, target="vm_pu"), "['va_degree']", "results of a power flow")
    for options in ({"target": "vm_pu,va_degree"}, {"target": "vm_pu", "ignore": "va_degree"}, {}):
        assert not said(read(series=series, **options), "power flow")


def test_a_grid_given_as_a_table_is_told_where_it_goes():
    refusal("pandapower network", "as grid", series=network(bus={0: {"vn_kv": 20}}))
    refusal("MATPOWER case", "as grid", series=column(1), edges="% Made up\nfunction mpc = tiny\n")
