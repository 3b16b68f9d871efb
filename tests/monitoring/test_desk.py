"""What a desk reads each morning: the list of streams, several curves at once, CSV, errors and the gauges."""

import csv
import io
import json
from fnmatch import fnmatchcase

import pytest

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.engine.policy import Policy
from hedgerow.events import limits
from hedgerow.events.types import Outcome, RejectedError
from hedgerow.storage import listing
from tests.deployment import Deployment, unique_name
from tests.monitoring.fleet import Fleet, get
from tests.monitoring.listing_cost import fill
from tests.monitoring.test_lookups import advice, hour, load_events, printed, site  # noqa: F401 - a fixture

# ruff: noqa: F811 - each test takes that fixture

ODD_NAMES = ['odd/"a"', "odd/[b]", "odd/c\\d", "odd/é*", "odd/\n"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_list_gives_each_streams_targets_and_missing_experts(site):
    site.play(*load_events(), advice("load", hour(48), gam=1.0, shy=None))
    line = {"last_target": hour(48), "last_outcome_target": hour(39), "open_rounds": 10, "missing": ["ar", "wild"]}
    page = {"streams": [{"stream": "load", **line, "excluded": []}], "next": None}
    assert site.look("/streams?match=l*") == site.look("/streams?match=load") == (200, page)
    assert [each["stream"] for each in site.look("/streams")[1]["streams"]] == ["load", "s"]
    assert site.look("/streams?match=x*") == site.look("/streams?match=x") == (200, {"streams": [], "next": None})
    assert [site.look(f"/streams?{query}")[0] for query in ("after=9999-0", "after=x", "limit=1")] == [400] * 3
    assert json.loads(printed("streams", "l*", "--json"))["streams"] == page["streams"]
    assert "ar, wild" in printed("streams")


def test_pages_hold_every_stream_once_and_read_little_of_redis(kafka, redis_url, tmp_path, monkeypatch):
    with Deployment(kafka, redis_url, unique_name(), tmp_path) as deployment:
        store, names = RedisStore(deployment.load_config()), [f"s/{number}" for number in range(6000)] + ODD_NAMES
        deployment.callback(store.erase, 2)
        fill(store, names, partitions=2)

        def pages(pattern, after=None):
            page = listing.list_streams(store, pattern, after).answer
            return [[line.stream for line in page.streams], *(pages(pattern, page.next) if page.next else ())]

        assert max(map(len, pages("*"))) < 2 * limits.LISTED_STREAMS
        with pytest.raises(RejectedError, match="narrow the pattern"):
            listing.forecasts_matching(store, "*", None, None, None, is_limited=True)
        for seconds in (60, 0):
            monkeypatch.setattr(listing, "SCAN_S", seconds)
            for pattern in ("*", "s/12*", "*7", 'odd/"*', "odd/[[]*", "odd/c\\?", "odd/é*", "odd/\n*"):
                expected = sorted(name for name in names if fnmatchcase(name, pattern))
                assert sorted(name for page in pages(pattern) for name in page) == expected != []
        assert [] in pages("odd/é*")  # With no time to scan on, a page may be empty and not the last.


def test_a_pattern_gives_each_matching_curve_unless_a_stream_has_that_name(site):
    site.play(advice("air/b", 1, "day"), advice("air/a", 2), advice("air/a", 1), advice("air/?", 7))

    def found(url):
        return [(each["stream"], each["target"]) for each in site.look(url)[1]["predictions"]]

    assert found("/forecasts/air/*") == [("air/?", 7), ("air/a", 1), ("air/a", 2), ("air/b", 1)]
    assert found("/forecasts/air/*?horizon=day") == [("air/b", 1)]
    assert found("/forecasts/air/%3F") == [("air/?", 7)]
    assert [site.look(f"/forecasts/{url}")[0] for url in ("sea/*", "air/*?horizon=x", "s?format=xml")] == [
        404,
        404,
        400,
    ]
    assert "air/b" in printed("forecast", "air/*")


def test_csv_has_the_numbers_of_the_json_and_runs_no_formula(site):
    site.play(*load_events(), advice("=1+1", 1, "@h", **{"+a": 1.0, "b": 1.0}), Outcome("=1+1", 1, 1.0))
    site.play(advice("=1+1", -2, "@h", b=-3.0), advice("spread", 1, a={"0.1": 1.0, "0.9": 2.0}))
    site.play(advice("match", 1, a={"=H": 0.25, "A": 0.75}))
    status, text = get(site.address, "/forecasts/*?format=csv")
    rows, predictions = rows_of(text), site.look("/forecasts/*")[1]["predictions"]
    assert (status, len(rows)) == (200, len(predictions))
    cells = {"stream": "'=1+1", "target": "-2", "horizon": "'@h", "prediction": "-3.0", "missing": "'+a"}
    assert rows[0].items() >= cells.items()
    load = predictions[1]
    numbers = [float(rows[1][name]) for name in ("prediction", "lo-90", "hi-90", "above-100")]
    assert numbers == [load["value"], *load["intervals"]["0.9"], load["exceedance"]["100"]]
    assert (rows[-1]["q0.9"], float(rows[-3]["p_=H"])) == ("2.0", pytest.approx(0.25))
    assert text.splitlines()[1] in printed("forecast", "*", "--csv")
    assert get(site.address, "/forecasts/s?from=5&format=csv")[1].startswith(
        "stream,target,horizon,revision,prediction"
    )


def test_inspect_leads_with_errors_in_the_datas_unit(site):
    site.play(Outcome("s", 1, 4.0), advice("s", 2), Outcome("s", 2, -3.0))
    text = printed("inspect", "s")
    assert "lifetime 2 3.5355 3.5000 0.50000" in " ".join(text.split())
    assert text.index("RMSE") < text.index("Regret")


def test_the_gauges_say_what_is_about_to_be_bid():
    with Fleet(Policy(streams="s", thresholds=(1.0,))) as fleet:
        for step in range(60):
            fleet.play("s", {"a": 0.0, "b": 0.5, "broken": 9.0}, step % 5 - 2.0)
        fleet.driver.exclude("broken").published()
        for forecast in (0.0, 2.0, -1.0):
            fleet.play("s", {"a": forecast}, None)
        chances = [each.exceedance["1"] for each in fleet.driver.override(61, 5.0).published()]
        scrape, report = fleet.scrape(), fleet.driver.learner()
    assert (
        scrape.by("expert", "expert_missing_rounds") == scrape.by("expert", "policy_expert_missing_rounds") == {"b": 3}
    )
    assert scrape.value("exceedance_ahead", stream="s", threshold="1") == max(chances) > min(chances)
    assert (scrape.value("overridden_rounds"), scrape.by("expert", "expert_excluded")) == (1, {"broken": 1})
    assert scrape.value("published_error", measure="rmse", period="recent") == report.published.recent.rmse
    assert scrape.by("expert", "expert_loss") == {name: each.loss for name, each in report.experts.items()}


def test_a_stream_with_a_missing_feed_is_shown_before_others():
    with Fleet(max_streams=1) as fleet:
        for stream in "abc":
            fleet.play(stream, {"a": 0.0, "b": 1.0})
        fleet.play("b", {"a": 0.0}, None)
        assert fleet.scrape().streams == {"b"}
