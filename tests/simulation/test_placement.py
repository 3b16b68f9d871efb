"""Events with no key may land on any partition, and a stream cannot know that until the first has gone astray."""

from itertools import product

import msgspec

from hedgerow.events.envelope import home_of
from hedgerow.events.types import Advice, Outcome
from hedgerow.ports import Output, Topic
from hedgerow.service.embedded import Embedded
from hedgerow.storage.redis_copy import read_learners
from tests.driver import report_on_record
from tests.simulation.scheduler import Scheduler

EVENTS = [
    event
    for target in range(2)
    for event in (Advice("s", target, {"a": 1.0}), Advice("s", target, {"b": 2.0}), Outcome("s", target, 1.5))
]


def learner_after(placed):
    """Each event comes with its partition and its key."""
    embedded = Embedded(partitions=2, clock=(clock := Scheduler()))
    for stamp, (event, place, key) in placed:
        topic = Topic.ADVICE if isinstance(event, Advice) else Topic.OUTCOMES
        embedded.cluster.produce([Output(topic, place, key, msgspec.json.encode(event))], clock.now_ms() + stamp)
    for _ in range(100):
        embedded.worker.turn()
    embedded.catch_up()
    [learner] = map(report_on_record, read_learners(embedded.store, "s"))
    return learner


def test_a_new_stream_with_no_keys_is_scored_with_all_its_advice_wherever_its_events_land():
    for places in product(range(2), repeat=len(EVENTS)):
        learner = learner_after(enumerate(zip(EVENTS, places, [None] * len(EVENTS), strict=True)))
        assert [expert.rounds for expert in learner.experts.values()] == [2, 2], places


def test_an_expert_that_stops_keying_is_waited_for_although_it_has_only_landed_at_home():
    home, placed = home_of("s", 2), []
    for target in range(6):
        place, key = {3: (home, None), 4: (1 - home, None)}.get(target, (home, b"s"))
        placed.append((Advice("s", target, {"a": 1.0}), home, b"s"))
        placed += [(Advice("s", target, {"b": 2.0}), place, key), (Outcome("s", target, 1.5), home, b"s")]
    assert [expert.rounds for expert in learner_after(enumerate(placed)).experts.values()] == [6, 6]
