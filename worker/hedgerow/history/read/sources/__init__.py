"""Loading a table as `cells.Cells`: a header, and rows that DuckDB can query.

`files.open_cells` is the way in. It unpacks archives, and hands each table to the module for its format:
`delimited` for CSV, `workbooks` for spreadsheets, and `frames` for Parquet, Arrow and data frames.
`folders` joins several tables into one, and `hubs` knows where a forecast hub keeps its own.
"""
