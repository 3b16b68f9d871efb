"""The metrics say what the engine knows."""

import time
from collections import Counter
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, Reason
from hedgerow.monitoring import catalogue, counters
from hedgerow.observer import Work
from tests.driver import Dropped, Fate, Tally
from tests.monitoring.fleet import Fleet, Scrape

names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=6)
numbers = st.floats(-100, 100)


def test_every_family_is_declared_while_it_is_empty():
    text = Fleet().monitor.scrape().decode()
    declared = {tuple(line.split()[2:]) for line in text.splitlines() if line.startswith("# TYPE hedgerow_")}
    assert declared == {(metric.name, metric.kind) for section in catalogue.SECTIONS.values() for metric in section}
    assert "partitioner=murmur2_random" in text


@given(st.lists(st.tuples(st.sampled_from("ab"), st.dictionaries(names, numbers, min_size=1, max_size=3), numbers)))
def test_series_agree_with_the_reports(rounds):
    with Fleet() as fleet:
        for stream, forecasts, outcome in rounds:
            fleet.play(stream, forecasts, outcome, horizons=(None, "day"))
        scrape, reports = fleet.scrape(), fleet.driver.reports()
    for report in reports:
        own = {"stream": report.stream, "horizon": report.horizon or ""}
        assert scrape.value("regret", **own) == report.regret
        assert [s.value for s in scrape.select("regret_bound", **own)] == [report.regret_bound] * (
            report.regret_bound is not None
        )
        assert scrape.value("scored_rounds", **own) == report.rounds
        assert scrape.value("loss", of="average", period="recent", **own) == report.recent_average_loss
        assert scrape.value("last_prediction", **own) == report.last_prediction
        assert scrape.by("expert", "expert_weight", **own) == {k: e.weight for k, e in report.experts.items()}
        assert scrape.by("expert", "expert_regret", **own) == {k: e.regret for k, e in report.experts.items()}
    if reports:
        losses = scrape.by("of", "policy_loss", period="overall")
        assert losses["combination"] == pytest.approx(sum(report.loss for report in reports))
        assert losses["average"] == pytest.approx(sum(report.average_loss for report in reports))
        assert losses["best_expert"] == pytest.approx(sum(report.loss - report.regret for report in reports))
        assert sum(scrape.by("expert", "policy_expert_weight").values()) == pytest.approx(len(reports))


def test_a_small_worker_is_scraped_fresh():
    with Fleet() as fleet:
        for count in range(1, 5):
            fleet.play(f"stream-{count}", {"a": 1.0})
            scrape = fleet.scrape()
            assert scrape.value("streams", policy="*") == len(scrape.streams) == count


def test_series_leave_with_their_partition():
    with Fleet(pinned=("a",)) as fleet, Fleet() as other:
        fleet.play("a", {"x": 1.0})
        other.play("b", {"x": 1.0})
        fleet.monitor.serving({0: fleet.driver.engine, 1: other.driver.engine})
        assert fleet.scrape().streams == {"a", "b"}
        fleet.monitor.serving(None)
        restoring = Scrape(fleet.monitor.scrape().decode())
        assert not restoring.streams and not restoring.select("streams") and not restoring.select("lag_records")
        fleet.monitor.serving({1: other.driver.engine})
        assert fleet.scrape().streams == {"b"}


def test_an_expert_is_silent_after_three_rounds_unless_it_passes_or_is_excluded():
    with Fleet(Policy(streams="named", experts=("a", "absent"))) as fleet:
        fleet.play("s", {"a": 1.0, "stops": 2.0, "passes": 3.0, "retired": 4.0}, rounds=5)
        fleet.driver.restart(fleet.driver.policies[0], {"exclude": ["retired"]})
        fleet.play("named", {"a": 1.0}, rounds=3)
        fleet.play("s", {"a": 1.0, "passes": None}, rounds=2)
        assert not fleet.scrape().select("expert_silent")
        fleet.play("s", {"a": 1.0, "passes": None})
        scrape = fleet.scrape()
        assert scrape.by("expert", "expert_silent", stream="s") == {"stops": 1}
        assert +Counter(scrape.by("expert", "policy_expert_silent_learners")) == {"stops": 1, "absent": 1}
        fleet.play("s", {"a": 1.0, "stops": 2.0})
        assert not fleet.scrape().select("expert_silent")


def test_a_stream_awaits_an_outcome_only_once_one_is_due():
    with Fleet() as fleet:
        fleet.play("never", {"a": 1.0}, None, ago_s=7200)
        fleet.play("gap", {"a": 1.0}, None, ago_s=7200)
        fleet.play("gap", {"a": 1.0}, ago_s=7000)
        fleet.driver.send(Advice("ahead", "2999-01-01T00:00:00Z", {"a": 1.0}), int(1000 * (time.time() - 7200)))
        scrape = fleet.scrape()
    assert scrape.by("stream", "outcome_wait_seconds") == {"never": pytest.approx(7200, abs=100), "gap": 0, "ahead": 0}
    assert +Counter(scrape.by("longer_than", "streams_awaiting_outcome")) == {"5m": 1, "1h": 1}
    assert scrape.value("open_rounds") == 3


