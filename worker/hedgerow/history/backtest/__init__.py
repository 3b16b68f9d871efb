"""A backtest: run the worker's engine over a history, and say how well it did.

1. `feed` gives the history's events to an engine in the order in which they happened. `feeder`, its compiled inner
   loop, records each prediction. The result is a `run.Run`: flat arrays with a row for each round of the history.
   `derived` first gives the history the rounds of its totals and periods.
2. `panel` lines up one learner's scored rounds: each one's outcome, prediction and forecasts. A *learner* is one
   stream at one horizon, and a round is *scored* if it has both a prediction and an outcome.
3. `scores` sets each rival against the combination. Experts skip rounds, so a `Score` always holds two losses over the
   same rounds: the rival's and the combination's. `losses` has the formulas, and `hindsight` finds the best fixed mix.
4. `summary` puts into sentences whatever should temper trust in those scores. `suspects` looks for faults in the
   forecasts, and `delay` asks whether the gain would survive a day's delay.
5. `worth` runs the history again without each expert, and `output` writes the predictions and the weights as tables.

`wording` decides how figures, times and horizons are written, in the terminal and in the report alike.
"""
