"""Deciding which columns and rows of a table hold what.

`columns` gives each column a role, from the header and the user's options. `bounds` tells a model's quantiles from
its forecast, and `wording` says when two names are the same. `inferred` supplies the roles that no header names.
`margins` drops the rows that hold no data, such as units and footers. `hub` adds what is particular to forecast hubs.
"""
