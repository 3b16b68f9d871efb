"""One contract for the in-memory store and for Redis."""

import uuid

import pytest
import redis
from hypothesis import example, given
from hypothesis import strategies as st

from deploy.stack import Redis
from hedgerow.adapters.memory import MemoryStore
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config
from hedgerow.ports import Chunk, UnavailableError
from hedgerow.storage.mirror import CHUNK_RECORDS


def redis_store(url):
    return RedisStore(load_config(redis=url, name=f"test-{uuid.uuid4().hex}"))


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return MemoryStore() if request.param == "memory" else redis_store(request.getfixturevalue("redis_url"))


def contents(store, partition=0):
    return store.position(partition), sorted({record for chunk in store.scan(partition) for record in chunk.values()})


def test_a_chunk_applies_only_at_the_position_that_it_expects_and_may_be_repeated(store):
    assert contents(store) == (None, [])
    assert not store.write(0, Chunk(b"0", b"1", [b"a", b"x"], []))
    assert store.write(0, first := Chunk(None, b"1", [b"a", b"x", b"b", b"y"], []))
    assert store.write(0, first)
    assert store.write(0, Chunk(b"1", b"2", [b"a", b"z"], [b"b", b"absent"]))
    assert not store.write(0, first)
    assert (contents(store), contents(store, 1)) == ((b"2", [b"z"]), (None, []))
    assert store.get(0, [b"b", b"a"]) == [None, b"z"]
    assert store.get_with_position(0, [b"b", b"a"]) == (store.position(0), [None, b"z"])


def test_a_draft_is_unseen_until_it_replaces_the_hash_whole(store):
    store.write(0, Chunk(None, b"1", [b"old", b"x"], []))
    for draft in ("late", "good"):
        store.write(0, Chunk(None, b"2", [b"new", draft.encode()], []), draft)
    assert not store.promote(0, "good", b"3", b"1")
    assert contents(store) == (b"1", [b"x"])
    assert store.promote(0, "good", b"2", b"1")
    assert not store.promote(0, "late", b"2", b"1")
    assert contents(store) == (b"2", [b"good"])


def test_a_draft_that_is_discarded_is_gone(store):
    store.write(0, Chunk(None, b"1", [b"a", b"x"], []), "draft")
    store.discard(0, "draft")
    store.discard(0, "never written")
    assert not store.promote(0, "draft", b"1", None)


def test_fields_are_found_by_a_prefix_that_is_no_pattern(store):
    store.write(0, Chunk(None, b"1", [b"[0,a", b"x", b"0,a", b"y", b"[1,a", b"z"], []))
    assert store.starting_with(0, b"[0,") == {b"[0,a": b"x"}


def test_each_partition_keeps_the_last_timestamp_of_each_name(store):
    for partition, name, time_ms in [(0, "a", 5), (0, "a", 3), (0, "b", 7), (1, "c", 9)]:
        store.set_timestamp(partition, name, time_ms)
    assert store.timestamps(0, ["a", "b", "c"]) == [3, 7, None]
    assert contents(store) == (None, [])


def test_the_largest_chunk_fits(store):
    names = [b"%d" % number for number in range(2 * CHUNK_RECORDS)]
    assert store.write(0, Chunk(None, b"1", [each for name in names[::2] for each in (name, name)], names[1::2]))
    assert contents(store) == (b"1", sorted(names[::2]))


def test_the_partition_count_is_kept(store):
    assert store.partitions() is None
    store.set_partitions(12)
    assert store.partitions() == 12


@pytest.mark.parametrize("damage", [b"twelve", b"-1", b""])
def test_a_damaged_partition_count_is_none(redis_url, name, damage):
    redis.Redis.from_url(redis_url).set(f"{name}:partitions", damage)
    assert RedisStore(load_config(redis=redis_url, name=name)).partitions() is None


def test_after_a_failover_the_address_is_looked_up_again(tmp_path):
    """A managed Redis keeps its address, and the old primary keeps its connections. A link stands in for DNS."""
    address, old_socket, new_socket = tmp_path / "primary", tmp_path / "old.sock", tmp_path / "new.sock"
    with (
        Redis(tmp_path / "old", arguments=["--unixsocket", f"../{old_socket.name}"]) as old,
        Redis(tmp_path / "new", arguments=["--unixsocket", f"../{new_socket.name}"]) as new,
    ):
        address.symlink_to(old_socket)
        store, chunk = redis_store(f"unix://{address}"), Chunk(None, b"1", [b"a", b"x"], [])
        store.check()
        redis.Redis.from_url(old.url).replicaof(*new.address.split(":"))
        address.unlink()
        address.symlink_to(new_socket)

        with pytest.raises(UnavailableError, match="read only"):
            store.write(0, chunk)
        assert store.write(0, chunk)


positions, fields, drafts = st.sampled_from([b"1", b"2"]), st.sampled_from([b"a", b"b"]), st.sampled_from("de")
puts = st.dictionaries(fields, st.binary(max_size=2)).map(
    lambda pairs: [each for pair in pairs.items() for each in pair]
)
chunks = st.builds(Chunk, st.none() | positions, positions, puts, st.lists(fields, max_size=1))
writes = st.tuples(st.just("write"), chunks, st.none() | drafts)
promotions = st.tuples(st.just("promote"), drafts, positions, st.none() | positions)


@given(st.lists(writes | promotions, max_size=12))
@example([("write", Chunk(None, b"1", [], []), None), ("write", Chunk(b"1", b"1", [b"a", b"x"], []), None)])
def test_any_sequence_of_calls_leaves_both_alike(redis_url, calls):
    fake, real = MemoryStore(), redis_store(redis_url)
    for name, *arguments in calls:
        assert getattr(fake, name)(0, *arguments) == getattr(real, name)(0, *arguments)
        assert contents(fake) == contents(real)
