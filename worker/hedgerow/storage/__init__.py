"""State at rest: how it is written, and how it is read back.

A partition's state lives in its worker's memory, as records that the engine defines. It is stored twice:

- The `changelog` in Kafka is the truth. A commit's changes go there in the same transaction as its predictions and
  input offsets. The offsets carry a *checkpoint*, which names the changelog's last segment.
- Redis has a copy, which is quick to load and to look into. The `mirror` writes it shortly after each commit, and
  never before. The copy's *position* names the segment that it has reached. It may be lost at any time.

To `restore` a partition is to load Redis's copy, and apply the segments between its position and the checkpoint.
Look-ups read the copy alone, through `redis_copy`, and `freshness` tells them how old it is.

Rounds that can no longer change leave the state for the `history` topic, in the same transaction.

`encoding` turns records into bytes. `formats` turns the bytes of any release back into today's records.
"""
