"""Readers of CSV and Parquet tables. A file is first parsed into a `Table` of text, and then interpreted.

Parsing:

    delimited.py      CSV: the separator, title rows and ragged rows
    parquet.py        Parquet, within size limits
    parquet_pages.py  the page sizes of a Parquet file
    table.py          `Table`, whose errors name the row and the column

Cells and columns:

    cells.py          whether a cell is blank, a number, a time or text
    numbers.py        numbers, with a decimal point or comma
    times.py          dates and times
    values.py         feature and label columns
    coordinates.py    latitude and longitude columns
    duplicates.py     rows with the same key

Kinds of table:

    series.py         a time series, wide or long; layout.py finds its header, time column and id column
    nodes.py          one row per node
    edges.py          edges, from edge_list.py or adjacency.py
    limits.py         operating limits per node
"""
