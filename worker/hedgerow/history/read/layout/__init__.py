"""Deciding which columns and rows of a table hold what.

`columns` gives each column a role, from the header and the user's options. `margins` drops the rows that hold no
data, such as titles and footers. `hub` adds what is particular to forecast hubs.
"""
