"""Look-ups through HTTP and the commands. Every answer is checked against the OpenAPI document."""

import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, product
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec
import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from msgspec.structs import replace
from redis import Redis

from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.cli.main import main
from hedgerow.config import MetricsConfig
from hedgerow.engine.policy import Policy
from hedgerow.engine.records import JOURNAL
from hedgerow.events import limits
from hedgerow.events.types import Advice, Outcome
from hedgerow.monitoring import lookups
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.server import listening
from hedgerow.ports import UnavailableError
from hedgerow.service.embedded import Embedded
from hedgerow.storage import mirror, redis_copy
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.redis_copy import decode_position
from tests.deployment import Deployment, becomes, eventually, without_age
from tests.driver import FAR_FROM_OTHERS, LookUps
from tests.engine.desk import assert_alike
from tests.monitoring.fleet import get

OPENAPI = json.loads((Path(__file__).parents[2] / "schemas" / "openapi.json").read_text())
POLICIES = [
    Policy(streams="load", timezone="Europe/Paris", intervals=(0.9,), thresholds=(100.0,), refresh=("1h",)),
    Policy(streams="match", loss="log"),
    Policy(streams="spread", loss="pinball", quantiles=(0.1, 0.9)),
    Policy(streams="biased"),
    Policy(rule="mean"),
]


def closed(schemas):
    """So that a field which the document lacks is an error."""
    return {"schemas": {name: each | {"additionalProperties": False} for name, each in schemas.items()}}


def look(address, url):
    status, body = get(address, url)
    operation = OPENAPI["paths"][re.sub(r"(?<=.)/.*", "/{stream}", urlsplit(url).path)]["get"]
    schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": closed(OPENAPI["components"]["schemas"])}).validate(json.loads(body))
    if status == 200:
        assert dict(parse_qsl(urlsplit(url).query)).keys() <= {each["name"] for each in operation["parameters"]}
    return status, without_age(body) if status == 200 else json.loads(body)


class Site(Embedded):
    def __init__(self):
        super().__init__(POLICIES)
        self._stamp = 0

    def play(self, *events):
        for event in events:
            self._stamp += 1
            self.send(event, self._stamp)
        self.catch_up()


def advice(stream, target, horizon=None, **forecasts):
    return Advice(stream, target, forecasts or {"a": 1.0}, horizon, complete=True)


def hour(number):
    return f"2026-01-{5 + number // 24:02}T{number % 24:02}:00:00Z"


def load_events():
    """Two days' advice, and the outcomes of 40 hours. One is corrected, one withdrawn and one false."""
    for number in range(48):
        wild = 1e9 if number == 30 else 103.0
        yield advice("load", hour(number), gam=100.0 + number % 3, ar=98.0, wild=wild, shy=None)
    for number in range(40):
        yield Outcome("load", hour(number), -9999.0 if number == 35 else 99.0 + number % 4)
    yield Outcome("load", hour(30), 104.5)
    yield Outcome("load", hour(31), None, withdraw=True)


@pytest.fixture
def site(monkeypatch):
    site = Site()
    site.play(advice("s", 1))
    monkeypatch.setattr("hedgerow.adapters.redis.store.RedisStore", lambda _: site.store)
    monkeypatch.setattr(redis_copy, "PATIENCE_S", 0)
    site.monitor = Monitor(MetricsConfig())
    with listening("127.0.0.1", 0, site.monitor, site.store) as site.address:
        site.look = partial(look, site.address)
        yield site


def printed(*arguments, status=0):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == status, result.output
    return result.output


def words(*arguments):
    *lines, age = [line.split() for line in printed(*arguments).splitlines()]
    assert age[0] == "Age:"
    return lines


def test_http_and_the_commands_give_what_was_published(site):
    site.new_predictions()
    site.play(*load_events())
    last = {each.target: json.loads(msgspec.json.encode(each)) for each in site.new_predictions()}
    status, ahead = site.look("/forecasts/load?from=&to=")
    assert (status, ahead) == (200, {"predictions": [last[hour(number)] for number in range(40, 48)]})
    assert without_age(printed("forecast", "load", "--json")) == ahead

    _, day = site.look("/forecasts/load?from=2026-01-06&to=2026-01-06")
    assert_alike(day, {"predictions": [last[hour(number)] for number in range(23, 47)]})
    assert without_age(printed("forecast", "load", "--from", "2026-01-06", "--to", "2026-01-06", "--json")) == day
    assert {each.get("horizon") for each in day["predictions"]} == {None, "refresh-1h"}
    assert {each.get("horizon") for each in site.look("/forecasts/load?horizon=")[1]["predictions"]} == {None}

    _, round_ = site.look(f"/rounds/load?target={hour(30)}&horizon=")
    assert (round_["horizon"], round_["outcome"], round_["corrected"]) == (None, 104.5, True)
    assert without_age(printed("explain", "load", hour(30), "--horizon", "", "--json")) == round_
    for spelling in ("2026-01-06T07:00", "2026-01-06T07:00+01:00", "2026-01-06T07:00%2B01", "2026-01-06+07:00"):
        assert site.look(f"/rounds/load?target={spelling}&horizon=") == (200, round_)
    assert site.look("/streams/load")[1]["learners"][0] == without_age(printed("inspect", "load", "--json"))


