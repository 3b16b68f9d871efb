"""Three Kafka nodes that replicate everything, as in production."""

from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import ElectionType
from confluent_kafka.admin import AdminClient

from deploy.stack import Kafka, QuickKafka
from tests.deployment import PATIENCE_S, eventually

NODES = 3
REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "transaction.state.log.num.partitions": "3",
}


class Cluster:
    """Runs for the length of a `with`."""

    def __init__(self, folder, kind=QuickKafka):
        self.brokers = [kind(folder / str(node)) for node in range(NODES)]
        self.address = ",".join(broker.address for broker in self.brokers)
        voters = ",".join(f"{node}@{broker.addresses['CONTROLLER']}" for node, broker in enumerate(self.brokers))
        for node, broker in enumerate(self.brokers):
            broker.cluster_id = self.brokers[0].cluster_id
            broker.properties = {**REPLICATED, "node.id": str(node), "controller.quorum.voters": voters}

    def __enter__(self):
        with ThreadPoolExecutor(NODES) as pool:  # None is up until it has a quorum.
            list(pool.map(Kafka.start, self.brokers))
        for broker in self.brokers:  # One that has not heard of the others yet would give a topic too few replicas.
            admin = AdminClient({"bootstrap.servers": broker.address, "log_level": 2})
            eventually(lambda admin=admin: len(admin.list_topics(timeout=PATIENCE_S).brokers) == NODES)
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()

    def heal(self):
        """Until all have caught up and lead again, so that the next failure is the only one and moves some leaders."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 2})

        def in_sync():
            topics = admin.list_topics(timeout=PATIENCE_S).topics.values()
            return all(len(each.isrs) == len(each.replicas) for topic in topics for each in topic.partitions.values())

        eventually(in_sync)
        admin.elect_leaders(ElectionType.PREFERRED).result()
