"""One stream's records, indexed for the engine."""

from collections.abc import Iterator

from msgspec import Struct

from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Head, Learner, Page, Pending, Place, Record, Round

NEVER = -(2**63) - 1


class Stream(Struct, gc=False, eq=False):
    head: Head
    plan: Plan
    learners: dict[str, Learner] = {}  # By horizon.
    rounds: dict[Place, Round] = {}  # Oldest first.
    unpublished: dict[Round, None] = {}  # A set that keeps its order.
    held: dict[int, Pending] = {}  # By target, in the order in which they will be learned from.
    unmatched: dict[int, Pending] = {}  # By target, oldest first.
    pages: list[Page] = []
    last_page: Page | None = None
    pages_sorted: bool = False  # Whether their targets are known to be in order.
    newest_settled: int = NEVER
    serial: int = 0  # The last one given to a round or a pending outcome.
    # What `express` has noted about it, so as not to look at its other objects for each event. It holds while
    # `lane` is set.
    lane: int | None = None
    frontier: int = NEVER  # No higher target has had an outcome, or a round that was dropped.
    unlabelled: Learner | None = None  # The learner with no horizon.
    sole_learner: Learner | None = None

    def records(self) -> Iterator[Record]:
        yield self.head
        yield from self.learners.values()
        yield from self.rounds.values()
        yield from self.held.values()
        yield from self.unmatched.values()
        yield from self.pages