def test_a_person_can_read_a_curve_and_a_round(site):
    site.play(*load_events())
    headings, first, *others = words("forecast", "load")
    assert " ".join(headings) == "Target Horizon Revision Prediction 90% interval Above 100 Issued"
    assert (first[:3], len(others)) == ([hour(40), "refresh-1h", "0"], 7)

    text = printed("explain", "load", hour(30))
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines()[2:8]}
    assert (rows["gam"][:2], rows["wild"][-1], rows["shy"]) == (["100.00", "-4.50"], "0.0%", ["0.0%"])
    for line in (
        "Outcome: 104.50, corrected",
        f"Set aside: wild, since {FAR_FROM_OTHERS}",
        "Other horizons: ''",
    ):
        assert line in text.splitlines()
    assert "Outcome: withdrawn" in printed("explain", "load", hour(31))
    assert "doubted" in printed("explain", "load", hour(35))
    assert "Outcome: none yet" in printed("explain", "load", hour(47))
    assert "No open round" in printed("forecast", "load", "--to", hour(3))


def test_quantiles_and_classes_have_a_column_each(site):
    site.play(advice("spread", -1, a={"0.1": 1.0, "0.9": 2.0}), advice("match", 1, a={"Target": 0.75, "A": 0.25}))
    spread, match = ([line[:4] for line in words("forecast", stream)] for stream in ("spread", "match"))
    assert spread == [["Target", "Revision", "[0.1]", "[0.9]"], ["-1", "0", "1.0000", "2.0000"]]
    assert ["a", "1.0000", "2.0000", "100.0%"] in words("explain", "spread", "-1")
    assert match == [["Target", "Revision", "[A]", "[Target]"], ["1", "0", "0.25000", "0.75000"]]
    site.play(Outcome("match", 1, "A"))
    assert ["Outcome:", "A"] in words("explain", "match", "1")
    assert site.look("/rounds/match?target=1")[1]["outcome"] == "A"
    assert site.look("/forecasts/spread")[1]["predictions"][0]["value"] == {"0.1": 1.0, "0.9": 2.0}


def test_a_prediction_that_is_not_the_weighted_sum_says_so(site):
    for day in range(30):
        site.play(advice("biased", day, a=110.0, b=112.0), Outcome("biased", day, 100.0 + day % 3))
    site.play(advice("biased", 30, a=101.0, b=103.0))  # With the bias, it would lie below every outcome so far.
    assert ["combination", "100.00"] in words("explain", "biased", "30")
    assert "The rule clipped that" in printed("explain", "biased", "30")
    assert "The rule clipped that" not in printed("explain", "biased", "29")


def test_inspect_has_a_row_for_each_horizon(site):
    site.play(*(advice("many", 1, each, a=float(each)) for each in (10, 2, 1)), Outcome("many", 1, 0.0))
    rows = [row for row in words("inspect", "many") if row[-1:] == ["100%"]]
    assert [row[:3] for row in rows] == [["1", "1", "1.0000"], ["2", "1", "4.0000"], ["10", "1", "100.00"]]
    assert without_age(printed("inspect", "many", "--json")) == site.look("/streams/many")[1]
    assert without_age(printed("inspect", "many", "--json", "--horizon", "2"))["loss"] == 4
    assert "no horizon '3': it has '10', '2', '1'" in printed("inspect", "many", "--horizon", "3", status=1)


@pytest.mark.parametrize("name", ["fr/load", "//a/../b", "zürich ?#%2F+&", '<script>"\n', "[bold]\x1b[2J"])
def test_any_name_can_be_looked_up_and_stays_text(site, name):
    site.play(advice(name, 1, **{name: 1.0}), advice(name, 1, name, **{name: 1.0}), Outcome(name, 1, 1.0))
    for path in (quote(name, safe) for safe in ("/", "")):
        assert [each["horizon"] for each in site.look(f"/streams/{path}")[1]["learners"]] == [None, name]
        assert site.look(f"/forecasts/{path}?from=1&horizon={path}")[1]["predictions"][0]["horizon"] == name
        assert list(site.look(f"/rounds/{path}?target=1")[1]["experts"]) == [name]
    for command in (("forecast", name, "--from", "1"), ("explain", name, "1"), ("inspect", name)):
        assert name.replace("\n", r"\n").replace("\x1b", r"\x1b") in printed(*command)


