"""A quick way through the engine for the usual event, since a Python call costs as much as learning from an expert.

It takes plain numbers from known experts, in time and in order, for a stream in which nothing unusual is under way. It
leaves every other event, untouched, to `Engine.advise` or `Engine.settle`, which define what an event does. A property
test holds the two ways to the same records and predictions.
"""

from hedgerow.engine.express.advice import advise
from hedgerow.engine.express.outcomes import settle

__all__ = ["advise", "settle"]
