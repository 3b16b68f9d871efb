"""Knows every state that was ever committed, and judges Redis by it."""

from collections import defaultdict
from functools import lru_cache

import msgspec

from hedgerow.ports import Topic
from hedgerow.storage.changelog import apply_segments, decode_segment
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.formats import State
from hedgerow.storage.redis_copy import decode_position

canonical = msgspec.msgpack.Encoder(order="deterministic").encode


class Oracle:
    def __init__(self, cluster):
        self.history = [{0: {}} for _ in range(cluster.partitions)]  # The state after each commit, by its segment.
        self._states = [State() for _ in range(cluster.partitions)]

    def state(self, partition):
        return next(reversed(self.history[partition].values()))

    def records(self, partition):
        return self._states[partition].records().values()

    def committed(self, outputs):
        parts = defaultdict(list)
        for topic, partition, _, value, _ in outputs:
            if topic is Topic.CHANGELOG and value:
                parts[partition].append(decode_segment(value))
        for partition, segments in parts.items():
            last = next(reversed(self.history[partition]))
            assert segments[0].number == last + 1, f"segment {segments[0].number} was committed after {last}"
            state = dict(self.state(partition))
            touched = apply_segments(self._states[partition], segments)
            records = self._states[partition].records()
            for key in touched:
                state[encode_field(key)] = key in records and canonical(records[key])
            self.history[partition][segments[-1].number] = {field: value for field, value in state.items() if value}

    def check(self, partition, hash_):
        """Each record, or its absence, must be as some commit left it, no older than the hash's position says."""
        history, segment, held = self.history[partition], segment_of(hash_), records_of(hash_)
        assert segment in history, f"Redis holds uncommitted state: segment {segment} of partition {partition}"
        if held != history[segment]:
            later = [state for number, state in history.items() if number >= segment]
            for field in held.keys() | history[segment].keys():
                found = any(state.get(field) == held.get(field) for state in later)
                assert found, f"Redis holds a stale or uncommitted record: {field}"


def segment_of(hash_):
    return decode_position(hash_.position).segment if hash_ else 0


def records_of(hash_):
    return {field: _canonical_bytes(field, value) for field, value in hash_.records.items()} if hash_ else {}


@lru_cache(maxsize=10_000)
def _canonical_bytes(field, value):
    state = State()
    state.add_hash_entries([(field, value)])
    return canonical(*state.records().values())