def test_a_name_may_be_typed_unencoded(site):
    site.play(advice("zürich", 1, "früh"))
    with socket.create_connection(site.address.split(":")) as connection:
        connection.sendall("GET /rounds/zürich?target=1&horizon=früh HTTP/1.0\r\n\r\n".encode())
        assert connection.makefile("rb").read().startswith(b"HTTP/1.0 200")


def test_a_wrong_question_is_told_what_to_mend(site, monkeypatch):
    for url, expected, saying in [
        ("/forecasts/s?form=1", 400, "unknown parameter 'form': use from, to, horizon"),
        ("/forecasts/s?from=1&from=2", 400, "given twice"),
        ("/forecasts/s?from=tomorrow", 400, "64-bit integers"),
        ("/forecasts/s?from=2&to=1", 400, "ends before it starts"),
        ("/rounds/s", 400, "`target` is missing"),
        (f"/rounds/s?target={'1' * 60_000}", 400, "64-bit integers"),
        ("/rounds/s?target=2", 404, "no open or kept round"),
        ("/rounds/s?target=1&horizon=%ff", 404, "has no horizon"),
        ("/forecasts/nobody", 404, "unknown stream"),
        ("/forecasts/", 404, "unknown stream"),
        ("/streams/nobody", 404, "unknown stream"),
        ("/streams/%ff", 404, "unknown stream"),
    ]:
        status, answer = site.look(url)
        assert status == expected and saying in answer["error"], url
    assert "unknown stream" in printed("forecast", "\udcff", status=1)
    assert "no open or kept round" in printed("explain", "s", "2", status=1)
    monkeypatch.setattr(limits, "LOOKUP_BYTES", 200)
    assert site.look("/forecasts/s")[0] == 400
    assert "may read at most" in printed("forecast", "s", status=1)


def test_a_copy_that_cannot_be_trusted_gives_no_answer(site):
    def refusal():
        status, answer = site.look("/rounds/s?target=1")
        assert status == 503
        return answer["error"]

    site.play(Outcome("s", 1, 1.0))
    copy = site.store.hashes[0, None]
    position = decode_position(copy.position)
    copy.records[encode_field((JOURNAL, "s", "", 0))] += b"?"
    assert "damaged" in refusal()
    del copy.records[encode_field((JOURNAL, "s", "", 0))]
    assert "damaged" in refusal()
    copy.position = replace(position, write="cut short+").encode()
    assert "halfway" in refusal()
    copy.position = replace(position, format=1).encode()
    assert "earlier release" in refusal()
    site.store.hashes.clear()
    assert "no copy" in refusal()
    assert site.look("/streams/s")[0] == 503


class Racing(MemoryStore):
    """Before each read, one more of a worker's writes may land."""

    def __init__(self, lands):
        super().__init__()
        self.waiting = []
        self.is_held_up = False
        self._lands = lands

    def write(self, partition, chunk, draft=None):
        if self.is_held_up:
            self.waiting.append(chunk)
        return self.is_held_up or super().write(partition, chunk, draft)

    def get_with_position(self, partition, fields):
        if self.waiting and next(self._lands):
            assert super().write(partition, self.waiting.pop(0))
        return super().get_with_position(partition, fields)


@pytest.mark.parametrize("chunk_records", [7, 1000])
@pytest.mark.parametrize("quiet_reads", range(8))
def test_an_answer_is_of_one_commit_whenever_the_next_lands(monkeypatch, quiet_reads, chunk_records):
    store = Racing(read >= quiet_reads for read in count())
    monkeypatch.setattr("hedgerow.service.embedded.MemoryStore", lambda: store)
    monkeypatch.setattr(mirror, "CHUNK_RECORDS", chunk_records)
    monkeypatch.setattr(redis_copy, "PAUSE_S", 0)
    site = Site()
    site.play(*(advice("s", target) for target in range(70)), *(Outcome("s", target, 1.0) for target in range(20)))
    store.is_held_up = True
    site.play(
        *(Outcome("s", target, 1.0) for target in range(20, 40)),
        *(advice("s", target, a=2.0) for target in range(40, 100)),
    )
    assert store.waiting
    found = redis_copy.ask(store, "s", lambda read: LookUps(read).forecasts(0)).answer
    assert [each.value for each in found] in ([1.0] * 70, [1.0] * 40 + [2.0] * 60)


def test_a_streams_learners_are_of_one_commit_whenever_the_next_lands(monkeypatch):
    store = Racing(read >= 1 for read in count())
    monkeypatch.setattr("hedgerow.service.embedded.MemoryStore", lambda: store)
    site = Site()
    site.play(advice("s", 1, "first"))
    store.is_held_up = True
    site.play(advice("s", 1, "second"), Outcome("s", 1, 1.0))
    assert [each.horizon for each in redis_copy.read_learners(store, "s")] == ["first", "second"]


