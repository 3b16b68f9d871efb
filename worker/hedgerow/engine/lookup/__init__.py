"""Answering questions about streams.

A worker's state is in its memory, and everyone else reads the copy in Redis. So a look-up works on records, which it
asks for by key through a `Read` function. It reads few of them, however large the stream is.

- `queries`: `forecasts` and `explain`.
- `search`: finds the records that hold a range of targets.
- `index`: the stored list of open rounds, which makes that possible without a scan.
- `answers`: the types that users get.

The rest is for callers that have the engine at hand.

- `view`: questions about one stream.
- `summary`: how one learner is doing, for reports and metrics.
"""
