import re
import subprocess
from datetime import datetime
from itertools import islice

import redis

from hedgerow.demo.feed import schedule
from hedgerow.demo.series import bundled_events
from hedgerow.events.types import Advice
from tests.deployment import Deployment, becomes


def demo(*options):
    result = subprocess.run(["hedgerow", "demo", *options], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout.split("\n", 1)[1]


def test_the_demo_beats_the_average_alike_in_memory_and_on_real_services(kafka, redis_url, name, tmp_path):
    embedded = demo()
    changes = re.findall(r"average of the experts .* ([+-][\d.]+)%", embedded)
    assert len(changes) == 2
    assert all(float(change) < 0 for change in changes)
    errors = [float(error) for error in re.findall(r"^ *\d+h +[\d,]+ +([\d.]+)", embedded, re.MULTILINE)]
    assert len(errors) == 3
    assert errors == sorted(errors, reverse=True)  # The shorter the lead, the smaller.
    days = re.findall(r"^ *2014-12-\d\d +(\d+) +(\d+)% +(\d+|none yet)", embedded, re.MULTILINE)
    assert [outcome == "none yet" for _, _, outcome in days] == [False] * 4 + [True]
    assert int(max(days, key=lambda day: int(day[0]))[1]) > int(min(days, key=lambda day: int(day[0]))[1])

    assert demo("--kafka", kafka, "--redis", redis_url) == embedded
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        becomes(lambda: [each for each in deployment.admin.list_topics().topics if "hedgerow-demo" in each], [])
        assert not redis.Redis.from_url(redis_url).keys("hedgerow-demo*")
        assert demo(*deployment.options) == embedded
        assert deployment.inspect("electricity/load")["rounds"] == 5112


def test_the_feed_never_repeats_a_round_and_its_advice_is_in_time():
    events = bundled_events()
    twice = list(islice(schedule(events, 1_800_000_000), 2 * len(events)))
    advice = [(second, event) for second, event in twice if isinstance(event, Advice)]
    assert [second for second, _ in twice] == sorted(second for second, _ in twice)
    assert len({(event.stream, event.target) for _, event in advice}) == len(advice)
    assert all(second < datetime.fromisoformat(event.target).timestamp() for second, event in advice)