def test_a_partition_that_is_written_between_all_reads_still_answers(site):
    site.play(*(advice("s", target) for target in range(2, 100)))
    targets = count()
    fetch = site.store.get_with_position

    def after_a_write(partition, fields):
        site.play(advice("neighbour", next(targets)))
        return fetch(partition, fields)

    site.store.get_with_position = after_a_write
    assert len(redis_copy.ask(site.store, "s", lambda read: LookUps(read).forecasts()).answer) == 99


def test_look_ups_that_hang_hold_up_only_other_look_ups(site, monkeypatch):
    entered, released = threading.Semaphore(0), threading.Event()

    def hang():
        entered.release()
        released.wait(30)
        raise UnavailableError("Redis: timeout")

    monkeypatch.setattr(site.store, "partitions", hang)
    monkeypatch.setattr(lookups, "WAIT_S", 0)
    with ThreadPoolExecutor() as pool:
        hanging = [pool.submit(site.look, "/forecasts/s") for _ in range(limits.LOOKUPS_AT_ONCE)]
        assert all(entered.acquire(timeout=30) for _ in hanging)
        status, answer = site.look("/forecasts/s")
        assert status == 503 and "busy" in answer["error"]
        assert [get(site.address, path)[0] for path in ("/healthz", "/metrics")] == [200, 200]
        released.set()
    assert [each.result() for each in hanging] == [(503, {"error": "Redis: timeout"})] * len(hanging)
    monkeypatch.undo()
    assert site.look("/forecasts/s")[0] == 200


def test_look_ups_take_a_small_share_of_a_core_while_the_worker_is_behind(site, monkeypatch):
    clock = SimpleNamespace(now=0.0, spent=0.0)

    def sleep(seconds):
        clock.now += seconds

    def thread_time():
        """So that each look-up takes a second."""
        clock.spent += 1
        return clock.spent

    monkeypatch.setattr(
        lookups, "time", SimpleNamespace(sleep=sleep, thread_time=thread_time, monotonic=lambda: clock.now)
    )
    for lag, rested_s in ((0, 0), (10**6, 4 / lookups.BUSY_SHARE), (0, 4 / lookups.BUSY_SHARE)):
        site.monitor.behind(lag, 0.0)
        assert [site.look("/forecasts/s")[0] for _ in range(5)] == [200] * 5
        assert clock.now == pytest.approx(rested_s)


def test_the_worker_serves_the_document_and_every_path_in_it(site):
    assert json.loads(get(site.address, "/openapi.json")[1]) == OPENAPI
    for schema in OPENAPI["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    for path, item in OPENAPI["paths"].items():
        status, _ = get(site.address, path.format(stream="s"))
        assert status != 404 and str(status) in item["get"]["responses"], path


def test_any_worker_answers_for_any_stream_on_real_kafka_and_redis(kafka, redis_url, name, tmp_path):
    streams = [f"site/{number}" for number in range(4)]
    with Deployment(kafka, redis_url, name, tmp_path, '[[policy]]\ntimezone = "Europe/Paris"\n') as deployment:
        deployment.create_topics(4)
        workers = [deployment.start_worker() for _ in range(2)]
        deployment.play(msgspec.to_builtins(event) | {"stream": each} for event in load_events() for each in streams)

        def withdrawn(stream):
            return look(workers[0].address, f"/rounds/{stream}?target={hour(31)}")[1].get("withdrawn")

        for worker in workers:
            worker.wait_until_serving()
        eventually(lambda: all(map(withdrawn, streams)))
        published = deployment.predictions()
        for worker, stream in product(workers, streams):
            expected = [each for each in published if each["stream"] == stream]
            assert len(expected) == 48
            assert look(worker.address, f"/forecasts/{stream}") == (200, {"predictions": expected[40:]})
            assert_alike(look(worker.address, f"/forecasts/{stream}?from=2026-01-01")[1], {"predictions": expected})
        assert look(workers[0].address, "/forecasts/nobody")[0] == 404

        url = f"/rounds/site/0?target={hour(30)}"
        _, round_ = look(workers[1].address, url)
        assert (round_["outcome"], round_["corrected"]) == (104.5, True)
        options = "--redis", redis_url, "--name", name, "--json"  # It needs neither Kafka nor the policies.
        assert without_age(printed("explain", "site/0", "2026-01-06T07:00", *options)) == round_

        with Redis.from_url(redis_url) as redis:
            redis.unlink(*(f"{name}:{{{partition}}}:state" for partition in range(4)))
        becomes(lambda: look(workers[1].address, url), (200, round_))
