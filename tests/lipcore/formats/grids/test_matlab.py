"""The arithmetic in a MATPOWER case. The expected values follow MATLAB's rules."""

import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lipcore
from lipcore import InputError
from lipcore.formats.grids.matlab import read_constants
from lipcore.powerflow.newton import solve
from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology
from tests.files import CASE, read, refusal, weights

TABLE = "t = [1 2 3; 4 5 6];\n"

FEEDER = """function mpc = lane
mpc.baseMVA = 15/3;
mpc.bus = [
    1 3 0   0 0 0 1 1 0 10*sqrt(3)/sqrt(3) 1 1.1 0.9;
    2 1 500 0 0 0 1 1 0 10                 1 1.1 0.9;  % kVA
];
mpc.gen = [1 0 0 50/3 -50/3 1 100 1];
mpc.branch = [1 2 3 4 0 0 0 0 0 0 1];  % ohms
[PQ, PV, REF, NONE, BUS_I, BUS_TYPE, PD, QD, GS, BS, BUS_AREA, VM, ...
    VA, BASE_KV] = idx_bus;
[~, ~, R X] = idx_brch();
volts = mpc.bus(1, BASE_KV) * 1e3;
mpc.branch(:, [R X]) = mpc.branch(:, [R, X]) / (volts^2 / (mpc.baseMVA * 1e6));
pf = 0.8;
mpc.bus(:, QD) = mpc.bus(:, PD) / 1e3 * sin(acos(pf));
mpc.bus(:, PD) = mpc.bus(:, PD) / 1e3 * pf;
"""


def value_of(source):
    return [row for _, row in read_constants(f"{TABLE}{source}")["x"].rows("x")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_feeder_in_ohms_and_kva(newline):
    graph = read(grid=FEEDER.replace("\n", newline))
    assert weights(graph) == pytest.approx({("1", "2"): 20 / 5})
    assert graph.x[1, :2].tolist() == pytest.approx([-0.4, -0.3])
    assert graph.case.buses[0].min_q_mvar == pytest.approx(-50 / 3)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - 8 / 4 / 2", [[6]]),
        ("[-2^2, 2^3^2, 2^-1, -2 * -3, ~0 + 1, 1 - 2 - 3]", [[-4, 64, 0.5, 6, 2, -4]]),
        ("[1 -2, 1 - 2, 1-2, (1 -2), 1- 2 +3]", [[1, -2, -1, -1, -1, -1, 3]]),
        ("[pi (2) sqrt(9 -5) t(1, 3 -1)]", [[math.pi, 2, 2, 2]]),
        ("[1 ...\n -1/2\n 3, 4;] * 2", [[2, -1], [6, 8]]),
        ("1./[2 4] + 2.^[1 2] .* [1 0]", [[2.5, 0.25]]),
        ("[1:3, 6:-2:3, 2:1, 1 + 1:2 + 1]", [[1, 2, 3, 6, 4, 2, 3]]),
        ("t(end, [1 end]) + t(1, end - 1)", [[6, 8]]),
        ("t(t(:, 1) > 2 & 1 | 0, :)", [[4, 5, 6]]),
        ("t ./ t(:, 1)", [[1, 2, 3], [1, 1.25, 1.5]]),
        ("[t(:, 1) [7; 8]; zeros(1, size(t, 1))]", [[1, 7], [4, 8], [0, 0]]),
        ("[t; 7 8 9]", [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("find(isinf([1 Inf -1/0]))", [[2, 3]]),
        ("(1 < 2) + (2 <= 2) - (1 == 2)", [[2]]),
    ],
)
def test_expressions(expression, expected):
    assert value_of(f"mpc.x = {expression};") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("mpc.x = t; mpc.x(:, 2) = 0; mpc.x(1, :) = t(2, :)", [[4, 5, 6], [4, 0, 6]]),
        ("mpc.x = t; mpc.x(:, [1 3]) = mpc.x(:, [3 1]); t(1, 1) = 9", [[3, 2, 1], [6, 5, 4]]),
        ("mpc.x = t; mpc.x(:, 1) = [7 8]; mpc.x(1, :) = []", [[8, 5, 6]]),
        ("v = [5 6 7]; v(end) = v(1); mpc.x = [v(2:end) v(end, 1)]", [[6, 5, 5]]),
        ("a = 2; mpc.x = [a 2*a]; a = 3", [[2, 4]]),
        ("define_constants; mpc.x = [BASE_KV ANGMIN PF MU_PMAX APF NCOST]", [[10, 12, 14, 22, 21, 4]]),
        ("[a b c d e f g h i j k l] = idx_brch; mpc.x = [k l]", [[11, 14]]),
        ("if 1, mpc.x = 1; else mpc.x = 2; end, mpc.x = mpc.x + 10", [[11]]),
        ("if 0\n if 1, t(end) = f(); else end\nelseif t > 0\n mpc.x = 2\nelse\n mpc.x = 3\nend", [[2]]),
        ("if t > 1\n mpc.x = 1\nelse\n if 1\n mpc.x = 2;\n return\n end\nend\nmpc.x = 3", [[2]]),
        ("mpc.names = ['a'; 'b']; mpc.other = [f(1)]; mpc.x = 1", [[1]]),
    ],
)
def test_statements(source, expected):
    assert value_of(source) == expected


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("system('ls')", "is not an assignment"),
        ("x = eval('1')", "calls 'eval'"),
        ("for i = 1:3, x = i; end", "is not an assignment"),
        ("if 0, while 1, end, end", "has a branch with 'while'"),
        ("if 0, x = 1", "never ends"),
        ("if 1, x = 1", "never ends"),
        ("if 0, x = a'; end; y = b'; end", "transpose"),
        ("[a, b] = size(mpc.bus)", "calls 'size'"),
        ("mpc.bus(:, PD) = 0", "uses 'PD'"),
        ("mpc.bus(:, 14) = 0", "column 14, where there are 13"),
        ("mpc.bus(0.5, 1) = 0", "column 0.5"),
        ("mpc.bus(3) = 0", "by row and column"),
        ("mpc.bus(:, 3) = []", "whole rows"),
        ("mpc.bus(:, 3) = [1 2]", "1×2 matrix into 4×1"),
        ("mpc.bus(:, 3) /= 2", "unexpected '/'"),
        ("x = mpc.bus * mpc.bus", "operation of matrices"),
        ("x = 1 / mpc.bus", "operation of matrices"),
        ("x = mpc.bus + mpc.gen", "4×13 matrix with a 3×10"),
        ("x = mpc.bus'", "transpose"),
        ("x = acos(1.2)", "not a real number"),
        ("x = (-8)^(1/3)", "not a real number"),
        ("x = 2 * 3i", "unexpected 'i'"),
        ("x = " + "(" * 500, "too deeply"),
        ("mpc.gen(1, 2) = 0; mpc.gen = [1 2i]", "unexpected 'i'"),
    ],
)
def test_any_other_statement_is_refused_with_its_line(statement, words):
    refusal("line 24", words, grid=f"{CASE}{statement};\n")


