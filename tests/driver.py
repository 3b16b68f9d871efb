"""The tests' one way to an engine. No other test code calls the engine, loads its records or changes its policies.

A `Driver` plays a worker's part with no services: it sends events, keeps the clock, and stores what each commit wrote
and erased. A test asserts on what comes out: predictions, rejections, tallies, reports, look-ups and records.
"""

import msgspec
import pytest
from msgspec.structs import replace

from hedgerow.adapters.scratch import ScratchFile
from hedgerow.engine import ANYWHERE, Arrival, Dropped, Engine, PredictionList, Tally, check_stream, explain, forecasts
from hedgerow.engine import report_of as report_on_record
from hedgerow.engine.engine import RELEARN_AFTER_MS
from hedgerow.engine.lookup.queries import FAR_FROM_DISSENTER, FAR_FROM_OTHERS
from hedgerow.engine.policy import Derivations, Plans, Policy
from hedgerow.engine.records import HeadRecord, LearnerRecord, Record, RoundRecord
from hedgerow.engine.tally import Fate
from hedgerow.events.envelope import Envelope
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve, RejectedError
from hedgerow.rules.method import method_of
from hedgerow.service import commands
from hedgerow.storage.encoding import CommitWriter

__all__ = [
    "ANYWHERE",
    "FAR_FROM_DISSENTER",
    "FAR_FROM_OTHERS",
    "RELEARN_AFTER_MS",
    "Driver",
    "Dropped",
    "Fate",
    "LookUps",
    "Tally",
    "rejected",
    "report_on_record",
]

_SCRATCH = ScratchFile()  # Whatever is committed is spilled, as in a worker.
_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Record).decode


def rejected(reason, saying=""):
    """Expect the block to raise a `RejectedError` with this reason, whose message matches `saying`."""
    return pytest.raises(RejectedError, match=saying or None, check=lambda error: error.reason == reason)


