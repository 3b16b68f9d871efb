"""How a corrected outcome is learned as if it had been right from the start.

A rule cannot unlearn. So each track keeps a *journal*: its last settled rounds, in the order in which it learned them,
with snapshots of the learner along the way. To learn a correction, the track goes back to the snapshot before that
round and takes every later step again. That is *relearning*. It publishes nothing.

A rule learns from what it predicted, and outcomes may come long after their predictions. So each round notes the
journal's *position* when it was predicted, and relearning predicts it again at that same position.

A *memo* is what the rule needs in order to learn from a prediction. Relearning replaces `Round.memo`. It never touches
the round's `Publication`, which is what readers saw.

- `corrections`: judges a second outcome for a target, and edits the kept rounds.
- `journal`: one track's pages. It adds to them, finds a round in them, and lets old ones go.
- `page`: 16 kept rounds, packed into bytes.
- `relearn`: takes the steps again.
"""
