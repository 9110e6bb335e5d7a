"""Readers of tables. A file is first parsed into a `Table` of text, and then interpreted.

Parsing:

    delimited.py      CSV, with pyarrow; dialect.py guesses its separator and its title rows
    parquet.py        Parquet, within size limits; parquet_pages.py reads its page sizes
    table.py          `Table`, whose errors name the row and the column
    text_arrays.py    the pyarrow arrays in which a table keeps its cells
    stacking.py       the tables of several files as one

Cells and columns:

    cells.py          whether a cell is blank, a number, a time or text
    numbers.py        numbers, with a decimal point or comma
    times.py          dates and times; time_parts.py joins those in several cells, and zones.py reads their zones
    values.py         feature and label columns
    coordinates.py    latitude and longitude columns
    distances.py      distances as weights
    duplicates.py     rows with the same key

Which column is which:

    id_columns.py     the node ids, by those that the other files use
    edge_columns.py   the source, the target and the value of an edge, by the node ids
    time_columns.py   the time

Kinds of table:

    series.py         a time series; layout.py decides whether it is wide or long
    nodes.py          one row per node
    edges.py          edges, from edge_list.py or adjacency.py
    limits.py         operating limits per node
"""
