"""A bidding desk's stream, beside the plain load: it has a gate, and an operator steers it."""

import json

import msgspec

from hedgerow.engine import archived_rounds
from hedgerow.engine.policy import Policy
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.events.targets import spell_timestamp
from hedgerow.storage.history import read_history
from tests.deployment import last_predictions
from tests.driver import Driver

# No event is forwarded to its partition. A dead worker's open transaction there would hold up the commands.
DESK = "desk"
POLICY = {"streams": DESK, "gate": "30s", "keep": 0}  # So each round goes to the history once it is settled.
CONFIG = "[[policy]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in POLICY.items())


class Desk:
    """Sends its events one at a time, and gives each to a bare engine too."""

    def __init__(self, deployment, producer, rng, next_timestamp, partitions):
        self._deployment, self._producer, self._rng, self._next_timestamp = deployment, producer, rng, next_timestamp
        self._home = home_of(DESK, partitions)
        self._driver = Driver(Policy(**POLICY))
        self._outcomes = {}
        self.late = []  # The events that must become dead letters.

    def play_a_round(self):
        now = self._next_timestamp()
        target = spell_timestamp(now + 60_000)
        self._send({"target": target, "forecasts": {name: self._rng.gauss(50, 3) for name in "abc"}, "complete": True})
        curve = {"stream": DESK, "targets": [target], "values": [self._rng.gauss(50, 9)]}
        kind, command = self._rng.choice(
            [
                ("override", {"curve": curve, "reason": "a strike"}),
                ("exclusion", ["c", DESK, True]),
                ("exclusion", ["c", DESK, False]),
            ]
        )
        self._command(kind, json.dumps(command).encode())
        past_its_gate = {"stream": DESK, "target": spell_timestamp(now + 10_000), "forecasts": {"a": 50.0}}
        self.late.append(json.dumps(past_its_gate).encode())
        self._deployment.send(past_its_gate, self._producer, timestamp=now, partition=self._home)
        self._outcomes[target] = self._rng.gauss(50, 1)
        self._send({"target": target, "value": self._outcomes[target]})

    def expected_predictions(self):
        self._driver.published()
        return last_predictions(json.loads(msgspec.json.encode(self._driver.predictions)))

    def has_its_history(self):
        """Whether the topic has each of its rounds once, with what was published and what came of it."""
        published = self.expected_predictions()
        expected = [(target, published[DESK, None, target]["value"], value) for target, value in self._outcomes.items()]
        records = [record for _, record in read_history(self._deployment.read("history")) if record.page.stream == DESK]
        rounds = [each for record in records for each in archived_rounds(record)]
        return sorted((each.prediction.target, each.prediction.value, each.outcome) for each in rounds) == sorted(
            expected
        )

    def _send(self, fields):
        event, timestamp = {"stream": DESK, **fields}, self._next_timestamp()
        self._deployment.send(event, self._producer, timestamp=timestamp, partition=self._home)
        self._producer.flush()
        self._driver.send(event, timestamp)

    def _command(self, kind, value):
        envelope = Envelope(kind, self._next_timestamp())
        self._producer.produce(
            f"{self._deployment.name}.inbox", value, partition=self._home, headers=envelope.headers()
        )
        self._producer.flush()
        self._driver.obey(kind, value, envelope.stamp)
