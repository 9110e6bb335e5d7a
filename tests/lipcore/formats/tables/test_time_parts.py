"""Times that stand in several cells, periods, and zones."""

import pytest

from tests.files import read, refusal, said

EDGES = "from,to\na,b\n"


def wide(header, *times):
    return f"{header},a,b\n" + "".join(f"{time},6{row},4{row}\n" for row, time in enumerate(times))


@pytest.mark.parametrize(
    "cells",
    [
        ("Datum,Stunde", "30.04.2024,23", "30.04.2024,24", "01.05.2024,1"),
        ("Date,Hour", "30 Apr 2024,23", "30 Apr 2024,24", "1 May 2024,1"),
        ("Report Date,Ends", "45412,23:00", "45413,00:00", "45413,01:00"),
        ("Date,Time", "4/30/2024,11:00\u202fPM", "5/1/2024,12:00\u202fAM", "5/1/2024,1:00\u202fAM"),
        ("hour,day", "23,20240430", "0,20240501", "1,20240501"),
        ("Datum,Std", "240430,23", "240430,24", "240501,01"),
        ("Date,Trading period", "4/30/2024,23", "4/30/2024,24", "5/1/2024,1"),
        ("Date,Hour Ending", "2024-04-30,23:00", "2024-04-30,24:00", "2024-05-01,01:00"),
        ("date,time", "2024-04-30,2300", "2024-05-01,0000", "2024-05-01,0100"),
        ("Year,Month,Day,Hour,Minute", "2024,4,30,23,0", "2024,5,1,0,0", "2024,5,1,1,0"),
        ("Day,Ends", "30/04/2024 00:00:00,23:00:00", "01/05/2024 00:00:00,00:00:00", "01/05/2024 00:00:00,01:00:00"),
        ("Date,Time", "4/30/2024 12:00 AM,11:00 PM", "5/1/2024 12:00 AM,12:00 AM", "5/1/2024 12:00 AM,1:00 AM"),
        ("Date,Time", "2024-04-30,1899-12-30 23:00", "2024-05-01,1899-12-30 00:00", "2024-05-01,1899-12-30 01:00"),
        ("Date,Hour", "2024-04-30,23:00-24:00", "2024-05-01,00:00-01:00", "2024-05-01,01:00-02:00"),
        ("Date,Hour", "2024-04-30,23:00 - 00:00", "2024-05-01,00:00 - 01:00", "2024-05-01,01:00 - 02:00"),
        ("MTU", "30.04.2024 23:00 - 01.05.2024 00:00", "01.05.2024 00:00 - 01:00", "01.05.2024 01:00 - 02:00"),
    ],
    ids=lambda cells: cells[1],
)
def test_three_hours_around_midnight(cells):
    graph = read(series=wide(*cells), edges=EDGES)
    assert graph.timestamps == ("2024-04-30T23:00:00", "2024-05-01T00:00:00", "2024-05-01T01:00:00")
    assert graph.x[..., 0].tolist() == [[60, 40], [61, 41], [62, 42]]


def test_a_long_table_with_hours():
    rows = [f"{site};30.04.2024;{hour};{site + hour}\n" for site in (7001, 7002) for hour in (23, 24)]
    graph = read(series="Zst;Datum;Stunde;Kfz\n" + "".join(rows))
    assert graph.x[..., 0].tolist() == [[7024, 7025], [7025, 7026]] and said(graph, "'Datum' with column 'Stunde'")


def test_the_zone_of_a_date_at_midnight_is_kept():
    graph = read(series=wide("Date,Time", "2024-04-30T00:00:00Z,07:14", "2024-04-30T00:00:00Z,07:29"))
    assert graph.timestamps == ("2024-04-30T07:14:00+00:00", "2024-04-30T07:29:00+00:00")


@pytest.mark.parametrize(
    ("series", "features"),
    [
        ("date,site,hour,peak\n" + "".join(f"2024-04-0{day},a,{day + 6},5\n" for day in (1, 2, 3)), ("hour", "peak")),
        ("time,site,hour,flow\n2024-04-01 00:00,a,0,5\n2024-04-01 00:00,b,0,6\n", ("hour", "flow")),
        ("time,site,date,hour\n1711929600,a,20240401,0\n1711933200,a,20240401,1\n", ("date", "hour")),
        ("ts,site,year,month,day\n1711929600,a,2024,4,1\n1711933200,a,2024,4,1\n", ("year", "month", "day")),
    ],
)
def test_parts_of_a_time_are_features_where_the_time_is_whole_without_them(series, features):
    assert read(series=series).feature_names == features


@pytest.mark.parametrize(("cell", "shown"), [("25", "'25'"), ("", "empty")])
def test_what_is_not_an_hour_is_named(cell, shown):
    series = wide("date,hour", "2024-10-27,24", f"2024-10-27,{cell}")
    refusal(f"row 3, column 'hour' is {shown}", series=series, time_column="date,hour")


def test_a_day_that_does_not_exist_is_named():
    refusal("row 3", "'2024-04-31 1:00'", series=wide("year,month,day,hour", "2024,4,30,1", "2024,4,31,1"))


@pytest.mark.parametrize(
    "cells",
    [
        ("time", "2024-10-27 02:30 CEST", "2024-10-27 02:30 CET"),
        ("Zeit", "27.10.2024 02:30 (MESZ)", "27.10.2024 02:30 (MEZ)"),
        ("time", "Sun Oct 27 02:30:00 CEST 2024", "Sun Oct 27 02:30:00 CET 2024"),
        ("time", "2024-10-27 02:30 GMT+2", "2024-10-27 02:30 GMT+1"),
        ("time", "27 Oct 2024 02:30 UTC+02:00", "27 Oct 2024 02:30 UTC+01:00"),
        ("date,time", "2024-10-27,02:30 CEST", "2024-10-27,02:30 CET"),
        ("time,zone", "2024-10-27 02:30,CEST", "2024-10-27 02:30,CET"),
        ("MTU", "27/10/2024 02:30 - 27/10/2024 02:45 (CEST)", "27/10/2024 02:30 (CET) - 27/10/2024 02:45 (CET)"),
    ],
    ids=lambda cells: cells[1],
)
def test_a_zone_tells_apart_the_hour_that_repeats(cells):
    graph = read(series=wide(*cells), edges=EDGES)
    assert graph.timestamps == ("2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00")


def test_an_abbreviation_with_several_meanings_needs_the_zone():
    series = wide("time", "2024-11-03 01:30 CDT", "2024-11-03 01:30 CST")
    refusal("row 3", "CST", "time_zone", series=series)
    assert read(series=series, time_zone="America/Chicago").timestamps[1] == "2024-11-03T01:30:00-06:00"


def test_offsets_are_not_taken_for_the_ends_of_periods():
    graph = read(series=wide("time", "2024-11-03 04:00-05:00", "2024-11-03 05:00-05:00"))
    assert graph.timestamps == ("2024-11-03T04:00:00-05:00", "2024-11-03T05:00:00-05:00")
