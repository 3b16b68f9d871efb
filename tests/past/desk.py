"""A worker on the in-memory services, whose events carry the timestamps that a test gives them."""

import msgspec

from hedgerow.engine.policy import Policy
from hedgerow.events.envelope import Envelope
from hedgerow.events.types import Advice, Outcome, OutcomeCurve
from hedgerow.history.past.collection import Collection, Selection
from hedgerow.history.past.review import Review
from hedgerow.history.past.table import PastTable
from hedgerow.ports import Output, Topic
from hedgerow.service.commands import Override, parts_of
from hedgerow.service.embedded import Embedded
from hedgerow.storage.encoding import pack
from hedgerow.storage.history import read_history
from tests.driver import Driver


class Desk:
    def __init__(self, *policies, **keys):
        self.worker = Embedded([msgspec.convert(each, Policy) for each in policies or [keys]])
        self.now = 0  # The next event's timestamp is just after this.
        self._published = {}

    def advise(self, target, forecasts, stream="s", **fields):
        self.worker.send(Advice(stream, target, forecasts, **fields), self._tick())

    def observe(self, target, value, stream="s", withdraw=False):
        self.worker.send(Outcome(stream, target, value, withdraw), self._tick())

    def play(self, targets, stream="s", offset=0):
        """Whole rounds, in which the mean of the forecasts errs by 1."""
        for target in targets:
            self.advise(target, {"a": offset + target, "b": offset + target + 4}, stream, complete=True)
            self.observe(target, offset + target + 1, stream)
        return self

    def override(self, target, value, stream="s"):
        self.command("override", msgspec.json.encode(Override(OutcomeCurve(stream, [target], [value]), "a strike")))

    def exclude(self, expert, is_excluded=True):
        self.command("exclusion", msgspec.json.encode([expert, "*", is_excluded]))

    def import_(self, records):
        for part in parts_of(pack(records)):
            self.command("import", part)

    def command(self, kind, value):
        envelope = Envelope(kind, self._tick())
        self.worker.cluster.produce([Output(Topic.INBOX, 0, None, value, envelope.headers())], self.now)

    def published(self):
        """The last prediction of each stream, horizon and target, as a reader of the predictions saw it."""
        self.worker.catch_up()
        self._published |= {(each.stream, each.horizon, each.target): each for each in self.worker.new_predictions()}
        return self._published

    def state(self):
        """Each stream's records."""
        self.worker.catch_up()
        driver = Driver.around(self.worker.worker.partitions[0].engine)
        return [[each for each in driver.records() if each.stream == stream] for stream in driver.streams()]

    def collect(self, state=None, **selection):
        """As the commands do. `state` is an earlier one, in place of the present."""
        collection = Collection(Selection(**selection), [])
        for records in state or self.state():
            collection.add_state(records)
        self.worker.catch_up()
        for timestamp, record in read_history(self.worker.cluster.read(Topic.HISTORY)):
            collection.add_archived(timestamp, record)
        return collection

    def frame(self, state=None, **selection):
        with self.collect(state, **selection) as collection:
            return PastTable(collection).whole().to_pandas()

    def write(self, path):
        with self.collect() as collection, path.open("wb") as file:
            table = PastTable(collection)
            table.write_parquet(file) if path.suffix == ".parquet" else table.write_csv(file, path.suffix == ".gz")
        return path

    def report(self, with_page=False, **selection):
        with self.collect(**selection) as collection:
            return Review(collection, with_page).as_json()

    def page(self, **selection):
        with self.collect(**selection) as collection:
            return Review(collection, with_page=True).page("desk")

    def _tick(self):
        self.now += 1
        return self.now
