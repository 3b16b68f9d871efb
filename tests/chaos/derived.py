"""A total of some of the plain streams, and the hourly mean of a meter. Their parts are in other partitions."""

import json
import math

import msgspec

from hedgerow.engine import report_of
from hedgerow.events.targets import spell_timestamp
from tests.deployment import last_predictions
from tests.driver import Driver

METER = "meter"
TOTAL = {"stream": "total", "parts": ["s/0", "s/5", "s/6", "s/7", "s/8"]}
PERIOD = {"streams": METER, "name": "hourly", "over": "1h", "step": "15m"}
DERIVED = [TOTAL["stream"], f"{METER}/{PERIOD['name']}"]
TABLES = "".join(
    f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
    for kind, table in (("total", TOTAL), ("period", PERIOD))
)


def meter_round(number, rng):
    """The meter's advice and its outcome. Its targets are long past."""
    round_ = {"stream": METER, "target": spell_timestamp(900_000 * number)}
    return {**round_, "forecasts": {"a": rng.gauss(50, 3)}, "complete": True}, {**round_, "value": rng.gauss(50, 1)}


class Derived:
    """What a bare engine makes of the events. The order in which rounds are learned may differ, and nothing else."""

    def __init__(self, stamped_events):
        driver = Driver({}, derived={"totals": [TOTAL], "periods": [PERIOD]})
        for stamp, event in stamped_events:
            if event["stream"] in (METER, *TOTAL["parts"]):
                driver.send(event, stamp)
        published = [each for each in driver.finish().published() if each.stream in DERIVED]
        self.predictions = last_predictions(json.loads(msgspec.json.encode(published)))
        self._reports = {stream: driver.learner(stream=stream) for stream in DERIVED}

    def is_scored_in(self, deployment):
        """Whether each round was scored once, against its parts' last outcomes."""
        found = {stream: report_of(learner) for stream, learner in deployment.learners(DERIVED).items()}
        return all(
            stream in found and found[stream].rounds == report.rounds and math.isclose(found[stream].loss, report.loss)
            for stream, report in self._reports.items()
        )
