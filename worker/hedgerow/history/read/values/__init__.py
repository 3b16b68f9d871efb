"""Parsing cells into arrays, with one entry for each row of the table.

`rows.read_rows` is the way in. A column has far fewer distinct texts than rows, so names and times are parsed in Python
once for each text, and numpy spreads the results over the rows. Numbers are parsed by DuckDB.
"""