def test_loss_ratios_and_broken_bounds_are_counted():
    with Fleet() as fleet:
        for stream in ("good", "bad", "young"):
            fleet.play(stream, {"right": 0.0, "wrong": 2.0}, rounds=5 if stream == "young" else 40)
        fleet.driver.tamper("bad", recent_loss=12.0, recent_average_loss=10.0, bound=1e-3)
        scrape = fleet.scrape()
    assert scrape.value("judged_learners") == 2
    recent = scrape.by("above", "learners_by_loss_ratio", against="average", period="recent")
    assert recent == {"0.5": 1, "0.8": 1, "0.9": 1, "1": 1, "1.1": 1, "1.25": 0, "2": 0}
    assert scrape.value("learners_by_loss_ratio", against="best_expert", period="overall", above="2") == 2
    assert scrape.value("learners_over_bound") == 1


def test_coverage_is_that_of_the_report():
    with Fleet(Policy(intervals=(0.5, 0.9))) as fleet:
        for step in range(200):
            fleet.play("s", {"a": 0.0, "b": 1.0}, step * 37 % 11 - 5.0)
        scrape, [report] = fleet.scrape(), fleet.driver.reports()
    assert report.coverage.keys() == {"0.5", "0.9"}
    assert scrape.by("level", "coverage_ratio") == report.coverage
    held, scored = scrape.by("level", "covering_intervals"), scrape.by("level", "scored_intervals")
    assert {level: held[level] / scored[level] for level in scored} == report.coverage


def test_the_brier_score_is_that_of_the_report():
    with Fleet(Policy(thresholds=(2.5, 0))) as fleet:
        for step in range(50):
            fleet.play("s", {"a": 0.0, "b": 1.0}, step * 37 % 11 - 5.0)
        scrape = fleet.scrape()
        [report] = fleet.driver.reports()
    assert report.brier.keys() == {"0", "2.5"}
    assert scrape.by("threshold", "brier_score") == report.brier
    assert scrape.by("threshold", "scored_exceedances") == {"0": 50, "2.5": 50}
    assert {name: loss / 50 for name, loss in scrape.by("threshold", "exceedance_loss").items()} == report.brier


def test_everything_in_a_transactions_work_is_counted():
    fates = dict(zip(get_args(Fate), (6, 7, 8, 9, 12, 13, 14), strict=True))
    dropped = dict.fromkeys(get_args(Dropped), 10)
    troubles = Counter({("superseded_outcome", "a"): 15, ("superseded_outcome", "b"): 1})
    tally = Tally(Counter(fates), Counter(dropped), Counter(wild=11), troubles=troubles)
    work = Work(1, 2, 3, 4, 5, Counter(get_args(Reason)), [int(1000 * time.time()) - 20_000], tally)
    monitor = Fleet().monitor
    monitor.committed([work, work], 0.25)
    monitor.aborted()
    monitor.rewound()
    scrape = Scrape(monitor.scrape().decode())
    assert scrape.by("kind", "events_total") == {"advice": 2, "outcome": 4}
    assert scrape.by("kind", "repeated_events_total") == {"advice": 12, "outcome": 14}
    assert scrape.by("reason", "dead_letters_total") == dict.fromkeys(get_args(Reason), 2)
    assert scrape.by("what", "dropped_total") == {"round": 20, "expert": 20, "horizon": 20, "outcome": 20}
    assert scrape.by("expert", "set_aside_total") == {"wild": 22, "": 0}
    plain = "predictions forwarded_events misstamped_events missing_outcomes unmatched_outcomes aborts rewinds"
    assert [scrape.value(f"{name}_total") for name in plain.split()] == [6, 8, 10, 16, 18, 1, 1]
    assert scrape.value("doubted_outcomes_total") == 24
    assert scrape.by("kind", "corrections_total") == {"corrected": 26, "withdrawn": 28}
    assert scrape.value("superseded_outcomes_total") == 32
    assert scrape.value("commit_seconds_sum") == 0.25
    latencies = scrape.by("le", "advice_latency_seconds_bucket")
    assert (latencies["10.0"], latencies["300.0"]) == (0, 2)


def test_set_aside_experts_are_capped_and_old_ones_make_way(monkeypatch):
    monitor = Fleet().monitor

    def set_aside(*experts):
        monitor.committed([Work(tally=Tally(set_aside=Counter(experts)))], 0)
        return Scrape(monitor.scrape().decode()).by("expert", "set_aside_total")

    counts = set_aside(*map(str, range(1000)))
    assert (len(counts), sum(counts.values())) == (counters.SET_ASIDE_EXPERTS + 1, 1000)
    monkeypatch.setattr(counters, "KEEP_NAME_S", 0)
    counts = set_aside("0", "new")
    assert (len(counts), counts["0"], counts["new"], "1" in counts) == (counters.SET_ASIDE_EXPERTS + 1, 2, 1, False)
