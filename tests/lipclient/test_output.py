import csv
import io
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import get_args

import numpy as np
import pytest

from lipclient.commands.flags import parse
from lipclient.commands.output import as_csv, format_number, table
from lipclient.commands.remote import with_flag_names
from lipclient.options import AttackOptions, Question, Tolerance, TrainOptions


@pytest.mark.parametrize(
    ("declared", "name", "text", "value"),
    [
        (TrainOptions, "lipschitz_bound", "2", 2.0),
        (TrainOptions, "lipschitz_bound", "auto", "auto"),
        (TrainOptions, "lipschitz_bound", "none", None),
        (TrainOptions, "hidden", "8", [8]),
        (TrainOptions, "hidden", "8, 4", [8, 4]),
        (TrainOptions, "hidden", "", []),
        (TrainOptions, "hidden", "[]", []),
        (TrainOptions, "name", "2024", "2024"),
        (TrainOptions, "input_scale", "1,0.5", [1, 0.5]),
        (TrainOptions, "trusted_features", "0,flow", [0, "flow"]),
        (AttackOptions, "nodes", "all", "all"),
        (AttackOptions, "target_class", "true", True),
        (Question, "nodes", '007,7,a:b,"Ring, east"', ["007", 7, "a:b", "Ring, east"]),
        (Question, "snapshot", "2024-03-01T08:05", "2024-03-01T08:05"),
        (Question, "snapshot", "-1", -1),
        (Tolerance, "absolute", "2,null", [2, None]),
        (Tolerance, "absolute", "speed [mph]=2,flow=30", {"speed [mph]": 2, "flow": 30}),
        (Tolerance, "faulty_range", "-5,80", [-5, 80]),
        (Tolerance, "faulty_range", "0:80,1:2", [[0, 80], [1, 2]]),
        (Tolerance, "faulty_range", "speed=0:80", {"speed": [0, 80]}),
    ],
)
def test_a_flags_text_becomes_its_value(declared, name, text, value):
    assert parse(text, get_args(declared.__annotations__[name])[0]) == value


@pytest.mark.parametrize("text", ["2,5,x", "nan", "1e999", "[1,", "a=", ","])
def test_text_that_fits_no_type_is_refused(text):
    with pytest.raises(ValueError, match=re.escape(text)):
        parse(text, float | Sequence[float])


def test_a_table_rounds_toward_the_safe_side():
    random = np.random.default_rng(0)
    for value in (random.normal(size=500) * 10.0 ** random.integers(-30, 30, 500)).tolist():
        for low, high in (("lower", "upper"), ("radius", "lipschitz_bound"), ("certified_accuracy", "certified_rmse")):
            down, up = (Fraction(cell) for cell in table({low: [value], high: [value]}).split()[2:])
            assert down <= Fraction(value) <= up and up - down <= abs(value) / 9000
    assert [format_number(value) for value in (2.0, 61.97149, 1e-9, 3.4e38)] == ["2.0", "61.971", "1e-9", "3.4e+38"]


def test_text_stays_text():
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1"]
    plain = ["a;=1", 'say "a", then\nb', "007"]
    text = as_csv({"=name": [*names, *plain], "value": [-1.5] * 10})
    rows = list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))
    assert rows == [["'=name", "value"], *([f"'{name}", -1.5] for name in names), *([one, -1.5] for one in plain)]
    assert table({"node": ["\x1b[2J\u202eé\n"]}) == "node\n\\x1b[2J\\u202eé\\n\n"


def test_the_servers_remedies_are_spelt_as_flags():
    assert with_flag_names("If 0 is dead, set missing_value=0.") == "If 0 is dead, set --missing-value 0."
    assert with_flag_names("Or set series_header=false.") == "Or set --no-series-header."
    assert with_flag_names("If not, set day_first.") == "If not, set --day-first or --no-day-first."
    assert with_flag_names("Set tolerance.faulty_range or tolerance.absolute.") == "Set --faulty-range or --tolerance."
    assert with_flag_names("The column 'id_column' of node_ids.") == "The column 'id_column' of node_ids."
