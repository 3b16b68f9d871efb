"""Events with no key may land on any partition, and a stream cannot know that until the first has gone astray."""

from itertools import product

import msgspec

from hedgerow.engine.events import Advice, Outcome
from hedgerow.engine.report import report
from hedgerow.runtime.memory import Embedded
from hedgerow.runtime.ports import Output, Topic
from hedgerow.runtime.stored import read_learners
from tests.simulation.scheduler import Scheduler

EVENTS = [
    event
    for target in range(2)
    for event in (Advice("s", target, {"a": 1.0}), Advice("s", target, {"b": 2.0}), Outcome("s", target, 1.5))
]


def test_a_new_stream_with_no_keys_is_scored_with_all_its_advice_wherever_its_events_land():
    for places in product(range(2), repeat=len(EVENTS)):
        embedded = Embedded(partitions=2, clock=(clock := Scheduler()))
        for stamp, (event, place) in enumerate(zip(EVENTS, places, strict=True), clock.now_ms()):
            topic = Topic.ADVICE if isinstance(event, Advice) else Topic.OUTCOMES
            embedded.cluster.produce([Output(topic, place, None, msgspec.json.encode(event))], stamp)
        for _ in range(100):
            embedded.worker.turn()
        embedded.catch_up()
        [learner] = map(report, read_learners(embedded.store, "s"))
        assert [expert.rounds for expert in learner.experts.values()] == [2, 2], places