class Driver:
    """An engine under some policies, each a table of keys or a `Policy`.

    Keywords in their place are the keys of one policy, whose rule is the quick `adahedge` unless they name another.
    A method that has no answer to give returns the driver, so that calls chain.
    """

    def __init__(self, *policies, derived=None, **keys):
        self.derived = derived or {}  # Lists of `totals` and `periods`, as tables.
        self.policies = [msgspec.convert(each, Policy) for each in policies or [{"rule": "adahedge", **keys}]]
        self.now_ms = 0
        self._outbox = PredictionList()
        plans = Plans(self.policies, msgspec.convert(self.derived, Derivations))
        self.engine = Engine(plans, self._outbox)  # Tests only pass it on, as to a monitor.
        self.stamp = 0  # The last that `advise` or `settle` used.
        self.stored = {}  # Encoded records by key, as the commits have left them.
        self.predictions = []  # All that `published` has returned.
        self.consequences = []  # What the policies did to the records that were loaded last, in words.

    @classmethod
    def around(cls, engine):
        """Drive or read an engine that a worker has made."""
        driver = cls()
        driver.engine, driver.policies = engine, cls.policies_of(engine.plans)
        return driver

    @classmethod
    def around_combiner(cls, combiner):
        driver = cls.around(combiner._engine)
        driver._outbox = combiner._predictions
        return driver

    @staticmethod
    def policies_of(plans):
        return [plan.policy for plan in plans.all]

    # Events. Each raises `RejectedError` where the engine refuses it.

    def advise(self, target, forecasts, stream="s", stamp=None, origin=0, quiet=False, replayed_at=0, **fields):
        """Send advice as a partition would deliver it, by default with a stamp just after the last."""
        self.send(Advice(stream, target, dict(forecasts), **fields), self._stamp(stamp), origin, quiet, replayed_at)
        return self

    def settle(self, target, value, stream="s", stamp=None, origin=0, withdraw=False, replayed_at=0):
        self.send(Outcome(stream, target, value, withdraw), self._stamp(stamp), origin, replayed_at=replayed_at)
        return self

    def withdraw(self, target, **options):
        return self.settle(target, None, withdraw=True, **options)

    def play(self, target, forecasts, value, **fields):
        """Send a whole round: complete advice, and its outcome."""
        return self.advise(target, forecasts, complete=True, **fields).settle(target, value)

    def feed(self, events):
        """Send events in their true order, and return the new predictions."""
        for event in events:
            self.send(event)
        return self.published()

    def send(self, event, stamp=0, origin=None, quiet=False, replayed_at=0):
        """Send any event, or a table of its fields. Returns an outcome's verdict, or a curve's `Progress`.

        `origin` is the partition that it came from, or None where events come in their true order. `replayed_at` is
        when replayed history was sent, and `quiet` says that its prediction is not to be published.
        """
        if isinstance(event, dict):
            kinds = (AdviceCurve, OutcomeCurve) if "targets" in event else (Advice, Outcome)
            event = msgspec.convert(event, kinds["forecasts" not in event])
        arrival = Arrival(stamp, origin, replayed_at, quiet)
        if isinstance(event, Advice):
            return self.engine.advise(event, arrival)
        if isinstance(event, Outcome):
            return self.engine.take_outcome(event, arrival)
        return self.engine.take_curve(event, arrival)

    def send_one_entry(self, curve, stamp, origin, progress):
        """Carry on with a curve, as a worker would whose commit is full after one more entry."""
        return self.engine.take_curve(curve, Arrival(stamp, origin), progress, lambda: True)

    def _stamp(self, stamp):
        self.stamp = self.stamp + 1 if stamp is None else stamp
        return self.stamp

    # The clock.

    def set_clock(self, now_ms):
        """Move the clock, and fire no timer."""
        self.now_ms = now_ms
        self.engine.set_clock(now_ms)
        return self

    def wait(self, ms=2000):
        """Move the clock on, and fire the timers that are due."""
        self.set_clock(self.now_ms + ms).engine.tick(self.now_ms)
        return self

    def sweep(self):
        """Apply `expire` to every stream, as a worker does that has caught up."""
        self.engine.sweep(self.now_ms)
        return self

    def finish(self):
        """Fire every timer: the input has ended."""
        self.engine.tick(2**63)
        return self

    def has_timers_due(self, now_ms=2**62):
        return self.engine.has_timers_due(now_ms)

    # Totals and periods across partitions.

    def own_only(self, *streams):
        """Have the news for any other stream wait for `take_news`, as if another partition owned it."""
        self.engine.share_streams(lambda name: None if name in streams else 1)
        return self

    def take_news(self):
        return self.engine.take_news().get(1, [])

    def receive_news(self, news):
        self.engine.receive_news(news)
        return self

    # An operator's commands.

    def reset(self, stream="s"):
        self.engine.reset(stream)
        return self

    def override(self, target, value, reason="by hand", stream="s", horizon=None, stamp=None):
        """None clears it."""
        command = commands.Override(OutcomeCurve(stream, [target], [value], value is None), reason, horizon)
        return self.obey("override", msgspec.json.encode(command), self._stamp(stamp))

    def exclude(self, expert, streams="*", stamp=None):
        return self.obey("exclusion", msgspec.json.encode([expert, streams, True]), self._stamp(stamp))

    def include(self, expert, streams="*", stamp=None):
        """Raises `RejectedError` where a policy keeps the expert out, as a worker does."""
        return self.obey("exclusion", msgspec.json.encode([expert, streams, False]), self._stamp(stamp))

    def delete(self, stream):
        self.engine.state.delete(stream)
        return self

    def clone(self, source, new):
        self.engine.clone(self.engine.state.records_of(source), new)
        return self

    def import_(self, records):
        """Put one stream's records in the place of what it has. Refuses if the policy would discard some."""
        self.engine.state.import_stream(records, may_discard=False)
        return self

    def obey(self, kind, value, stamp=0):
        """Take a command as the inbox carries it. It pauses wherever it can, as it would if every commit were full."""
        while not commands.obey(self.engine, Envelope(kind, stamp), value, lambda: True):
            pass
        return self

    # What comes out.

    def published(self):
        """The predictions since the last call or commit."""
        new = self._outbox.take()
        self.predictions += new
        return new

    @property
    def tally(self):
        return self.engine.tally

    def take_tally(self):
        """Return the tally, and start a new one."""
        return self.engine.take_tally()

    def streams(self):
        return self.engine.state.stream_names()

    def learner(self, horizon=None, stream="s"):
        """One learner's report."""
        view = self.engine.view(stream)
        return view and view.report(horizon)

    def reports(self):
        return self.engine.state.reports()

    def only_report(self):
        [report] = self.reports()
        return report

    def status(self, stream="s"):
        """What monitoring reads of a stream."""
        return self.engine.view(stream)

    def plan_of(self, stream):
        return self.engine.plans.match(stream)

    def look_up(self):
        """Look-ups in the engine's memory, as a combiner makes them."""
        return LookUps(self.engine.state.read)

    def look_up_stored(self):
        """Commit, and return look-ups in the stored records, as a worker's port makes them."""
        self.commit()
        return LookUps(lambda keys: [_decode(self.stored[key]) for key in keys if key in self.stored])

    # Records.

    def records(self, kind=Record):
        """The engine's state as it is now, committed or not. A stream's head comes before its other records."""
        return [record for piece in self.engine.state.pieces() if isinstance(record := piece.to_record(), kind)]

    def head(self, stream="s"):
        [head] = [each for each in self.records(HeadRecord) if each.stream == stream]
        return head

    def open_rounds(self, stream="s"):
        """The target and the horizon's name of each."""
        return {(each.target, each.horizon) for each in self.records(RoundRecord) if each.stream == stream}

    def has_changes(self):
        return self.engine.state.has_changes()

    def commit(self):
        """Take the predictions and store the changes. Returns the bytes that were written."""
        self.published()
        changes = self.engine.state.take_changes()
        for piece in changes.erased:
            del self.stored[piece.key()]
        assert all(piece.key() == piece.to_record().key for piece in changes.written)
        assert self.stored.keys().isdisjoint(piece.key() for piece in changes.created)
        written = {piece.key(): _encode(piece.to_record()) for piece in changes.written}
        assert len(written) == len(changes.written), "two records have one key"
        self.stored |= written
        self.engine.state.spill(changes.written, _SCRATCH)
        return sum(map(len, written.values()))

    def commit_to_changelog(self, slice_bytes=10**9):
        """In place of `commit`: return the changes as the changelog carries them, in slices."""
        writer = CommitWriter()
        writer.add(self.engine.state.take_changes())
        return writer.finish(slice_bytes)

    def assert_all_is_stored(self):
        """Commit, and check that the commits have missed no change."""
        self.commit()
        assert {record.key: _encode(record) for record in self.records()} == self.stored

    def assert_sound(self):
        """Check the state of the only stream as thoroughly as an import is checked."""
        check_stream(self.records(), self.engine.plans)

    def load(self, records, may_discard=True):
        """Add whole streams, as a worker's restore does. Raises `HedgerowError` for a discard that is not allowed."""
        encoded = {record.key: _encode(record) for record in records}
        self.consequences = list(self.engine.state.load(map(_decode, encoded.values()), may_discard))
        self.stored |= encoded
        return self

    def restart(self, *policies, **keys):
        """Commit, and carry on with a new engine that has only what was stored, under new policies if any are given."""
        self.commit()
        heir = Driver(*policies or ([] if keys else self.policies), derived=self.derived, **keys)
        heir.set_clock(self.now_ms)
        self.engine, self.policies, self._outbox = heir.engine, heir.policies, heir._outbox
        return self.load(map(_decode, sorted(self.stored.values())))  # Redis returns records in no order.

    def copy(self, *policies):
        """A second driver that has loaded this one's records, under these policies or the same."""
        return Driver(*policies or self.policies, derived=self.derived).load(self.records())

    # Short cuts to states that would take long to reach. Nothing is stored of them.

    def multiply(self, stream, names):
        """Replace a stream with copies that have these names."""
        records = self.engine.state.records_of(stream)
        self.delete(stream)
        self.engine.state.load(replace(record, stream=name) for name in names for record in records)

    def tamper(self, stream, **figures):
        """Set figures in the ledger of a stream's learner."""
        records = self.engine.state.records_of(stream)
        [record] = [each for each in records if isinstance(each, LearnerRecord)]
        learner = method_of(record.signature).load(record.state, len(record.experts))
        for name, value in figures.items():
            setattr(learner.ledger, name, value)
        record.state = learner.save()
        self.delete(stream).engine.state.load(records)


class LookUps:
    """Looks rounds up through a function that reads records by their keys, and counts the work."""

    def __init__(self, read):
        self._source = read
        self.records = 0
        self.reads = 0

    def forecasts(self, start=None, end=None, horizon=None, stream="s"):
        return forecasts(self._read, stream, start, end, horizon)

    def explain(self, target, horizon=None, stream="s"):
        return explain(self._read, stream, target, horizon)

    def _read(self, keys):
        self.records += len(keys)
        self.reads += bool(keys)
        return self._source(keys)
