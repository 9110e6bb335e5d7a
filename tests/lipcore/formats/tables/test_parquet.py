import io

import numpy as np
import pandas as pd
import pytest

from lipcore.errors import TooLargeError
from tests.files import EDGES, LONG, MATRIX, WIDE, parquet, read, refusal


def frame(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def test_parquet_gives_what_csv_gives():
    wide = frame(WIDE.replace("41.5", ""), parse_dates=["time"])
    expected = read(series=WIDE.replace("41.5", ""), edges=EDGES).hash
    for series in (wide, wide.set_index("time"), wide.set_index("time").rename_axis(None).astype("float32")):
        assert read(series=parquet(series), edges=parquet(frame(EDGES))).hash == expected
    assert read(series=parquet(wide), edges=parquet(frame(MATRIX, index_col=0))).hash == expected
    long = frame(LONG, dtype={"sensor": "category"}).sample(frac=1, random_state=0)
    assert read(series=parquet(long, row_group_size=2), target="state").hash == read(series=LONG, target="state").hash


def test_float_ids_and_zones():
    times = pd.date_range("2024-10-27 02:00+02:00", periods=2, freq="h").tz_convert("Europe/Paris")
    graph = read(series=parquet(pd.DataFrame({"time": times, "sensor": 773869.0, "speed": [1, 2]})))
    assert graph.node_ids == ("773869",)
    assert graph.timestamps == ("2024-10-27T02:00:00+02:00", "2024-10-27T02:00:00+01:00")


def test_faults_are_named():
    content = parquet(pd.DataFrame({"a": [1, np.inf]}))
    refusal("row 2, column 'a'", "finite", series=content)
    refusal("not a whole Parquet file", series=content[:-20])
    refusal("'a'", "lists", series=parquet(pd.DataFrame({"a": [[1, 2]]})))


@pytest.mark.parametrize("column", [np.zeros(500_000), pd.Categorical(["x" * 50_000] * 5000)], ids=["rows", "text"])
def test_a_small_file_cannot_fill_the_memory(column):
    content = parquet(pd.DataFrame({"a": column}))
    assert len(content) < 20_000
    assert isinstance(refusal("once unpacked", series=content, limit=10**6), TooLargeError)
