"""What a deployment or a combiner really did: its past rounds, as a history file and as a report.

1. `collection` gathers the rounds, still packed, from the streams' state and from the history topic. It keeps them in a
   scratch file, and gives each round once, learner by learner and in the order of their targets.
2. `table` writes them as a history file. A backtest of that file repeats the deployment's predictions.
3. `published` lays out those that were published as if a backtest had made them, and `review` scores that with the
   backtest's own code.
"""