def test_a_row_keeps_its_line_through_arithmetic():
    refusal("line 8", "inf as its Pd", grid=CASE + "mpc.bus(1, :) = [];\nmpc.bus(2, 3) = 1/0;\n")
    refusal("line 8", "12 values", grid=CASE.replace("45 15", "45") + "mpc.bus(:, 3) = 0;\n")


@pytest.mark.parametrize(
    "source",
    [
        "x = 1:1e15;",
        "x = zeros(1e9, 0);",
        "x = ones(9000, 1) + ones(1, 9000);",
        "x = t(ones(1, 9000), ones(1, 9000));",
        "x = [1 2];" + "x = [x x];" * 40,
        "x = 1:9000;" + "x = x + 1;" * 1000,
    ],
)
def test_work_is_bounded(source):
    with pytest.raises(InputError, match="computes far more"):
        value_of(source)


PIECES = "t mpc.x = = ( ) [ ] : , ; \n + - * .* / ^ ~ < & 0 1 2 1e400 NaN end if else find( size( zeros( ' [] idx_bus"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["mpc.x = ", "mpc.x = t(", "mpc.x = [", "t(", "if ", ""]),
    st.lists(st.sampled_from([*PIECES.split(" "), " "]), max_size=8),
)
def test_any_text_is_read_or_refused(start, pieces):
    with contextlib.suppress(InputError):
        for name, constant in read_constants(TABLE + start + "".join(pieces)).items():
            assert all(isinstance(cell, float) for _, row in constant.rows(name) for cell in row)


def test_case33bw_has_its_published_losses_and_lowest_voltage(real_data):
    graph = lipcore.read_files(grid=real_data / "matpower/case33bw.m")
    topology = Topology(PowerSystem(graph.case))
    voltages = solve(topology, graph.x[:, :3].astype(float))
    assert 1e3 * topology.flows(voltages)[:, ::2].sum() == pytest.approx(202.7, abs=0.05)
    assert voltages[:, 0].min() == pytest.approx(0.913, abs=5e-4)
