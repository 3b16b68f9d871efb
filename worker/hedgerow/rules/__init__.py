"""The learning rules, the losses and the intervals. `learner.py` shows how they fit together."""
