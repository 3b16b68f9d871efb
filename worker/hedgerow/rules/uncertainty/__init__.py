"""How far the outcome may be from a rule's number: intervals, and the probability of passing a threshold.

Both work around any rule, and learn from its errors alone.
"""
