"""Totals and periods. Both are *derived* streams, whose rounds are made from the rounds of their *parts*.

A total's parts are other streams at the same target. A period's parts are one stream at several targets. Only the
*recipe* knows the difference.

    a part's prediction ─┐                                                    ┌─> advice from the expert `parts`
                         ├─> news ─> (the inbox) ─> the target's gathering ───┤
    a part's outcome ────┘                          has heard from all parts  └─> an outcome

From there on, a derived stream is like any other: `Lifecycle` predicts, settles and corrects its rounds. Nothing
travels back to the parts. News leaves in the commit that stores what it tells of, so each piece counts once.

- `recipes`: which streams are derived, and from what. `calendar` finds a period's steps.
- `post`: turns a part's predictions and outcomes into news.
- `deriver`: what happens when news arrives. Start here.
- `assembly`: the state that a derived stream has beyond a plain one's. It holds the `gathering` of each target, the
  `shares` by which a total's parts are made to add up, and a `queue` of its own events that are ahead of its parts.
"""
