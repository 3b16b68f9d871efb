"""No input makes a scrape large, and the streams that matter are in it."""

import sys
import threading
from collections import Counter
from itertools import takewhile

import pytest

from hedgerow.engine.policy import Policy
from hedgerow.monitoring import monitor
from hedgerow.observer import Work
from tests.deployment import eventually
from tests.driver import Tally
from tests.monitoring.fleet import Fleet, long_name

TWO = {"a": 0.0, "b": 2.0}


def crowd(fleet, count, forecasts=TWO):
    fleet.play("model", forecasts, rounds=40)
    fleet.driver.multiply("model", (f"crowd/{number}" for number in range(count)))


def test_pinned_streams_and_each_kind_of_trouble_are_shown_among_100_000():
    with Fleet(max_streams=6, pinned=("crowd/77777", "vip/*")) as fleet:
        crowd(fleet, 100_000)
        for stream in ("vip/1", "losing", "unbounded", "deserted"):
            fleet.play(stream, TWO, rounds=40)
        fleet.driver.tamper("losing", recent_loss=1000.0)
        fleet.driver.tamper("unbounded", bound=1e-3)
        fleet.play("deserted", {"a": 0.0}, rounds=3)
        fleet.play("starved", TWO, None, ago_s=1000)
        scrape = fleet.scrape()
        assert scrape.streams == {"crowd/77777", "vip/1", "losing", "unbounded", "deserted", "starved"}
        assert scrape.value("streams") == 100_005
        fleet.play("losing", TWO)
        fleet.driver.delete("vip/1")
        scrape = fleet.scrape()
        assert scrape.value("scored_rounds", stream="losing") == 41
        assert "vip/1" not in scrape.streams


def test_a_dear_survey_is_reused_for_a_while_and_then_renewed(monkeypatch):
    monkeypatch.setattr(monitor, "CHEAP_SURVEY_S", 0)
    monkeypatch.setattr(monitor, "SURVEY_SHARE", 1e-9)
    with Fleet() as fleet:
        crowd(fleet, 50)
        assert fleet.scrape().value("streams") == 50
        fleet.play("new", TWO)
        assert fleet.scrape().value("streams") == 50
        monkeypatch.setattr(monitor, "SURVEY_SHARE", 0.03)
        eventually(lambda: fleet.scrape().value("streams") == 51)


def test_pinned_streams_outlast_a_cap_of_zero_but_a_wildcard_is_capped():
    with Fleet(max_streams=0, pinned=("crowd/1*",)) as fleet:
        crowd(fleet, 2000)
        scrape = fleet.scrape()
    assert all(stream.startswith("crowd/1") for stream in scrape.streams)
    assert (len(scrape.streams), scrape.value("hidden_pinned_streams")) == (200, 1111 - 200)


def test_a_shown_stream_stays_until_another_is_clearly_worse():
    with Fleet(max_streams=1) as fleet:
        crowd(fleet, 2)
        fleet.driver.tamper("crowd/0", recent_loss=1.0, recent_average_loss=1.0)
        for loss, shown in ((0.9, "crowd/0"), (1.05, "crowd/0"), (2.0, "crowd/1")):
            fleet.driver.tamper("crowd/1", recent_loss=loss, recent_average_loss=1.0)
            eventually(lambda shown=shown: fleet.scrape().streams == {shown}, 10)


@pytest.mark.parametrize("name", [str, long_name, lambda n: long_name(n, '"'), lambda n: long_name(n, "x")])
@pytest.mark.parametrize(("experts", "horizons", "pinned"), [(1024, 1, ()), (2, 100, ()), (10, 1, ("*",))])
def test_a_scrape_stays_under_a_megabyte(name, experts, horizons, pinned):
    with Fleet(Policy(intervals=(0.8, 0.9)), pinned=pinned) as fleet:
        labels = [name(horizon) for horizon in range(horizons)]
        fleet.play("model", {name(k): float(k) for k in range(experts)}, horizons=labels)
        fleet.play("model", {name(0): 0.0}, rounds=3, horizons=labels)
        fleet.driver.multiply("model", map(name, range(250)))
        fleet.monitor.committed([Work(tally=Tally(set_aside=Counter(map(name, range(500)))))], 0)
        text = fleet.text()
    assert len(text) < 1_000_000
    assert text.count(b"\n") < 4500
    assert text.count(b"\nhedgerow_regret{") >= 10


def test_experts_without_room_are_summed_as_one():
    with Fleet() as fleet:
        for stream in range(12):
            fleet.play(str(stream), {f"{stream}/{k}": float(k) for k in range(1000)})
        scrape = fleet.scrape()
    learners = scrape.by("expert", "policy_expert_learners")
    assert len(learners) < 200
    assert sum(learners.values()) == 12_000
    assert sum(scrape.by("expert", "policy_expert_weight").values()) == pytest.approx(12)


def test_one_stream_may_have_all_the_room():
    with Fleet() as fleet:
        fleet.play("wide", {str(k): float(k) for k in range(1024)})
        assert len(fleet.scrape().select("expert_weight")) == 1024


def test_scrapes_survive_the_workers_changes():
    def work():
        for step in takewhile(lambda step: step < 1500 or scrapes < 2, range(1_000_000)):
            with fleet.monitor.engines_lock:
                fleet.play(str(step % 23), {str(step % 7): 1.0, str(step % 31): 2.0}, horizons=(step % 3, step % 5 + 3))
                fleet.driver.delete(str(step * 7 % 53))

    interval_s, scrapes = sys.getswitchinterval(), 0
    sys.setswitchinterval(1e-5)
    try:
        with Fleet() as fleet:
            worker = threading.Thread(target=work)
            worker.start()
            while worker.is_alive():
                scrapes += bool(fleet.text())
    finally:
        sys.setswitchinterval(interval_s)
    assert scrapes > 1
