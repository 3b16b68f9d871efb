"""However fetches, questions to the broker and pauses interleave, the merge gives events in stamp order."""

from itertools import accumulate
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.adapters.memory.log import Log, Writes
from hedgerow.events.envelope import Envelope
from hedgerow.ports import INPUTS, Fetch, Topic
from hedgerow.service.merge import Merge

NOW_MS = 10**12
HOUR_MS = 3_600_000


class Rig:
    def __init__(self):
        self.logs, self.merge, self.taken, self.misstamped = [Log() for _ in INPUTS], Merge([0, 0, 0]), [], 0

    def produce(self, topic, stamp, commits=None, value=b""):
        transaction = None if commits is None else Writes(commits)
        self.logs[topic].append(stamp, None, value, Envelope("advice", stamp).headers(), transaction)
        if transaction:
            self.logs[topic].mark(transaction)

    def fetch(self, topic, most):
        input_ = self.merge.inputs[topic]
        self.misstamped += input_.add(Fetch((topic, 0), *self.logs[topic].read(input_.reached, most)), NOW_MS)

    def ask(self):
        self.merge.set_ends([log.stable for log in self.logs], NOW_MS)

    def take(self):
        self.merge.begin()
        while incoming := self.merge.take(None):
            self.taken.append((incoming.timestamp, incoming.topic, incoming.value))
        self.merge.end()
        committed = sum(
            message.offset() < offset
            for log, offset in zip(self.logs, self.merge.offsets, strict=True)
            for message in log.read(0)[0]
        )
        assert committed == len(self.taken), "the offsets have passed an event that was not taken, or the reverse"

    def drain(self, most=3):
        while self.merge.offsets != tuple(log.end for log in self.logs):
            before = len(self.taken), [input_.reached for input_ in self.merge.inputs]
            for topic in INPUTS:
                self.fetch(topic, most)
            self.ask()
            self.take()
            assert before != (len(self.taken), [input_.reached for input_ in self.merge.inputs]), "it is stuck"


topics = st.sampled_from(INPUTS)
steps = st.lists(st.just(("ask",)) | st.just(("take",)) | st.tuples(st.just("fetch"), topics, st.integers(1, 4)))
gaps = st.sampled_from([0, 1, 1000, HOUR_MS])


def play(events):
    rig = Rig()
    with patch("hedgerow.service.merge.LOOKAHEAD", 2):
        for index, (stamp, topic, commits, then) in enumerate(events):
            rig.produce(topic, stamp, commits, b"%03d" % index)
            for name, *arguments in then:
                getattr(rig, name)(*arguments)
        rig.drain()
    sent = [(stamp, topic, b"%03d" % i) for i, (stamp, topic, commits, _) in enumerate(events) if commits is not False]
    return sent, rig.taken


@settings(max_examples=200)
@given(st.lists(st.tuples(gaps, topics, st.none() | st.booleans(), steps), max_size=25))
def test_events_that_become_visible_in_stamp_order_are_taken_in_it(drawn):
    stamps = accumulate(gap for gap, *_ in drawn)
    events = sorted(
        ((stamp, *rest) for stamp, (_, *rest) in zip(stamps, drawn, strict=True)), key=lambda each: each[:2]
    )
    sent, taken = play(events)
    assert taken == sent


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(-1, 10 * HOUR_MS), topics, st.none() | st.booleans(), steps), max_size=25))
def test_with_any_stamps_each_event_is_taken_once_and_in_its_topics_order(events):
    sent, taken = play(events)
    for topic in INPUTS:
        assert [event for event in taken if event[1] == topic] == [event for event in sent if event[1] == topic]


@given(
    skew_ms=st.sampled_from([-1000 * HOUR_MS, -HOUR_MS, HOUR_MS, 1000 * HOUR_MS]),
    wrong_topic=st.sampled_from(INPUTS[:2]),
    bursts=st.dictionaries(st.integers(0, 80), st.integers(1, 5), min_size=1, max_size=4),
    fetch_size=st.integers(1, 50),
)
def test_in_a_backlog_a_wrong_clock_does_not_reorder_the_other_producers(skew_ms, wrong_topic, bursts, fetch_size):
    rig, start = Rig(), NOW_MS - 2 * HOUR_MS
    for step in range(120):
        for _ in range(bursts.get(step - 10, 0)):
            rig.produce(wrong_topic, start + 1000 * step + skew_ms, value=b"wrong")
        rig.produce(Topic.ADVICE, start + 1000 * step)
        rig.produce(Topic.OUTCOMES, start + 1000 * step + 500)
    rig.drain(fetch_size)

    right = [stamp for stamp, _, value in rig.taken if value != b"wrong"]
    assert right == sorted(right)
    assert rig.misstamped


def test_a_stamp_far_behind_is_reported_also_when_it_comes_alone():
    rig = Rig()
    for stamp in (NOW_MS, NOW_MS - HOUR_MS, NOW_MS):
        rig.produce(Topic.ADVICE, stamp)
        rig.drain()
    assert rig.misstamped == 1
