"""How old Redis's copy of a partition is.

The copy alone cannot say: an idle partition and one whose writes fail both stand still. So whenever the owner writes to
Redis or looks at it, it leaves one of two timestamps beside the copy. Even a full Redis takes these.

    complete   when the copy last had every commit
    lacking    when the copy was last found to lack some

A copy is *far behind* if it was found lacking lately, and long after it was complete. Once the workers have stopped,
neither timestamp moves. The copy is then merely old, and look-ups give it with its age.
"""

import time
from typing import Any, NamedTuple, Self

import msgspec

from hedgerow.ports import Store

FAR_BEHIND_S = 30.0
RUNNING_WITHIN_S = 30.0  # An owner that runs looks at Redis every few seconds.

AGE_FIELD = "age_seconds"

_COMPLETE = "complete"
_LACKING = "lacking"


def note_freshness(store: Store, partition: int, is_complete: bool, time_ms: int) -> None:
    """Record whether the copy has every commit that was made before `time_ms`."""
    store.set_timestamp(partition, _COMPLETE if is_complete else _LACKING, time_ms)


def with_age(answer: object, age_s: float | None) -> dict[str, Any]:
    """Turn a look-up's answer into the JSON object that HTTP and the commands give."""
    return {**msgspec.to_builtins(answer), AGE_FIELD: age_s}


class Freshness(NamedTuple):
    """The seconds since each timestamp, by this machine's clock. None where there is no such timestamp."""

    age_s: float | None
    lacking_s: float | None

    @classmethod
    def read(cls, store: Store, partition: int) -> Self:
        timestamps = store.timestamps(partition, [_COMPLETE, _LACKING])
        now_s = time.time()
        return cls(*(None if each is None else round(max(now_s - each / 1000, 0.0), 3) for each in timestamps))

    def is_far_behind(self, worker_behind_s: float = 0.0) -> bool:
        """Whether a running worker is known to be far ahead of the copy.

        A Redis that takes no writes at all, such as a replica, cannot be told so. A worker that asks therefore also
        gives the age of the oldest commit that it has failed to write.
        """
        lacking_s = 0.0 if worker_behind_s > FAR_BEHIND_S else self.lacking_s
        if lacking_s is None or lacking_s > RUNNING_WITHIN_S:
            return False
        return self.age_s is None or self.age_s - lacking_s > FAR_BEHIND_S
