"""Untidy traffic in which readings are revised, and its twin, in which each was right from the start."""

import math
import random

import msgspec

from tests.driver import Driver
from tests.rules.cases import HIGH, LOW, forecast, outcome

SEQUEL = 12  # Targets that follow the last revision.


class Desk:
    """Its experts sleep, pass and join late, report apart and at two horizons, and its outcomes come late."""

    def __init__(self, seed, loss="square", targets=50, reach=12):
        self.random = random.Random(seed)
        self.loss = loss
        self.final = {}  # By target. None where it is withdrawn.
        self._lag = self.random.choice([0, 0, 1, 3, 20])
        self._open = []
        self.history = [event for target in range(targets) for event in self._step(target, reach)]
        self.sequel = [event for target in range(targets, targets + SEQUEL) for event in self._step(target, 0)]

    def twin_history(self):
        settled = set()
        for event in self.history:
            if "forecasts" in event:
                yield event
            elif event["target"] not in settled:
                settled.add(event["target"])
                yield {"target": event["target"], "value": self.final[event["target"]]}

    def _step(self, target, reach):
        chance = self.random.random
        for horizon in (None, 1)[: 1 + (chance() < 0.7)]:
            names = [name for name, joins in zip("abcde", (0, 0, 0, 9, 30), strict=True) if target >= joins]
            names += [f"guest{target}"] * (chance() < 0.05)
            advice = {name: None if chance() < 0.1 else self._forecast() for name in names if chance() < 0.9}
            cut = self.random.randint(0, len(advice)) if chance() < 0.3 else 0
            for part in (dict(list(advice.items())[:cut]), dict(list(advice.items())[cut:])):
                yield {"target": target, "forecasts": part, "horizon": horizon, "complete": chance() < 0.3}
        self._open.append(target)
        if len(self._open) > 1 and chance() < 0.2:
            yield {"target": self.random.choice(self._open), "forecasts": {"a": self._forecast()}}
        while len(self._open) > self._lag + 1 or (len(self._open) > self._lag and chance() < 0.8):
            yield self._reading(self._open.pop(0 if chance() < 0.8 else self.random.randrange(len(self._open))))
        while reach and self.final and chance() < 0.35:
            revised = self.random.choice(list(self.final)[-reach:])
            yield self._withdrawal(revised) if chance() < 0.35 else self._reading(revised)

    def _numbers(self):
        return [self.random.uniform(LOW, HIGH) for _ in range(3)]

    def _forecast(self):
        return forecast(self.loss, self._numbers())

    def _reading(self, target):
        self.final[target] = outcome(self.loss, self._numbers())
        return {"target": target, "value": self.final[target]}

    def _withdrawal(self, target):
        self.final[target] = None
        return {"target": target, "value": None, "withdraw": True}


def send(driver, events, disturbances=None, **options):
    """Returns what was published. `disturbances` picks the commits, timers and restarts that come between."""
    before = len(driver.predictions)
    for event in events:
        if callable(event):
            event(driver)
            continue
        (driver.advise if "forecasts" in event else driver.settle)(**event, **options)
        if disturbances is not None and disturbances.random() < 0.1:
            disturbances.choice([Driver.commit, Driver.wait, Driver.restart])(driver)
    driver.finish()
    driver.published()
    return driver.predictions[before:]


def assert_alike(found, expected):
    """To the law's 1e-9."""
    found, expected = msgspec.to_builtins(found), msgspec.to_builtins(expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_alike(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-12)
    else:
        assert found == expected
