"""How forecasts are combined, and what is learned from an outcome. Nothing here knows of streams, events or storage.

A policy's `Settings` make a `Method`, which starts and loads `Learner`s. A learner serves one stream at one horizon:

    memo = learner.predict(panel)        # The panel holds the forecasts of the experts who are awake.
    learner.learn(panel, memo, outcome)  # Perhaps many rounds later.

Predicting never changes a learner. The memo holds the prediction, and whatever learning from it will need.

    settings.py    what a user can say
    method.py      a rule bound to its settings
    learner.py     one stream's state: a ledger, a rule, intervals and thresholds
    base/          what every rule is built from
    classic/       the rules of the literature, one in each file
    auto/          the default rule
    uncertainty/   intervals and threshold probabilities, around any rule's number
"""
