"""Odd states that must survive a restart."""

from types import SimpleNamespace

import msgspec

from hedgerow.engine.policy import Plans, Policy
from hedgerow.engine.records import FORMAT
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import Envelope, envelope_of
from hedgerow.ports import Layout, Topic, Transaction
from hedgerow.service.partition import Equipment, Partition
from hedgerow.storage.changelog import Checkpoint
from hedgerow.storage.mirror import Seen
from hedgerow.storage.restore import Restored
from tests.driver import ANYWHERE, Driver

BOTH = {"a": 1.0, "b": 3.0}


def test_the_last_possible_stamp_is_stored_and_a_later_one_is_not_read():
    driver = Driver().advise(1, BOTH, stamp=2**63 - 1, origin=ANYWHERE).restart()
    assert driver.open_rounds() == {(1, "")}
    assert envelope_of(SimpleNamespace(headers=Envelope("advice", 2**63).headers)) is None


def test_whom_a_round_waits_for_is_stored_after_an_exclusion():
    driver = Driver().play(1, BOTH, 1.0)
    driver.restart(exclude=["b"])
    driver.assert_all_is_stored()


def test_a_round_that_a_lower_limit_drops_is_published_with_its_weights():
    records = {record.key: record for record in Driver().advise(1, BOTH).advise(2, BOTH).records()}
    checkpoint = Checkpoint(FORMAT, "log", 1, ("", "", ""), (0, 0, 0))
    restored = Restored(checkpoint, Seen(None, ours=False), records)
    layout = Layout(1, {}, {}, dict.fromkeys(Topic, 1_000_000))
    equipment = Equipment(
        Plans([Policy(rule="adahedge", open_rounds=1)]), Codec(), None, None, None, accept_policy_change=True
    )
    transaction = Transaction()
    Partition(0, restored, layout, equipment, 0).seal(transaction, 0, 0)
    [(_, value)] = transaction.predictions
    assert msgspec.json.decode(value)["weights"] == {"a": 0.5, "b": 0.5}
