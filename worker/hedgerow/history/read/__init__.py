"""Reading a history: a file, a folder or a data frame becomes a `model.History`.

`reader.read_history` takes these steps in turn:

1. `sources` loads the table into DuckDB as cells, whatever its format. No cell has a meaning yet.
2. `layout` decides what each column means, and drops the rows that hold no data.
3. `values` parses the cells into arrays of names, numbers and times, with one entry for each row.
4. `timing` decides when each forecast was made, so that none can see its own outcome. `gates` helps it.
5. `outcomes` collects the outcomes and their revisions, from the same rows or from another source.
6. `reader` sorts the rows into rounds.

`instalments` and `curves` use the same steps for a part of a history, and for a table that is sent as one event.

No step guesses. Where a file can be read in two ways, a `HistoryError` names the line and the option that decides.
"""
