"""The harness for tests on real Kafka and Redis.

A `Deployment` is one named Hedgerow, with private topics, keys and a consumer group. Through it a test plays each
part: the producers who send events, the operator who starts workers and runs commands, and the readers of predictions.
The fixture `deployment` gives one on the shared services.

    def test_a_restart_loses_nothing(deployment):
        deployment.create_topics().feed(3).run_until_learned()
        deployment.empty_redis()
        deployment.feed(2).run_until_learned()

A worker acts some time after a call has returned. Wait with `eventually` or `becomes`, and never sleep.
"""

from tests.deployment.deployment import STREAMS, Deployment, unique_name
from tests.deployment.results import last_predictions, round_of, undisturbed, without_age
from tests.deployment.waiting import PATIENCE_S, becomes, eventually, stays
from tests.deployment.workers import WorkerProcess, WorkerThread

__all__ = [
    "PATIENCE_S",
    "STREAMS",
    "Deployment",
    "WorkerProcess",
    "WorkerThread",
    "becomes",
    "eventually",
    "last_predictions",
    "round_of",
    "stays",
    "undisturbed",
    "unique_name",
    "without_age",
]
