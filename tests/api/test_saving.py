"""A combiner's file, and its pickle."""

import os
import pickle
import signal
import subprocess
import sys
from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Advice, Combiner, ConfigError, HedgerowError
from hedgerow.history.policies import make_policy
from hedgerow.operations import archive
from hedgerow.operations.orders import imports
from hedgerow.operations.snapshot import Snapshot
from tests.driver import Driver
from tests.events import advice, outcome, rounds
from tests.storage.sample import read_sample, results_of

POLICIES = [
    {},
    {"rule": "hedge", "eta": 0.5, "prior": {"a": 3}, "intervals": [0.8], "thresholds": [0.5]},
    {"rule": "ridge", "lambda": 2, "refresh": [1], "keep": 3, "exclude": ["c"]},
    {"rule": "bayes", "loss": "log"},
    {"loss": "pinball", "quantiles": [0.1, 0.9]},
    {"rule": "randomized_weighted_majority", "loss": "zero_one", "eta": 0.3, "seed": 4},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.jsonl"


def play(combiner, targets, policy=None, stream="s"):
    """Each outcome comes a round late, so one round stays open."""
    results = []
    for target in targets:
        results.append(combiner.advise(target, advice(target, policy)["forecasts"], stream=stream))
        results.append(combiner.observe(target - 1, outcome(target - 1, policy)["value"], stream=stream))
    return results, combiner.reports()


def taught(policy=None):
    combiner = Combiner(**policy or {})
    play(combiner, range(20), policy)
    return combiner


def export(path, driver, policies=(), doubt=None):
    with path.open("wb") as file:
        archive.write(file, "grid", [Snapshot({record.key: record for record in driver.records()}, doubt)], policies)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_file_and_a_pickle_go_on_as_the_combiner_does(policy, path):
    combiner = taught(policy)
    combiner.observe(17, outcome(5, policy)["value"], stream="s")  # Its replay is still due.
    combiner.save(path)
    copies = Combiner.load(str(path)), pickle.loads(pickle.dumps(combiner))
    expected = play(combiner, range(20, 25), policy), play(combiner, range(3), policy, "new")
    for copy in copies:
        assert (play(copy, range(20, 25), policy), play(copy, range(3), policy, "new")) == expected


def test_loading_and_saving_changes_no_byte(path):
    taught(POLICIES[1]).save(path)
    before = path.read_bytes()
    Combiner.load(path).save(path)
    assert path.read_bytes() == before


def test_a_combiner_with_no_streams_keeps_its_policy(path):
    Combiner("median").save(path)
    assert Combiner.load(path).advise(1, {"a": 1, "b": 2, "c": 9}).value == 2


def test_a_save_that_fails_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    Combiner().save(path)
    before = path.read_bytes()

    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        taught().save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_process_that_is_killed_while_it_saves_leaves_the_old_file(path):
    taught().save(path)
    before = path.read_bytes()
    program = f"""
import os, hedgerow
from hedgerow.api import saving
def dying(engine, entries_of=saving.entries_of):
    yield from entries_of(engine)
    os.kill(os.getpid(), {signal.SIGKILL})
saving.entries_of = dying
combiner = hedgerow.Combiner.load({str(path)!r})
combiner.advise(1, {{f"{{expert}}": 1 for expert in range(1000)}}, stream="wide")
combiner.save({str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    [draft] = path.parent.glob(".*/draft")
    assert draft.stat().st_size > 0
    assert path.read_bytes() == before


def test_a_save_keeps_the_files_permissions_and_a_link_to_it(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    taught().save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert Combiner.load(path).reports()


def test_a_wrong_path_is_refused(path):
    with pytest.raises(FileNotFoundError):
        Combiner.load(path)
    with pytest.raises(HedgerowError, match="there is no folder"):
        Combiner().save(path / "desk.jsonl")
    with pytest.raises(HedgerowError, match="not a regular file"):
        Combiner().save(path.parent)


def test_damage_is_refused_or_changes_nothing(path):
    taught(POLICIES[2]).save(path)
    good = path.read_bytes()
    places = st.integers(0, 200) | st.integers(0, len(good) - 2)  # The policies come first.

    @settings(max_examples=150, deadline=None)
    @given(places, st.none() | st.integers(0, 7))
    def check(place, bit):
        flipped = b"" if bit is None else bytes([good[place] ^ 1 << bit]) + good[place + 1 :]
        path.write_bytes(good[:place] + flipped)
        try:
            combiner = Combiner.load(path)
        except HedgerowError as error:
            assert str(path) in str(error) or "format" in str(error)
        else:
            combiner.save(path)
            assert path.read_bytes() == good

    check()


def test_keywords_change_the_policy_but_discard_nothing_unasked(path):
    taught({"rule": "ml_poly"}).save(path)
    assert Combiner.load(path, keep=1000).report("s").rounds == 19
    with pytest.raises(ConfigError, match=r"'s': `rule` changed from ml_poly to boa.*accept_policy_change"):
        Combiner.load(path, rule="boa")
    with pytest.warns(RuntimeWarning, match="start afresh"):
        assert Combiner.load(path, rule="boa", accept_policy_change=True).report("s").rounds == 0


def test_a_configuration_file_can_give_the_policies(path):
    taught({"rule": "ml_poly"}).save(path)
    config = path.with_name("hedgerow.toml")
    config.write_text('[[policy]]\nstreams = "s"\nrule = "ml_poly"\n[[policy]]\nrule = "median"\n')
    combiner = Combiner.load(path, config=config)
    combiner.advise(1, {"a": 1})
    assert [report.rule for report in combiner.reports()] == ["ml_poly", "median"]


@pytest.mark.parametrize("keep", [0, 200])
@pytest.mark.parametrize("carried", [[], [{"rule": "median"}]])
def test_an_export_without_its_workers_policies_goes_on_as_its_streams_have_learned(carried, keep, path):
    air = {"streams": "air/*", "keep": keep, **POLICIES[1]}
    driver = Driver(air, {"streams": "load/[[]x]", "rule": "boa"})
    streams = ["air/paris", "air/lyon", "load/[x]", "load/y"]
    for stream in streams:
        driver.feed(rounds(range(5), stream=stream))
    export(path, driver, [make_policy(table) for table in carried])

    combiner = Combiner.load(path)
    for stream in [*streams, "air/nice"]:
        event = advice(5, stream=stream)
        assert [combiner.advise(5, event["forecasts"], stream=stream)] == driver.feed([event])


def test_an_export_without_policies_keeps_its_timezone_and_all_its_kept_targets(path):
    driver = Driver({"rule": "mean", "keep": 1000, "timezone": "Asia/Tokyo"})
    days = [str(date(2025, 1, 1) + timedelta(day)) for day in range(230)]
    for day in days:
        driver.feed([advice(0) | {"target": day}, outcome(0) | {"target": day}])
    export(path, driver)
    assert Combiner.load(path).explain("2025-01-01", stream="s").target == "2024-12-31T15:00:00Z"


def test_an_incomplete_export_says_so(path):
    export(path, Driver({}), doubt="Redis was away")
    with pytest.warns(RuntimeWarning, match="incomplete: partition 0: Redis was away"):
        Combiner.load(path)


def test_an_export_of_release_0_1_goes_on_as_it_would_have(path):
    sample = read_sample(1)
    path.write_text(sample.export)
    worker = Driver(*sample.policies)
    for _, envelope, value in imports(path):
        worker.obey(envelope.kind, value)
    worker.finish()
    worker.published()
    assert results_of(Driver.around_combiner(Combiner.load(path)), sample.sequel) == results_of(worker, sample.sequel)


def test_a_combiner_loads_no_client_of_kafka_or_redis():
    program = "import sys, hedgerow; hedgerow.Combiner(); print(*{'redis', 'confluent_kafka'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


def test_in_a_worker_a_combiners_streams_expire_by_the_workers_clock(path):
    combiner = Combiner(expire="1d")
    combiner.advise(0, {"a": 1}, stream="told")
    combiner.update(pd.DataFrame({"stream": ["tested"], "target": ["2020-01-01"], "a": 1}))
    combiner.save(path)
    worker = Driver({"expire": "1d"})
    for _, envelope, value in imports(path):
        worker.obey(envelope.kind, value)

    for hours, expired in ((0, 0), (23, 0), (48, 2)):
        worker.set_clock(1_800_000_000_000 + 3_600_000 * hours)
        for stream, target in (("told", 1), ("tested", "2020-01-02")):
            worker.send(Advice(stream, target, {"a": hours}), worker.now_ms)
        assert worker.tally.expired["stream"] == expired
