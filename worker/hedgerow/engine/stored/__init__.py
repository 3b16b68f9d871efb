"""How the model becomes records, and comes back from them.

- `changes`: the base class of every stored piece, and the list of pieces that the next commit must write.
- `state`: what a caller uses to store an engine, and to load one.
- `load`: builds a stream from its records, and checks them.
- `scratch`: where large pieces that are seldom read lie, in place of memory.
- `packing`: numbers as few bytes.

The records themselves are in `hedgerow.engine.records`.
"""
