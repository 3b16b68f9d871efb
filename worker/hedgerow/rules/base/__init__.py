"""What every rule is built from.

A `Rule` reads a `Panel` of forecasts, and writes a `Memo`. Once the outcome is known, a `Loss` scores the panel, the
`Ledger` adds up the scores, and the rule learns. `Tuning` is the policy in the form that they all read. Whatever is
stored lists its fields once, for the visitors in `fields.py`.
"""
