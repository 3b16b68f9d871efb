"""An engine on a bench: events go in with rising stamps, and its records are stored as a worker would store them."""

from functools import cache

import msgspec
import pytest

from hedgerow.engine.engine import Engine
from hedgerow.engine.loading import load
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.engine.records import Record
from hedgerow.events.types import Advice, Outcome, RejectedError


@cache
def _plans(policies):
    return Plans(msgspec.json.decode(policies, type=list[Policy]))


class Bench:
    def __init__(self, *policies, **settings):
        self.plans = _plans(msgspec.json.encode(policies or [{"rule": "adahedge", **settings}]))
        self.engine, self.stamp, self.stored, self.predictions = Engine(self.plans), 0, {}, []

    def advise(self, target, forecasts, stream="s", stamp=None, origin=0, **fields):
        self.engine.advise(Advice(stream, target, dict(forecasts), **fields), self._stamp(stamp), origin)
        return self

    def settle(self, target, value, stream="s", stamp=None, origin=0, withdraw=False):
        self.engine.settle(Outcome(stream, target, value, withdraw=withdraw), self._stamp(stamp), origin)
        return self

    def withdraw(self, target, **options):
        return self.settle(target, None, withdraw=True, **options)

    def play(self, target, forecasts, value, **fields):
        """A whole round."""
        return self.advise(target, forecasts, complete=True, **fields).settle(target, value)

    def wait(self, ms=2000):
        self.engine.now_ms += ms
        self.engine.tick(self.engine.now_ms)
        return self

    def published(self):
        """The predictions since the last look."""
        new = self.engine.take_predictions()
        self.predictions += new
        return new

    def commit(self):
        """Store the changes, and return their size."""
        self.published()
        changes = self.engine.take_changes()
        for piece in changes.erased:
            del self.stored[piece.key()]
        assert all(piece.key() == piece.record().key for piece in changes.written)
        assert self.stored.keys().isdisjoint(piece.key() for piece in changes.created)
        written = {piece.key(): msgspec.msgpack.encode(piece.record()) for piece in changes.written}
        assert len(written) == len(changes.written), "two records have one key"
        self.stored |= written
        return sum(map(len, written.values()))

    def restart(self):
        self.commit()
        now_ms, self.engine = self.engine.now_ms, Engine(self.plans)
        self.engine.now_ms = now_ms
        # Redis returns records in no order.
        load(self.engine, [msgspec.msgpack.decode(value, type=Record) for value in sorted(self.stored.values())])
        return self

    def learner(self, horizon=None):
        return next(report for report in self.engine.reports() if report.horizon == horizon)

    def _stamp(self, stamp):
        self.stamp = self.stamp + 1 if stamp is None else stamp
        return self.stamp


def rejected(reason, saying=""):
    return pytest.raises(RejectedError, match=saying or None, check=lambda error: error.reason == reason)
