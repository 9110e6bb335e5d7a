from datetime import UTC, datetime

import numpy as np
import pytest

from tests.files import SPEEDS, TIMES, read, refusal, said


def series(times, header="time"):
    return f"{header};a\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times, 1))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d.%m.%y %H:%M"),
        *("%d %b %Y %H:%M", "%B %d, %Y %H:%M", "%d-%b-%Y %H:%M", "%Y%m%dT%H%M%S", "%Y%m%d%H%M"),
    ],
)
def test_spellings_of_a_date(spelling):
    assert read(series=series(datetime.fromisoformat(time).strftime(spelling) for time in TIMES)).timestamps == TIMES


def test_dates_as_spreadsheets_write_them():
    graph = read(series=series(["45363,99305556", "45363,99652778", "45364"]))
    assert graph.timestamps == TIMES and said(graph, "spreadsheet", "time_unit")
    assert read(series=series(["3/12/2024 23:50", "3/12/2024 23:55", "3/13/2024"])).timestamps == TIMES
    apart = ["2024-03-12;23:50", "2024-03-12;23:55", "2024-03-12;24:00"]
    assert read(series=series(apart, "Date;Time")).timestamps == TIMES


@pytest.mark.parametrize("per_second", [1, 10**3, 10**9])
def test_unix_time(per_second):
    moments = [datetime.fromisoformat(time).replace(tzinfo=UTC) for time in TIMES]
    graph = read(series=series(int(moment.timestamp()) * per_second for moment in moments))
    assert graph.timestamps == tuple(moment.isoformat() for moment in moments) and said(graph, "Unix")


def test_a_date_with_two_readings_needs_day_first():
    file = series(["01/03/2024", "02/03/2024"])
    refusal("row 2", "'01/03/2024'", "day_first", series=file)
    assert read(series=file, day_first=True).timestamps[1] == "2024-03-02T00:00:00"
    assert read(series=file, day_first=False).timestamps[1] == "2024-02-03T00:00:00"
    refusal("row 3", "one order", series=series(["13/03/2024", "03/14/2024"]))
    refusal("row 2", "must be a time", series=series(["13/03/2024"]), day_first=False)


@pytest.mark.parametrize("time", ["", "now", "2024-02-30 08:00", "2024-03-14 25:00", "2024-03-14 08:00 CET"])
def test_what_is_not_a_time_is_named(time):
    refusal("row 5, column 'time'", series=series([*TIMES, time]))


def test_rows_are_sorted_and_gaps_stay():
    graph = read(series=series(["2024-03-14", "2024-03-01", "2024-03-02"]))
    assert graph.x.ravel().tolist() == [2, 3, 1]
    assert [time[:10] for time in graph.timestamps] == ["2024-03-01", "2024-03-02", "2024-03-14"]


def test_counts_and_times_of_day_give_only_the_order():
    graph = read(series=series([10, 2, 1, 3], "step"))
    assert graph.x.ravel().tolist() == [3, 2, 4, 1] and graph.timestamps is None and said(graph, "gap", "after 3")
    assert said(read(series=series(["8:00", "8:05"])), "no date")
    refusal("row 3", "no date", series=series(["23:55", "00:00"]))


CLOCK_CHANGE = [f"2024-10-27 {clock}" for clock in ("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")]


def test_the_hour_that_a_clock_change_repeats():
    refusal("row 5", "row 3", "time_zone", "merge_times", series=series(CLOCK_CHANGE))
    graph = read(series=series(CLOCK_CHANGE), time_zone="Europe/Paris")
    assert graph.x.ravel().tolist() == [1, 2, 3, 4, 5, 6]
    assert set(np.diff([datetime.fromisoformat(time).timestamp() for time in graph.timestamps])) == {1800}
    assert read(series=series(CLOCK_CHANGE[::-1]), time_zone="Europe/Paris").x.ravel().tolist() == [6, 5, 4, 3, 2, 1]
    assert read(series=series(graph.timestamps)).hash == graph.hash
    assert read(series=series(CLOCK_CHANGE), merge_times="mean").x.ravel().tolist() == [1, 3, 4, 6]
    assert read(series=series(CLOCK_CHANGE), merge_times="last").x.ravel().tolist() == [1, 4, 5, 6]


def test_a_clock_change_in_a_long_table():
    rows = [f"{time},{sensor},{step}\n" for sensor in "ab" for step, time in enumerate(CLOCK_CHANGE)]
    graph = read(series="time,sensor,v\n" + "".join(rows), time_zone="Europe/Paris")
    assert graph.x[..., 0].T.tolist() == [list(range(6))] * 2


def test_faults_of_zones():
    refusal("row 2", "skip", series=series(["2024-03-31 02:30"]), time_zone="Europe/Paris")
    refusal("time_zone", "not known", series=series(TIMES), time_zone="Europe")
    refusal("row 3", "offset", series=series(["2024-03-01T08:00Z", "2024-03-01T09:00"]))


def test_a_row_sent_twice_counts_once():
    graph = read(series="time,a,b,c\n" + f"{TIMES[0]},61.5,40,30.25\n" * 2)
    assert graph.x[..., 0].tolist() == SPEEDS[:1] and said(graph, "count once")
