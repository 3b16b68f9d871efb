"""Seeded, untidy traffic for one stream, and the operator and the readers who disturb it."""

import random
from datetime import UTC, datetime

from tests.recorded.rig import START_MS

HOUR_MS = 3_600_000
LOW, HIGH = 0.05, 1.0

# How often each thing happens, for each target. A run overrides some.
CHANCES = {
    "advice": 0.95,
    "outcome": 0.93,
    "guest": 0.04,
    "odd_horizon": 0.0,
    "amend": 0.15,
    "curve": 0.06,
    "race": 0.15,
    "correct": 0.25,
    "late": 0.06,
    "invalid": 0.06,
    "stray": 0.0,
    "replay": 0.0,
    "silence": 0.0,
    "command": 0.0,
    "restart": 0.04,
    "look": 0.1,
}


class Traffic:
    """Each `step` sends the events of one target, which is an hour after the last."""

    def __init__(self, rig, seed, shape, stream="s", timed=False, horizons=(None,), lag=1, reach=12, gaps=(1,), **odds):
        self.rig, self.shape, self.stream, self.timed = rig, shape, stream, timed
        self.random = random.Random(seed)
        self._horizons, self._lag, self._reach, self._gaps = horizons, lag, reach, gaps
        self._chances = CHANCES | odds
        self._now = 0
        self._open = []
        self._settled = {}
        self._export = None

    def step(self):
        gap = self.random.choice([8, 15, 60]) if self._does("silence") else self.random.choice(self._gaps)
        self._now += gap
        self._open.append(self._now)
        if self._does("race"):
            self._race()
        elif self._does("advice"):
            for horizon in self._horizons:
                self._advise(self._now + (horizon if isinstance(horizon, int) else 0), horizon)
        for name in ("odd_horizon", "amend", "curve", "late", "invalid", "command", "restart", "look"):
            if self._does(name):
                getattr(self, f"_{name}")()
            if name == "curve":
                self._settle_due()
        self.rig.wait(max(self._clock(self._now) - self.rig.time_ms, 300))

    def leave_loose_ends(self):
        self._correct(self._past())
        for ahead in (5, 6):
            advice = {"a": self.forecast(0), "z": self.forecast(0)}
            self._send(target=self.target(self._now + ahead), forecasts=advice, complete=ahead == 5)
        self._send(target=self.target(self._now + 7), value=self.value(0))
        self._send(target=self.target(self._now + 8), forecasts={"b": self.forecast(0)})
        self._send(target=self.target(self._now + 8), value=self.value(0))
        self._send(target=self.target(self._now + 9), forecasts={"b": self.forecast(0)}, ago_ms=50)

    def _does(self, name):
        return self.random.random() < self._chances[name]

    def _clock(self, number):
        return START_MS + number * HOUR_MS - HOUR_MS // 4 if self.timed else 0

    def target(self, number):
        return datetime.fromtimestamp(START_MS // 1000 + 3600 * number, UTC).isoformat() if self.timed else number

    def _send(self, ago_ms=0, **event):
        self.rig.time_ms += 7
        event["stream"], stamp = self.stream, self.rig.time_ms - ago_ms
        if self._does("replay"):
            self.rig.replay(event, stamp, quiet=self.random.random() < 0.6)
        else:
            self.rig.send(event, stamp, self.random.choice(["astray", "keyless"]) if self._does("stray") else None)
        if self.random.random() < 0.2:
            self.rig.commit()

    def _truth(self, number):
        return [LOW + (HIGH - LOW) * ((number * step) % 17) / 17 for step in (3, 5, 7)]

    def forecast(self, number, noise=0.2):
        numbers = [round(min(max(x + self.random.gauss(0, noise), LOW), HIGH), 3) for x in self._truth(number)]
        size = 1000 if self.random.random() < 0.02 else 1
        match self.shape:
            case "numbers":
                return numbers[0] * size
            case "quantiles":
                return {level: x * size for level, x in zip(("0.1", "0.5", "0.9"), sorted(numbers), strict=True)}
            case "classes":
                names = "abd" if self.random.random() < 0.05 else "abc"
                return {name: x / sum(numbers) for name, x in zip(names, numbers, strict=True)}
            case "votes":
                return round(numbers[0])
        return numbers[0]

    def value(self, number):
        numbers = [round(min(max(x + self.random.gauss(0, 0.1), LOW), HIGH), 3) for x in self._truth(number)]
        if self.shape == "classes":
            return "abc"[numbers.index(max(numbers))]
        if self.shape in ("votes", "binary"):
            return round(numbers[0])
        return numbers[0] * (1000 if self.shape != "shares" and self.random.random() < 0.02 else 1)

    def forecasts(self, number):
        """Experts sleep, pass, join late and leave."""
        chance = self.random.random
        lives = {"a": (0, 1e9), "b": (0, 1e9), "c": (0, 25), "d": (6, 1e9), "e": (20, 1e9)}
        names = [name for name, (joins, leaves) in lives.items() if joins <= number < leaves and chance() < 0.92]
        names += [f"guest{number}"] * self._does("guest")
        self.random.shuffle(names)
        return {name: None if chance() < 0.06 else self.forecast(number, 0.05 + 0.2 * (name > "a")) for name in names}

    def _advise(self, number, horizon, ago_ms=0):
        advice = list(self.forecasts(number).items())
        cut = self.random.randint(0, len(advice))
        for part in [advice[:cut], advice[cut:]] if self.random.random() < 0.3 else [advice]:
            fields = {"forecasts": dict(part), "horizon": horizon, "complete": self.random.random() < 0.4}
            for _ in range(1 + (self.random.random() < 0.05)):
                self._send(ago_ms, target=self.target(number), **fields)

    def _settle(self, number, ago_ms=0):
        self._settled[number] = self.value(number)
        self._send(ago_ms, target=self.target(number), value=self._settled[number])

    def _settle_due(self):
        while len(self._open) > self._lag:
            number = self._open.pop(0 if self.random.random() < 0.85 else self.random.randrange(len(self._open)))
            if self._does("outcome"):
                self._settle(number)
            elif self.random.random() < 0.5:
                self._send(target=self.target(number), value=None)
        while self._settled and self._does("correct"):
            self._correct(self._past())

    def _past(self):
        settled = list(self._settled) or [self._now]
        return self.random.choice(settled[-self._reach :] if self.random.random() < 0.85 else settled)

    def _correct(self, number):
        match self.random.choice(["value", "value", "value", "withdraw", "withdraw", "repeat", "superseded"]):
            case "value":
                self._settle(number)
            case "withdraw":
                self._send(target=self.target(number), value=None, withdraw=True)
            case "repeat":
                self._send(target=self.target(number), value=self._settled.get(number))
            case "superseded":
                self._settle(number, ago_ms=30 * HOUR_MS)

    def _race(self):
        """The outcome overtakes some or all of its advice, and may be corrected while it waits."""
        number = self._open.pop()
        if self.random.random() < 0.5:
            self._send(target=self.target(number), forecasts={"a": self.forecast(number)}, horizon=self._horizons[0])
        self.rig.time_ms += 200
        self._settle(number)
        self.rig.commit()
        if self.random.random() < 0.4:
            self._correct(number)
        if self.random.random() < 0.2:
            self._restart()
        if self._does("command"):
            self._command()
        for horizon in self._horizons:
            if self.random.random() < 0.8:
                self._advise(number, horizon, ago_ms=self.random.choice([150, 150, 150, 0]))

    def _odd_horizon(self):
        self._advise(self._now, f"h{self.random.randrange(6)}")

    def _amend(self):
        number = self.random.choice(self._open or [self._now])
        advice = {self.random.choice("abz"): self.random.choice([None, self.forecast(number), self.forecast(number)])}
        self._send(target=self.target(number), forecasts=advice, horizon=self.random.choice(self._horizons))

    def _curve(self):
        first = self._now - self.random.choice([0, 0, 3])
        numbers = [*range(first, first + 4), first + 1]
        columns = {name: [self.forecast(number) for number in numbers] for name in "ab"}
        if self.random.random() < 0.15:
            columns["b"][2] = {"nonsense": 7}
        self._send(targets=[*map(self.target, numbers)], forecasts=columns, horizon=self._horizons[-1], complete=True)
        numbers = [self._past() for _ in range(3)] + self._open[:1]
        withdraw = self.random.random() < 0.3
        values = [None if withdraw or self.random.random() < 0.1 else self.value(number) for number in numbers]
        self._send(targets=[*map(self.target, numbers)], values=values, withdraw=withdraw)

    def _late(self):
        match self.random.randrange(5):
            case 0:
                self._advise(self._past(), self.random.choice([*self._horizons, "new"]))
            case 1:
                self._advise(self._now, self._horizons[0], ago_ms=-1)
            case 2:
                self._send(target=self.target(-self.random.randrange(50)), value=self.value(0))
            case 3:
                self._send(target=self.target(self._now + 10**6), value=self.value(0))
            case 4:
                self._send(target=self.target(self._now + 1), value=None, withdraw=True)

    def _invalid(self):
        target = self.target(self.random.choice([self._now, self._past()]))
        other_kind = 5 if self.timed else "2026-01-01"
        forecasts = [{"x": 0.5, "y": 0.6}, {"0.1": 3, "0.5": 2, "0.9": 1}, {"0.5": 1}, -3.0, 0.5, {}, {"x": -1, "y": 2}]
        events = [
            {"target": other_kind, "forecasts": {"a": self.forecast(0)}},
            {"target": other_kind, "value": self.value(0)},
            {"target": "soon", "value": 1},
            {"targets": [target, other_kind], "values": [self.value(0)] * 2},
            *({"target": target, "forecasts": {"a": each}, "horizon": self._horizons[0]} for each in forecasts),
            *({"target": target, "value": each} for each in ("unheard", "unheard", 0, 7.5, -1)),
        ]
        self._send(**self.random.choice(events))

    def _command(self):
        rig, twin = self.rig, f"{self.stream}{self.random.randrange(3)}"
        match self.random.choice(["reset", "delete", "clone", "clone", "export", "import", "import"]):
            case "reset":
                rig.command("reset", self.random.choice([self.stream, twin]))
            case "delete":
                rig.command("delete", self.random.choice([self.stream, twin, twin, twin]))
            case "clone":
                if records := rig.export(self.stream):
                    rig.import_(self.random.choice([twin, twin, self.stream]), records, is_clone=True)
                advice = {"stream": twin, "target": self.target(self._now), "forecasts": self.forecasts(self._now)}
                rig.send(advice, rig.time_ms)
                if self.random.random() < 0.5:
                    rig.send({"stream": twin, "target": advice["target"], "value": self.value(0)}, rig.time_ms)
            case "import" if self._export:
                lose_part = self.random.choice([None, None, None, 1])
                rig.import_(self.stream, self._export, may_discard=self.random.random() < 0.5, lose_part=lose_part)
            case _:
                self._export = rig.export(self.stream)

    def _restart(self):
        self.rig.restart(lose_store=self.random.random() < 0.4)

    def _look(self):
        rig, stream = self.rig, self.stream if self.random.random() < 0.95 else "unknown"
        where = self.random.choice([{}, {}, {}, {"horizon": self._horizons[-1] or ""}, {"horizon": "unknown"}])
        start = self._past()
        ends = {"from": self.target(start), "to": self.target(start + self.random.choice([-1, 0, 3, 9]))}
        ends = self.random.choice([ends, ends, {}, {"from": ends["from"]}, {"from": "2026-01-01", "to": "2026-01-01"}])
        rig.look_up("forecasts", stream, **ends, **where)
        rig.look_up("rounds", stream, target=self.target(self.random.choice([self._now, start, start])), **where)
        if self.random.random() < 0.3:
            rig.look_up("streams", stream)
            rig.report()
